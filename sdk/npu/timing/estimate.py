"""The cycles of a job, and what each of its operations asks of the units and the memories."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from armsdk.boards.board import Board
from armsdk.boards.timing import memory_timings
from armsdk.npu.errors import CommandError
from armsdk.npu.operations import BlockOperation, Footprint, Interrupt, Operation, Transfer, Wait
from armsdk.npu.sequencer import read_operations
from armsdk.npu.timing.demand import Demand, demand_of
from armsdk.npu.timing.hardware import Fitted
from armsdk.npu.timing.memories import Memories
from armsdk.npu.timing.timeline import Timeline
from armsdk.npu.timing.traffic import Flow, transferred
from armsdk.program.loads import Load
from armsdk.program.payload import read_payload
from armsdk.program.plan import Program
from armsdk.program.resident import RESIDENT_REGION
from armsdk.program.stream import CONSTANTS_REGION, Stream
from armsdk.spec.npu import Npu
from armsdk.spec.pmu import beat_bytes

_FITTED = Fitted()


@dataclass
class Estimate:
    cycles: int = 0
    # By the offset of each computation. A chain's load, and that of the transfers before it, is
    # with its first. What follows the last computation is with the interrupt that ends it.
    loads: dict[int, Load] = field(default_factory=dict)
    # Each interrupt, with the sum of the loads since the one before.
    interrupts: list[tuple[Interrupt, Load]] = field(default_factory=list)


def estimate(
    npu: Npu, operations: Iterable[Operation], memories: Memories, fitted: Fitted = _FITTED
) -> Estimate:
    """`operations` are in the order in which they run."""
    timeline, result = Timeline(npu, memories, fitted), Estimate()
    chain: list[tuple[BlockOperation, Demand]] = []
    pending = since_interrupt = Load()

    def account(offset: int, end: float) -> None:
        nonlocal pending, since_interrupt
        load = pending._replace(cycles=max(0, round(end) - result.cycles))
        result.cycles += load.cycles
        result.loads[offset] = result.loads.get(offset, Load()).plus(load)
        pending, since_interrupt = Load(), since_interrupt.plus(load)

    for op in operations:
        timeline.reach(op.offset)
        if isinstance(op, BlockOperation):
            chain.append((op, demand := demand_of(op, npu)))
            pending = pending.plus(_load(demand, timeline, memories, npu))
            if not op.output.is_chained:
                account(chain[0][0].offset, timeline.compute(chain))
                chain = []
        elif isinstance(op, Transfer):
            timeline.transfer(op)
            flow = transferred(op, beat_bytes(npu))
            moved = _traffic(
                [flow], flow._replace(region=op.target.region), timeline, memories, npu
            )
            pending = pending.plus(moved)
        elif isinstance(op, Wait):
            timeline.wait(op)
        else:
            account(op.offset, timeline.finished())
            result.interrupts.append((op, since_interrupt))
            since_interrupt = Load()
    return result


def estimate_stream(stream: Stream, memories: Memories) -> Estimate | None:
    """None if the NPU model cannot read it."""
    payload = read_payload(stream.payload)
    try:
        operations = read_operations(payload.npu, payload.commands)
    except CommandError:
        return None
    if resident := set(stream.resident):

        def placed(parts: tuple[Footprint, ...]) -> tuple[Footprint, ...]:
            spans = {(part.pattern.address, part.pattern.shape[0]) for part in parts}
            is_moved = spans <= resident and all(x.region == CONSTANTS_REGION for x in parts)
            return tuple(x._replace(region=RESIDENT_REGION) for x in parts) if is_moved else parts

        operations = [
            op._replace(weights=placed(op.weights), scales=placed(op.scales))
            if isinstance(op, BlockOperation)
            else op
            for op in operations
        ]
    return estimate(payload.npu, operations, memories)


def estimate_program(program: Program, board: Board) -> list[Load] | None:
    """The load of each delegate."""
    if program.memory_mode is None:
        return []
    memories = Memories.of(memory_timings(board), program.memory_mode)
    loads = []
    for call in program.delegates:
        if (found := estimate_stream(call.stream, memories)) is None:
            return None
        loads.append(Load.sum(found.loads.values()))
    return loads


def program_cycles(program: Program, board: Board) -> int | None:
    loads = estimate_program(program, board)
    return program.vela_cycles if loads is None else Load.sum(loads).cycles


def _load(demand: Demand, timeline: Timeline, memories: Memories, npu: Npu) -> Load:
    reads = [demand.input, demand.second, demand.weights, demand.scales]
    return _traffic(reads, demand.result, timeline, memories, npu)._replace(
        macs=demand.products,
        mac_cycles=round(demand.macs),
        decoder_cycles=round(demand.decoder),
        output_cycles=round(demand.output),
    )


def _traffic(
    reads: list[Flow], write: Flow, timeline: Timeline, memories: Memories, npu: Npu
) -> Load:
    figures = []
    for is_external, side in enumerate(timeline.sides):
        own = [flow for flow in reads if (flow.region in memories.external) == is_external]
        is_written = write.region >= 0 and (write.region in memories.external) == is_external
        beats = sum(flow.beats for flow in own), write.beats * is_written
        figures += [*(count * beat_bytes(npu) for count in beats), side.occupation(own, beats[1])]
    return Load(0, 0, 0, 0, 0, *map(round, figures))
