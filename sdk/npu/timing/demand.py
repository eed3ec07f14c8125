"""How long each of the NPU's units needs for an operation, if it never waits for another."""

import math
from typing import NamedTuple

from armsdk.npu.bits import ceil_div, round_up
from armsdk.npu.feature_map import BRICK
from armsdk.npu.machine import core_count
from armsdk.npu.operations import BlockOperation, Unit
from armsdk.npu.pipeline import MIXING, PRODUCT_DEPTH, microblock_of, slice_depth
from armsdk.npu.timing import traffic
from armsdk.npu.timing.hardware import input_buffer_bytes
from armsdk.npu.timing.output_stage import output_cycles
from armsdk.npu.timing.traffic import Flow, cut
from armsdk.npu.u85.weight_order import decoder_count
from armsdk.spec.npu import Family, Npu
from armsdk.spec.pmu import beat_bytes

_SHORTEST_JOB = 16  # Cycles of elementwise work for which the first operands are enough.
_SHORTEST_STEP = 4  # Cycles between two updates of one accumulator.
# Weights that a decoder gives in a cycle. Runs of zeros go as fast as the fast format.
_STANDARD_RATE, _FAST_RATE = 8, 32
_DENSEST_BYTES = 5  # What a standard decoder reads in a cycle while it meets no zeros.


class Demand(NamedTuple):
    blocks: int
    jobs: int  # A block takes one for each slice of the input's channels.
    products: int  # Multiplications that the model asks for.
    macs: float  # This and the next three are cycles.
    decoder: float
    array: float  # MACs and decoders together: in each block, the slower of them.
    output: float
    input: Flow
    second: Flow
    weights: Flow
    scales: Flow
    result: Flow


def demand_of(op: BlockOperation, npu: Npu) -> Demand:
    beat = beat_bytes(npu)
    counts = [ceil_div(size, block) for size, block in zip(op.shape, op.block, strict=True)]
    blocks, places = math.prod(counts), counts[0] * counts[1]
    height, width, depth = op.shape
    microblock = microblock_of(op, npu)
    output = output_cycles(op, npu)
    result = traffic.written(op, beat)
    weights, scales = (
        Flow(parts[0].region, sum(x.pattern.shape[0] for x in parts) / beat, len(parts))
        if parts
        else Flow()
        for parts in (op.weights, op.scales)
    )
    second = traffic.streamed(op, op.second, beat) if op.second else Flow()
    if op.unit in (Unit.ELEMENTWISE, Unit.RESIZE):
        first = traffic.streamed(op, op.input, beat)
        jobs = max(blocks, round(output / _SHORTEST_JOB))  # Values stream through, not blocks.
        return Demand(blocks, jobs, 0, 0, 0, 0, output, first, second, weights, scales, result)

    inputs = op.input.shape[2] if op.unit in MIXING else 1
    slices = cut(inputs, slice_depth(op, npu))
    steps, slots = _steps(op, npu, slices)
    groups = ceil_div(depth, microblock[2])
    decoding = _decoding(op, npu, slots * groups * microblock[2], weights.beats * beat)
    macs = array = 0.0
    for rows, row_count in cut(height, op.block[0]).items():
        for columns, column_count in cut(width, op.block[1]).items():
            busy = ceil_div(rows, microblock[0]) * ceil_div(columns, microblock[1]) * groups * steps
            macs += row_count * column_count * busy
            array += row_count * column_count * max(busy, decoding)

    parts = math.prod(map(ceil_div, op.kernel.size, op.kernel.part_size))
    if op.unit in MIXING:
        first = traffic.read_by_blocks(op, slices, beat).times(counts[2])
        if parts == 1:
            first = first.times(1 - _share_kept(op, npu, slices) * (counts[2] - 1) / counts[2])
    else:
        first = traffic.read_by_blocks(op, cut(depth, op.block[2]), beat)
    if op.second and op.unit is Unit.CONVOLUTION:
        second = traffic.moved(op.second, 1, cut(depth, op.block[2]), slices, beat).times(places)
    return Demand(
        blocks=blocks,
        jobs=blocks * parts * sum(slices.values()),
        products=height * width * depth * inputs * op.kernel.taps * bool(op.weights or op.second),
        macs=macs,
        decoder=decoding * places,
        array=array,
        output=output,
        input=first,
        second=second,
        weights=weights.times(places),
        scales=scales.times(places),
        result=result,
    )


def _share_kept(op: BlockOperation, npu: Npu, slices: traffic.Lengths) -> float:
    """Blocks at one place take the input's slices to and fro, and find the last in the buffer."""
    if npu.family is not Family.U85:
        return sum(slices.values()) == 1
    rows, columns = (
        (min(op.block[axis], op.shape[axis]) - 1) * op.kernel.stride[axis] + op.kernel.size[axis]
        for axis in (0, 1)
    )
    size = rows * columns * round_up(max(slices), BRICK) * op.input.item_bytes
    return min(1, max(2, input_buffer_bytes(npu) // size) / sum(slices.values()))


def _steps(op: BlockOperation, npu: Npu, slices: traffic.Lengths) -> tuple[float, int]:
    """The cycles for one microblock, and the weights that each of its channels is given."""
    is_u85, item = npu.family is Family.U85, op.input.item_bytes
    rows, columns = map(cut, op.kernel.size, op.kernel.part_size)
    cycles, slots = 0.0, 0
    for taps, count in ((y * x, m * n) for y, m in rows.items() for x, n in columns.items()):
        for channels, times in slices.items():
            if op.unit is Unit.POOLING:
                busy, given = max(_SHORTEST_STEP, taps * item), 0
            elif op.unit is Unit.DEPTHWISE:
                given = round_up(taps, 10 if is_u85 else 4)
                busy = max(_SHORTEST_STEP, (taps if is_u85 else given) * item)
            elif op.is_kernel_first and is_u85:
                lanes = ceil_div(channels, 16 if op.is_sparse else PRODUCT_DEPTH)
                busy, given = max(_SHORTEST_STEP, taps * lanes * item), round_up(taps, 5) * 16
            elif op.is_kernel_first:
                given = round_up(taps, 4 // min(item, 2)) * round_up(channels, PRODUCT_DEPTH)
                busy = given // PRODUCT_DEPTH * item
            elif is_u85:
                lanes = round_up(channels, 16) // (16 if op.is_sparse else PRODUCT_DEPTH)
                busy, given = taps * max(_SHORTEST_STEP, lanes * item), taps * max(slices)
            else:
                busy, given = taps * _SHORTEST_STEP, taps * 32 // min(item, 2)
            cycles += count * times * busy
            slots += count * times * given
    return cycles, slots


def _decoding(op: BlockOperation, npu: Npu, weights: int, size: float) -> float:
    """Cycles for one pass over the weights."""
    if not op.weights:
        return 0
    if op.is_fast:
        return max(weights / (2 * _FAST_RATE), size / _FAST_RATE)
    decoders = decoder_count(npu) if npu.family is Family.U85 else core_count(npu)
    slowest, fastest = weights / _STANDARD_RATE, weights / _FAST_RATE
    return min(slowest, max(fastest, size / _DENSEST_BYTES)) / decoders
