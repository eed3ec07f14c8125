"""Exports a module with the state that it keeps from one call to the next.

Export keeps writes to buffers, and silently freezes all other state at its first value.
"""

import copy
import operator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from armsdk.errors import InputError
from armsdk.model.attributes import Probe, is_same, line_that_writes, locate
from armsdk.model.export import export_module
from armsdk.model.held import lend_buffers


@dataclass(frozen=True)
class Exported:
    program: ExportedProgram
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def with_state_in_buffers(probe: Probe) -> tuple[nn.Module, list[str], list[str]]:
    """A copy, the plain attributes that change, and those of them that have become buffers.

    State that cannot be a buffer is refused.
    """
    module = copy.deepcopy(probe.module)
    buffers = dict(module.named_buffers(remove_duplicate=False))
    lent = lend_buffers(module, probe)
    plain = [name for name in probe.changed if name not in buffers and name not in lent]
    # A cache, such as a detector's grid, is several attributes that only matter one by one.
    candidates = plain if plain and probe.forgetting_matters(plain) else probe.unsettled
    state = [name for name in plain if name in candidates and probe.matters(name)]
    for name in state:
        if not _fits_a_buffer(probe.first.get(name), probe.last[name]):
            raise _refusal(module, name, probe)
        owner, own_name = locate(module, name)
        first = vars(owner).pop(own_name)
        owner.register_buffer(own_name, first.detach().clone())
    return module, plain, state


def export_with_state(probe: Probe) -> Exported:
    module, plain, state = with_state_in_buffers(probe)
    buffers = dict(probe.module.named_buffers(remove_duplicate=False))
    program = export_module(module, probe.example)
    written = [name for name in probe.changed if name in buffers or name in state]
    if lost := list(filter(probe.matters, _lost_writes(program, written, probe))):
        if all(_fits_a_buffer(probe.first[name], probe.last[name]) for name in lost):
            _write_back(module, lost)
            program = export_module(module, probe.example)
            lost = _lost_writes(program, lost, probe)
        if lost:
            raise _refusal(module, lost[0], probe)
    notes = (f"`{name}` keeps its value between inferences, as a buffer does." for name in state)
    warnings = (
        f"Each call of the model changes `{name}`, which the firmware does not keep. The outputs "
        "did not depend on it in a few trial calls; if later ones do, make it a buffer."
        for name in plain
        if name in probe.unsettled
        and name not in state
        and not isinstance(probe.last[name], Tensor)
    )
    return Exported(program, tuple(notes), tuple(warnings))


def _write_back(module: nn.Module, names: list[str]) -> None:
    """Export sees an assignment to a buffer of the model itself, but not to one of a child."""
    places = [locate(module, name) for name in names]
    buffers: list[Tensor] = []

    def lend_copies(*_: object) -> None:
        buffers[:] = [getattr(*place) for place in places]
        for (owner, name), buffer in zip(places, buffers, strict=True):
            owner._buffers[name] = buffer.clone()

    def collect(*_: object) -> None:
        for (owner, name), buffer in zip(places, buffers, strict=True):
            buffer.copy_(getattr(owner, name))
            owner._buffers[name] = buffer

    module.register_forward_pre_hook(lend_copies)
    module.register_forward_hook(collect)


def _fits_a_buffer(first: object, last: object) -> bool:
    return (
        type(first) is Tensor
        and isinstance(last, Tensor)
        and (first.shape, first.dtype) == (last.shape, last.dtype)
    )


@torch.no_grad()
def _lost_writes(program: ExportedProgram, names: list[str], probe: Probe) -> list[str]:
    """The buffers that the module changes and the program does not."""
    if not names:
        return []
    exported = copy.deepcopy(program.module(check_guards=False))
    lost = names
    for sample in probe.samples[: len(probe.outputs)]:
        exported(*map(torch.tensor, sample))
        lost = [n for n in lost if is_same(operator.attrgetter(n)(exported), probe.first[n])]
    return lost


def _refusal(module: nn.Module, name: str, probe: Probe) -> InputError:
    own_name, last = name.rpartition(".")[2], probe.last[name]
    line = line_that_writes(module, name)
    problem = f"The model keeps state in `{name}`{f' ({line})' if line else ''}"
    write = f"`self.{own_name}.copy_(new_value)`"
    if _fits_a_buffer(probe.first.get(name), last):
        return InputError(
            f"{problem}, and writes it in a way that export does not see, such as through .data. "
            f"Write it with {write}."
        )
    first_value = "torch.zeros(...)"
    if isinstance(last, Tensor):
        dtype = "" if last.dtype == torch.float32 else f", dtype={last.dtype}"
        first_value = f"torch.zeros({tuple(last.shape)}{dtype})"
    elif isinstance(probe.first.get(name), int | float):
        first_value = f"torch.tensor({probe.first[name]})"
    return InputError(
        f"{problem}, which export would freeze. Firmware keeps state in buffers of a fixed shape: "
        f'put `self.register_buffer("{own_name}", {first_value})` in __init__, and write it with '
        f"{write}."
    )
