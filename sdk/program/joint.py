"""Several methods as one model without state, which is how they are lowered and checked.

The joint model takes each method's own inputs, and after all those the state that each reads.
Its outputs are each method's own, and then the state that each writes.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from armsdk.errors import InputError
from armsdk.program.plan import Array, Sample, method_of

MOST_METHODS = 16


class Entry(NamedTuple):
    input_count: int
    output_count: int
    reads: tuple[int, ...] = ()  # Places in the model's state.
    writes: tuple[int, ...] = ()


class Tie(NamedTuple):
    """The inputs and outputs of the joint model that stand for one tensor of state."""

    inputs: list[int]
    outputs: list[int]


@dataclass(frozen=True)
class Joint:
    entries: Mapping[str, Entry]
    first_state: Sample = ()

    def inputs_of(self, method: str) -> list[int]:
        """The places of its own inputs, and then of the state that it reads."""
        sizes = [(x.input_count, len(x.reads)) for x in self.entries.values()]
        return _places(sizes, list(self.entries).index(method))

    def outputs_of(self, method: str) -> list[int]:
        sizes = [(x.output_count, len(x.writes)) for x in self.entries.values()]
        return _places(sizes, list(self.entries).index(method))

    @property
    def ties(self) -> list[Tie]:
        ties = [Tie([], []) for _ in self.first_state]
        for name, entry in self.entries.items():
            for state, place in zip(
                entry.reads, self.inputs_of(name)[entry.input_count :], strict=True
            ):
                ties[state].inputs.append(place)
            for state, place in zip(
                entry.writes, self.outputs_of(name)[entry.output_count :], strict=True
            ):
                ties[state].outputs.append(place)
        return ties

    @property
    def state_ports(self) -> tuple[int, int]:
        """How many of the inputs, and of the outputs, are state."""
        entries = self.entries.values()
        return sum(len(x.reads) for x in entries), sum(len(x.writes) for x in entries)

    @property
    def owners(self) -> list[str]:
        """The method of each output."""
        names = {place: name for name in self.entries for place in self.outputs_of(name)}
        return [names[place] for place in sorted(names)]

    def joined(self, parts: Mapping[str, Sample], places_of: Callable[[str], list[int]]) -> Sample:
        arrays = {
            place: array
            for name, part in parts.items()
            for place, array in zip(places_of(name), part, strict=True)
        }
        return tuple(arrays[place] for place in sorted(arrays))


def _places(sizes: Sequence[tuple[int, int]], index: int) -> list[int]:
    own, state = zip(*sizes, strict=True)
    starts = list(accumulate((*own, *state), initial=0))
    return [x for at in (index, len(sizes) + index) for x in range(*starts[at : at + 2])]


class Threaded:
    """Runs calls on functions that take and give their state, and carries that between them."""

    def __init__(self, joint: Joint, functions: Mapping[str, Callable[[Sample], Sample]]) -> None:
        self._joint, self._functions = joint, functions
        self._state: list[Array] = list(joint.first_state)

    def reset(self) -> None:
        self._state = list(self._joint.first_state)

    def with_state(self, sample: Sample) -> Sample:
        reads = self._joint.entries[method_of(sample)].reads
        return (*sample, *(self._state[place] for place in reads))

    def run(self, sample: Sample) -> Sample:
        entry = self._joint.entries[method_of(sample)]
        results = self._functions[method_of(sample)](self.with_state(sample))
        for place, value in zip(entry.writes, results[entry.output_count :], strict=True):
            self._state[place] = value
        return results[: entry.output_count]


def check_method_names(names: Collection[object]) -> None:
    """They become parts of functions and macros in C."""
    if not 0 < len(names) <= MOST_METHODS:
        raise InputError(f"A model can have 1 to {MOST_METHODS} methods, not {len(names)}.")
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name):
            raise InputError(
                f"{str(name)[:100]!r} cannot name a method in C. Use a letter, then up to 31 "
                "letters, digits and underscores."
            )
    if len({str(name).upper() for name in names}) < len(names):
        raise InputError("The names of two methods differ only in case, so their macros clash.")
