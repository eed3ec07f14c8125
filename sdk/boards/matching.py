"""Whether models that were generated for some boards can run on another's board support."""

from collections.abc import Mapping

from armsdk.boards.board import Board
from armsdk.errors import InputError


def check_match(support: Board, models: Mapping[str, Board]) -> None:
    """A chip may have a second NPU, so only one of the models need use the support's own."""
    has_own_npu = any(board.npu.base == support.npu.base for board in models.values())
    for name, board in models.items():
        if difference := _difference(support, board, has_own_npu):
            raise InputError(
                f"The model {name} is for {board.name}, but the board support is for "
                f"{support.name}: {difference}. Give both the same BOARD."
            )


def _difference(support: Board, model: Board, has_own_npu: bool) -> str | None:
    ours, theirs = support.npu, model.npu
    if ours.base != theirs.base and not has_own_npu:
        return f"their NPUs are at {theirs.base:#010x} and {ours.base:#010x}"
    if ours.base == theirs.base and theirs.name not in (ours.name, *ours.alternatives):
        return f"they have {theirs.name} and {ours.name}"
    if ours.base == theirs.base and ours.irq != theirs.irq:
        return f"their NPUs have the interrupts {theirs.irq} and {ours.irq}"
    for role in ("sram", "external"):
        here, there = getattr(support, role), getattr(model, role)
        if ours.base == theirs.base and here.npu_port != there.npu_port:
            return f"their NPUs reach the {role} memory through different ports"
        if not any(here.holds(memory.start) for memory in model.memory.values()):
            return f"their {role} memories are at {there.start:#010x} and {here.start:#010x}"
    if (support.is_profile or model.is_profile) and (support.memory, support.cpu) != (
        model.memory,
        model.cpu,
    ):
        return "their memories or CPUs differ"
    return None
