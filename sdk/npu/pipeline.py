"""How the NPU divides an operation, and how many it has under way at once."""

from armsdk.npu.bits import Shape
from armsdk.npu.machine import core_count
from armsdk.npu.operations import BlockOperation, Unit
from armsdk.spec.npu import Family, Npu

PRODUCT_DEPTH = 8  # Input channels that the MAC array sums for one output in a cycle.
KERNEL_SLOTS = 2  # Unfinished computations. Those that are chained count as one.
DMA_SLOTS = {Family.U55: 1, Family.U65: 2, Family.U85: 4}  # Unfinished transfers.
MIXING = (Unit.CONVOLUTION, Unit.CHANNEL_SUM)  # Each output reads all channels of the input.

_U55_MICROBLOCKS = {32: (1, 1, 4), 64: (1, 1, 8), 128: (1, 2, 8), 256: (2, 2, 8)}


def microblock_of(op: BlockOperation, npu: Npu) -> Shape:
    """The outputs that the MAC array works on at once."""
    if op.microblock:
        rows, columns = op.microblock
        return rows, columns, max(8, npu.macs // PRODUCT_DEPTH // (rows * columns))
    cores = core_count(npu)
    rows, columns, depth = _U55_MICROBLOCKS[npu.macs // cores]
    if rows == 2 and op.shape[0] == 1 and op.kernel.size[0] == 1:
        rows, columns = 1, 4
    return rows, columns, depth * cores


def slice_depth(op: BlockOperation, npu: Npu) -> int:
    """A block that mixes channels takes them in slices of so many. Each slice is one job."""
    if op.is_kernel_first:
        return 16
    if npu.family is not Family.U85:
        return 32 // op.input.item_bytes
    if op.is_sparse:
        return 128 // op.input.item_bytes
    is_short = npu.macs <= 256 and microblock_of(op, npu)[2] == 16
    return 32 if is_short or op.input.item_bytes == 4 else 64
