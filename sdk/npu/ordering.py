"""Finds accesses that a stream leaves unordered, and whose result on hardware is a matter of luck.

The model runs each operation whole, but the NPU has several under way at once. Only waits and
block dependencies keep one from reading what another has yet to write.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from armsdk.npu.bits import Array, ceil_div
from armsdk.npu.errors import DependencyError, OrderError
from armsdk.npu.memory import Pattern
from armsdk.npu.operations import (
    TABLE_MEMORY,
    BlockOperation,
    Footprint,
    Map,
    Operation,
    Transfer,
    Unit,
    Wait,
    footprints_of,
    reads_of,
    writes_of,
)
from armsdk.npu.pipeline import DMA_SLOTS, KERNEL_SLOTS, MIXING, slice_depth
from armsdk.spec.npu import Npu

Box = tuple[range, range, range]  # Rows, columns and channels.
Chain = list[BlockOperation]

_HARDEST_OVERLAP = 10_000  # Steps of NumPy's search, past which two patterns count as apart.
_ANYWHERE = as_strided(np.zeros(1, np.uint8), (1 << 41,), (1,))  # Addresses only: never read.


def check_order(npu: Npu, operations: Iterable[Operation]) -> None:
    """Raises OrderError at the first operation that may come too early."""
    for fault in faults_of_order(npu, operations):
        raise fault


def faults_of_order(npu: Npu, operations: Iterable[Operation]) -> Iterator[OrderError]:
    transfers: deque[Transfer] = deque(maxlen=DMA_SLOTS[npu.family])
    chains: deque[Chain] = deque(maxlen=KERNEL_SLOTS)
    for op in operations:
        if isinstance(op, Wait):
            pending = transfers if op.on == "dma" else chains
            while len(pending) > op.pending:
                pending.popleft()
        elif isinstance(op, Transfer):
            for earlier in itertools.chain(*chains):
                yield from _overlaps(op, earlier, "a kernel wait")
            transfers.append(op)
        elif isinstance(op, BlockOperation):
            for transfer in transfers:
                yield from _overlaps(op, transfer, "a DMA wait")
            if not (chains and chains[-1][-1].output.is_chained):
                chains.append([])
            chains[-1].append(op)
            if len(chains) > 1:
                yield from _early_reads(npu, op, chains[-2][-1])


def _overlaps(
    op: BlockOperation | Transfer, earlier: BlockOperation | Transfer, wait: str
) -> Iterator[OrderError]:
    for ours, theirs, verbs in (
        (reads_of(op), writes_of(earlier), ("reads", "writing")),
        (writes_of(op), reads_of(earlier), ("writes", "reading")),
        (writes_of(op), writes_of(earlier), ("writes", "writing")),
    ):
        if shared := _first_overlap(ours, theirs):
            yield _at(
                op, OrderError(f"{_conflict(earlier, shared, *verbs)} The stream lacks {wait}")
            )


def _early_reads(npu: Npu, op: BlockOperation, earlier: BlockOperation) -> Iterator[OrderError]:
    """Job i may start while the last `dependency - i` blocks before are still unwritten."""
    if not op.dependency or not _first_overlap(
        footprints_of(op.input, op.second), footprints_of(earlier.output)
    ):
        return
    last = [
        list(_part(earlier.output, _stored(earlier, box)))
        for box in itertools.islice(_blocks(earlier, -1), op.dependency)
    ]
    for number, reads in enumerate(itertools.islice(_jobs(npu, op), op.dependency)):
        unwritten = list(itertools.chain(*last[: op.dependency - number]))
        if shared := _first_overlap(reads, unwritten):
            cause = f"Its block dependency of {op.dependency} is too large"
            error = DependencyError(f"{_conflict(earlier, shared, 'reads', 'writing')} {cause}")
            error.follows_transpose = _transposes(earlier)
            yield _at(op, error)
            return


def _transposes(op: BlockOperation) -> bool:
    """An Ethos-U55 does it by its strides alone."""
    strides = (pattern.strides for _, pattern in op.output.pieces)
    return op.axes != (0, 1, 2) or any(row < column for row, column, *_ in strides)


def _blocks(op: BlockOperation, direction: int) -> Iterator[Box]:
    """Channels change fastest, and rows slowest."""
    starts = [range(0, op.shape[axis], op.block[axis])[::direction] for axis in range(3)]
    for corner in itertools.product(*starts):
        rows, columns, channels = (
            range(start, min(start + block, size))
            for start, block, size in zip(corner, op.block, op.shape, strict=True)
        )
        yield rows, columns, channels


def _stored(op: BlockOperation, box: Box) -> Box:
    spans = list(box)
    if (axis := op.reversed_axis) is not None:
        spans[axis] = range(op.shape[axis] - box[axis].stop, op.shape[axis] - box[axis].start)
    return spans[op.axes[0]], spans[op.axes[1]], spans[op.axes[2]]


def _jobs(npu: Npu, op: BlockOperation) -> Iterator[list[Footprint]]:
    """What each job reads."""
    for box in _blocks(op, 1):
        if op.unit is Unit.RESIZE:  # Only its first pixel is certain to be read first.
            yield list(_part(op.input, (range(1), range(1), box[2])))
            return
        rows, columns = (_reach(op, axis, box[axis]) for axis in (0, 1))
        if op.unit is Unit.ELEMENTWISE:
            operands = filter(None, [op.input, op.second])
            yield [part for each in operands for part in _part(each, _broadcast(each, op, box))]
        elif op.unit in MIXING:
            depth, step = op.input.shape[2], slice_depth(op, npu)
            for first in range(0, depth, step):
                yield list(_part(op.input, (rows, columns, range(first, min(first + step, depth)))))
        else:
            yield list(_part(op.input, (rows, columns, box[2])))


def _reach(op: BlockOperation, axis: int, outputs: range) -> range:
    """A job takes the first 8x8 part of a larger kernel."""
    kernel = op.kernel
    taps = min(kernel.size[axis], kernel.part_size[axis])
    start = outputs.start * kernel.stride[axis] - op.padding[axis]
    end = start + (len(outputs) - 1) * kernel.stride[axis] + (taps - 1) * kernel.dilation[axis] + 1
    return range(max(0, start) // op.upscale, ceil_div(end, op.upscale))


def _broadcast(operand: Map, op: BlockOperation, box: Box) -> Box:
    rows, columns, channels = (
        span if own == size else range(1)
        for span, own, size in zip(box, operand.shape, op.shape, strict=True)
    )
    return rows, columns, channels


def _part(source: Map, box: Box) -> Iterator[Footprint]:
    for where, (address, shape, strides, dtype) in source.pieces:
        rows, columns, channels = (
            range(max(span.start, own.start) - own.start, min(span.stop, own.stop) - own.start)
            for span, own in zip(box, where, strict=True)
        )
        start, group = address + rows.start * strides[0] + columns.start * strides[1], shape[3]
        while rows and columns and channels:
            number, first = divmod(channels.start, group)
            count = min(len(channels), group - first)
            groups = len(channels) // group if count == group else 1
            place = start + number * strides[2] + first * strides[3]
            sizes = len(rows), len(columns), groups, count
            yield Footprint(source.region, Pattern(place, sizes, strides, dtype))
            channels = channels[groups * count :]


def _first_overlap(ours: Sequence[Footprint], theirs: Sequence[Footprint]) -> Footprint | None:
    for first, second in itertools.product(ours, theirs):
        if first.region == second.region and _overlap(first.pattern, second.pattern):
            return first
    return None


def _overlap(first: Pattern, second: Pattern) -> bool:
    (low, high), (other_low, other_high) = first.extent(), second.extent()
    if max(low, other_low) >= min(high, other_high):
        return False
    try:
        return bool(np.shares_memory(_addresses(first), _addresses(second), _HARDEST_OVERLAP))
    except np.exceptions.TooHardError:
        return False


def _addresses(pattern: Pattern) -> Array:
    shape, strides = (*pattern.shape, pattern.dtype.itemsize), (*pattern.strides, 1)
    return as_strided(_ANYWHERE[pattern.address :], shape, strides)


def _conflict(earlier: Operation, shared: Footprint, does: str, is_doing: str) -> str:
    low, high = shared.pattern.extent()
    place = "the table memory" if shared.region == TABLE_MEMORY else f"region {shared.region}"
    return (
        f"The stream {does} bytes {low} to {high - 1} of {place} while the operation at byte "
        f"{earlier.offset} may still be {is_doing} there."
    )


def _at(op: Operation, error: OrderError) -> OrderError:
    error.offset, error.command = op.offset, "dma" if isinstance(op, Transfer) else "operation"
    return error
