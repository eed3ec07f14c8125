"""Cycles of a layer that is not compiled yet, in the best form that Vela may give it.

Memory is left out, so these serve to compare two forms of a layer, and not to predict a job.
"""

import math
from collections.abc import Sequence

from armsdk.npu.bits import Pair, Shape, round_up
from armsdk.npu.memory import Pattern
from armsdk.npu.operations import BlockOperation, Footprint, Map, Unit
from armsdk.npu.timing.demand import demand_of
from armsdk.npu.window import Kernel
from armsdk.spec.npu import Family, Npu

# Those for convolutions, and those for depthwise ones.
_U85_MICROBLOCKS: dict[int, tuple[list[Pair], list[Pair]]] = {
    128: ([(1, 2)], [(1, 1)]),
    256: ([(1, 4), (2, 2)], [(1, 2)]),
    512: ([(1, 4), (2, 2)], [(1, 4), (2, 2)]),
    1024: ([(1, 4), (2, 2)], [(2, 4)]),
    2048: ([(1, 4), (2, 2)], [(4, 4)]),
}
_BLOCK = 16, 16, 32


def convolution_cycles(
    npu: Npu, output: Sequence[int], kernel: Sequence[int], depth: int, item_bytes: int = 1
) -> float:
    """For an output of this NHWC shape, from an input of `depth` channels."""
    taps = math.prod(kernel)
    orders = [False, True]
    if npu.family is Family.U85:  # Vela takes whichever wastes fewer of the weights' slots.
        slots = taps // 5 * 5 + max(taps % 5, 2)
        orders = [round_up(depth, 16) * slots <= round_up(depth, 64) * taps]
    return min(
        _cycles(npu, Unit.CONVOLUTION, output, kernel, depth, item_bytes, is_kernel_first=order)
        for order in orders
    )


def depthwise_cycles(
    npu: Npu, output: Sequence[int], kernel: Sequence[int], item_bytes: int = 1
) -> float:
    return _cycles(npu, Unit.DEPTHWISE, output, kernel, 1, item_bytes, is_kernel_first=False)


def copy_cycles(npu: Npu, count: int) -> float:
    """One pass of the output stage over so many values."""
    return count * (64 / npu.macs)


def _cycles(
    npu: Npu,
    unit: Unit,
    output: Sequence[int],
    kernel: Sequence[int],
    depth: int,
    item_bytes: int,
    *,
    is_kernel_first: bool,
) -> float:
    batch, height, width, channels = output
    shape: Shape = height, width, channels
    weights = Footprint(0, Pattern.run(0, math.prod(kernel) * depth * channels))
    op = BlockOperation(
        offset=0,
        unit=unit,
        shape=shape,
        block=_BLOCK,
        input=Map((height, width, depth), item_bytes),
        output=Map(shape, item_bytes),
        kernel=Kernel((kernel[0], kernel[1]), (1, 1), (1, 1)),
        is_kernel_first=is_kernel_first,
        weights=(weights,),
        has_wide_sums=item_bytes > 1,
    )
    forms = [op]
    if npu.family is Family.U85:
        choices = _U85_MICROBLOCKS[npu.macs][unit is Unit.DEPTHWISE]
        forms = [op._replace(microblock=each) for each in choices]
    demands = [demand_of(form, npu) for form in forms]
    return batch * min(max(demand.array, demand.output) for demand in demands)
