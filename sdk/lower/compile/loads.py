"""Gathers the timing model's figures by the operators and modules of the user's model."""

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
    for index, load in sorted(operator_loads(compiled).items()):
        loads[module_of(index)] = loads.get(module_of(index), Load()).plus(load)
    return StreamLoads(loads, tuple(map(module_of, operation_sources(compiled).values())))


def operator_loads(compiled: CompiledGraph) -> dict[int, Load]:
    """What follows the last operation, such as a copy of its result, counts for that one."""
    sources, index = operation_sources(compiled), -1
    loads: dict[int, Load] = {}
    for offset, load in compiled.estimate.loads.items():
        index = sources.get(offset, index)
        loads[index] = loads.get(index, Load()).plus(load)
    return loads or {-1: Load(compiled.cycles_estimate)}


def operation_sources(compiled: CompiledGraph) -> dict[int, int]:
    """By offset. Where an operator takes several operations in a row, Vela lists only the last."""
    sources: dict[int, int] = {}
    offset, unlisted = 0, []
    for command in read_commands(read_payload(compiled.stream.payload).commands):
        if command.code in KERNEL_OPERATIONS:
            unlisted.append(offset)
        if offset in compiled.operators_by_offset:
            sources |= dict.fromkeys(unlisted, compiled.operators_by_offset[offset])
            unlisted = []
        offset += len(command.to_bytes())
    return sources | dict.fromkeys(unlisted, -1)
