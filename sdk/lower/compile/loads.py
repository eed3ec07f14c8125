"""Gathers Vela's estimates of work and traffic by the modules of the user's model."""

from collections.abc import Callable

from armsdk.lower.compile.vela import CompiledGraph
from armsdk.program.commands import KERNEL_OPERATIONS, read_commands
from armsdk.program.loads import Load, StreamLoads
from armsdk.program.payload import read_payload


def stream_loads(compiled: CompiledGraph, module_at: Callable[[int], str]) -> StreamLoads:
    """`module_at` takes a position in the source graph's operators."""

    def module_of(index: int) -> str:
        return module_at(index) if index >= 0 else ""

    loads: dict[str, Load] = {}
    for index, figures in sorted(compiled.operator_loads.items()):
        loads[module_of(index)] = loads.get(module_of(index), Load()).plus(Load(*figures))
    return StreamLoads(loads, tuple(map(module_of, _operation_sources(compiled))))


def _operation_sources(compiled: CompiledGraph) -> list[int]:
    """Where an operator takes several operations in a row, Vela lists only the last."""
    sources: list[int] = []
    offset = unlisted = 0
    for command in read_commands(read_payload(compiled.stream.payload).commands):
        unlisted += command.code in KERNEL_OPERATIONS
        if offset in compiled.operators_by_offset:
            sources += [compiled.operators_by_offset[offset]] * unlisted
            unlisted = 0
        offset += len(command.to_bytes())
    return sources + [-1] * unlisted
