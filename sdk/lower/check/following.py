"""Runs one sample operator by operator, and tries other witnesses before it reports a fault.

Where a tensor is tiny or nearly constant, several may fit it, and the closest need not be the one
that the later graph went on from.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Protocol

from torch import Tensor

from armsdk.lower.check.faults import Deviation
from armsdk.lower.check.witnesses import Witnesses
from armsdk.lower.graph.listing import Call, Run, Tensors

_MOST_TRIALS = 64


class Follower(Protocol):
    confirmed: set[str]

    def __call__(self, call: Call, values: dict[str, Any]) -> Any: ...

    def faults(self, expected: Sequence[Tensor], names: Sequence[str]) -> list[Deviation]:
        """One for each output that differs."""


@dataclass(frozen=True)
class Trial:
    run: Run  # With the state that the sample left.
    faults: list[Deviation]
    confirmed: int
    witnesses: Witnesses

    @property
    def badness(self) -> tuple[int, int]:
        return len(self.faults), -self.confirmed


def follow(
    run: Run, sample: Tensors, witnesses: Witnesses, new_follower: Callable[[Witnesses], Follower]
) -> tuple[Run, Deviation | None]:
    """Gives the run to go on with, and leaves `run` as it is."""

    def attempt(chosen: Witnesses) -> Trial:
        fork, follower = _fork(run), new_follower(chosen)
        faults = follower.faults(fork(sample, follower), fork.output_names)
        return Trial(fork, faults, len(follower.confirmed), chosen)

    best = first = attempt(witnesses)
    tried: set[tuple[str, int]] = set()
    while best.faults and len(tried) < _MOST_TRIALS:
        choice = next((x for x in best.witnesses.passed_over if x not in tried), None)
        if choice is None:
            break
        tried.add(choice)
        best = min(best, attempt(best.witnesses.choosing(*choice)), key=lambda x: x.badness)
    return best.run, first.faults[0] if best.faults else None


def _fork(run: Run) -> Run:
    fork = copy(run)
    if run.listing.mutates:
        constants = {
            name: value.clone() if isinstance(value, Tensor) else value
            for name, value in run.listing.constants.items()
        }
        fork.listing = replace(run.listing, constants=constants)
    return fork
