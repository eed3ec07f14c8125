"""Exports several methods of a module as one joint model, whose state is among its ports."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from armsdk.data.samples import DataSet
from armsdk.data.tensors import as_array
from armsdk.errors import InputError
from armsdk.model.attributes import Probe
from armsdk.model.export import export_module, users_code
from armsdk.model.original import CalledModule
from armsdk.model.state import with_state_in_buffers
from armsdk.program.interface import TensorSpec
from armsdk.program.joint import Entry, Joint, Threaded, check_method_names
from armsdk.program.plan import FORWARD, MethodSample, Sample, method_of

Surroundings = Callable[[], AbstractContextManager[Any]]


class _Caller(nn.Module):
    """Calls methods of a module one after another, on a flat list of tensors."""

    def __init__(self, model: nn.Module, joint: Joint) -> None:
        super().__init__()
        self.model, self.joint = model, joint
        self.state: Sequence[str] = ()  # The names of the buffers, as the joint numbers them.

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        own, written = [], []
        for name, entry in self.joint.entries.items():
            given = [tensors[place] for place in self.joint.inputs_of(name)]
            for place, value in zip(entry.reads, given[entry.input_count :], strict=True):
                self.get_buffer(self.state[place]).copy_(value)
            before = {x: self.get_buffer(x) for x in self.state}
            method = self.model if name == FORWARD else getattr(self.model, name)
            results = pytree.tree_leaves(method(*given[: entry.input_count]))
            kept = [self.get_buffer(x) for x in self.state]
            # A later method may write in place to a buffer that this one returns.
            own += [x.clone() if kept else x for x in results if isinstance(x, Tensor)]
            written += [kept[place].clone() for place in entry.writes]
            for buffer, tensor in before.items():
                path, _, own_name = buffer.rpartition(".")
                self.get_submodule(path)._buffers[own_name] = tensor
        return own + written


class CalledMethods:
    """The user's own module, which keeps its state in its own way."""

    def __init__(self, module: nn.Module, surroundings: Surroundings) -> None:
        self._called = CalledModule(_Caller(module, Joint({})), surroundings)

    def reset(self) -> None:
        self._called.reset()

    def run(self, sample: Sample) -> Sample:
        self._called.module.joint = Joint({method_of(sample): Entry(len(sample), 0)})  # type: ignore[assignment]
        return self._called.run(sample)


@dataclass(frozen=True)
class Methods:
    joint: Joint
    examples: Mapping[str, Sample]
    order: tuple[str, ...]
    original: CalledMethods
    called: CalledModule  # The joint model.
    calibration: Mapping[str, DataSet] | None = None

    @property
    def specs(self) -> dict[str, list[TensorSpec]]:
        examples = self.examples.items()
        return {name: [TensorSpec(x.shape, x.dtype) for x in sample] for name, sample in examples}

    def run_alone(self, name: str, sample: Sample) -> Sample:
        """One method of the joint model, on its inputs and the state that it reads."""
        self.called.module.joint = Joint({name: self.joint.entries[name]})  # type: ignore[assignment]
        try:
            return self.called.run(sample)
        finally:
            self.called.module.joint = self.joint  # type: ignore[assignment]

    def threaded(self) -> Threaded:
        return Threaded(self.joint, {x: partial(self.run_alone, x) for x in self.joint.entries})

    def with_state(self, recordings: Sequence[Sequence[Sample]]) -> Iterator[tuple[str, Sample]]:
        """Each call with the state that it meets in the float model."""
        threaded = self.threaded()
        for recording in recordings:
            threaded.reset()
            for call in recording:
                yield method_of(call), threaded.with_state(call)
                threaded.run(call)

    def joint_samples(self, recordings: Sequence[Sequence[Sample]]) -> list[Sample]:
        """A method with fewer calls than another has them again."""
        calls: dict[str, list[Sample]] = {name: [] for name in self.joint.entries}
        for name, sample in self.with_state(recordings):
            calls[name].append(sample)
        return [
            self.joint.joined(
                {name: own[number % len(own)] for name, own in calls.items()}, self.joint.inputs_of
            )
            for number in range(max(map(len, calls.values())))
        ]


def export_methods(
    module: nn.Module,
    examples: Mapping[str, Sample],
    order: Sequence[str],
    surroundings: Surroundings,
) -> tuple[ExportedProgram, Methods]:
    check_method_names(examples)
    for name in examples:
        if not callable(getattr(module, name, None)):
            raise InputError(f"`inputs` has an example for {name}, and the model no such method.")
    in_turn = {name: examples[name] for name in (*order, *examples)}
    plain = Joint({name: Entry(len(sample), 0) for name, sample in in_turn.items()})
    probe = Probe(_Caller(module, plain), plain.joined(in_turn, plain.inputs_of))
    caller: Any = with_state_in_buffers(probe)[0]
    uses = dict(_uses(copy.deepcopy(caller), in_turn))
    read = {x for use in uses.values() for x in use.read}
    written = {x for use in uses.values() for x in use.written}
    caller.state = state = [name for name, _ in caller.named_buffers() if name in read & written]

    def places(names: set[str]) -> tuple[int, ...]:
        return tuple(place for place, name in enumerate(state) if name in names)

    entries = {
        name: Entry(
            len(sample),
            uses[name].output_count,
            places(uses[name].read),
            places(uses[name].written),
        )
        for name, sample in examples.items()
    }
    caller.joint = Joint(entries, tuple(as_array(caller.get_buffer(x)).copy() for x in state))
    methods = Methods(
        caller.joint,
        examples,
        tuple(order),
        CalledMethods(module, surroundings),
        CalledModule(copy.deepcopy(caller), surroundings),
    )
    calls = [MethodSample.of(name, sample) for name, sample in in_turn.items()]
    program = export_module(caller, methods.joint_samples([calls])[0])
    for node in program.graph.nodes:  # Layers keep the names that the user knows.
        stack = node.meta.get("nn_module_stack") or {}
        for key, (path, kind) in stack.items():
            stack[key] = path.partition(".")[2], kind
    return program, methods


class _Use(NamedTuple):
    output_count: int
    read: set[str]  # Names of buffers.
    written: set[str]


class _Accesses(TorchDispatchMode):
    """Notes the buffers whose earlier value a method reads."""

    def __init__(self, buffers: Mapping[str, Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.read: set[str] = set()
        self._untouched = {id(tensor): name for name, tensor in buffers.items()}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        overwrites = func is torch.ops.aten.copy_.default
        for leaf in pytree.tree_leaves((args[overwrites:], kwargs)):
            if id(leaf) in self._untouched:
                self.read.add(self._untouched[id(leaf)])
        if overwrites:
            self._untouched.pop(id(args[0]), None)
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def _uses(caller: Any, examples: Mapping[str, Sample]) -> Iterator[tuple[str, _Use]]:
    for name, sample in examples.items():
        caller.joint = Joint({name: Entry(len(sample), 0)})
        before = dict(caller.named_buffers())
        versions = {key: tensor._version for key, tensor in before.items()}
        tensors = list(map(torch.tensor, sample))
        with users_code(f"The method {name} does not run"), _Accesses(before) as accesses:
            results = [result.clone() for result in caller(*tensors)]
        if not results:
            raise InputError(f"The method {name} returns no tensor, so it cannot be checked.")
        after = dict(caller.named_buffers(remove_duplicate=False))
        written = {
            x for x in before if after[x] is not before[x] or after[x]._version != versions[x]
        }
        moved = {x for x in before for y in written if x != y and after[y] is before[x]}
        yield name, _Use(len(results), accesses.read | moved, written)
