"""The rate of the output stage, which finishes every result and does all elementwise work.

These are the rates that Arm states in Vela. The counters of an FPGA confirm the one for 8 bits.
"""

from armsdk.npu.bits import round_up
from armsdk.npu.machine import core_count
from armsdk.npu.operations import BlockOperation, Unit
from armsdk.spec.npu import Family, Npu

_MULTIPLY, _ADD, _SUBTRACT, _DIVIDE = 0, 1, 2, 11  # Modes of the elementwise unit.
_MAXIMUM = 0  # A mode of pooling.
_CYCLES_TO_DIVIDE = 33


def output_cycles(op: BlockOperation, npu: Npu) -> float:
    """Lanes for which a pixel has no channel left stay idle."""
    height, width, depth = op.shape
    if npu.family is Family.U85:
        lanes, each = min(16, max(4, npu.macs // 64)), _of_u85(op, npu.macs)
    else:
        cores = core_count(npu)
        lanes, each = 8 * cores, _of_u55(op, npu.macs // cores) / cores
    return height * width * round_up(depth, lanes) * each


def _of_u85(op: BlockOperation, macs: int) -> float:
    if op.unit is Unit.ELEMENTWISE and op.mode == _DIVIDE:
        return _CYCLES_TO_DIVIDE
    rate = macs / 64
    if op.output.pieces:
        rate = min(rate, (32 if macs == 2048 else 16) / op.output.item_bytes)
    wide = op.input.item_bytes >= 4 and op.second is not None and op.unit is Unit.ELEMENTWISE
    crosses = op.axes in ((1, 0, 2), (1, 2, 0), (2, 1, 0)) or op.reversed_axis == 1
    wide_resize = op.unit is Unit.RESIZE and op.input.item_bytes > 1
    if wide or crosses or wide_resize or op.output.item_bytes == 8:
        rate = min(rate, macs / 128)
    return 1 / rate


def _of_u55(op: BlockOperation, macs: int) -> float:
    lanes = macs // 32
    is_elementwise = op.unit is Unit.ELEMENTWISE
    if is_elementwise and op.input.item_bytes == 4:
        cycles = (2 if op.second else 1) / min(lanes, 2) + 1 / lanes
    elif is_elementwise and op.mode in (_ADD, _SUBTRACT):
        cycles = (6 if op.scales_an_operand else 4) / lanes
    elif is_elementwise and op.mode == _MULTIPLY:
        cycles = max(3 / lanes, op.output.item_bytes / 8)
    elif op.has_wide_sums and not is_elementwise:
        cycles = 3 / lanes
    elif op.unit is Unit.POOLING and op.mode == _MAXIMUM:
        cycles = 1 / lanes
    else:
        cycles = 2 / lanes
    return max(cycles, 1 if op.table else 0)
