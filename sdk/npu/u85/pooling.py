"""Pooling and reductions. A 1x1 sum is also how Vela copies, rescales and applies a table."""

from collections.abc import Callable

import numpy as np

from armsdk.npu.bits import Values, decode
from armsdk.npu.errors import ParseError
from armsdk.npu.integers import bit_length
from armsdk.npu.machine import ELEMENT_WORK, Machine
from armsdk.npu.scaling import Rounding, Scale
from armsdk.npu.u85.accumulators import accumulate
from armsdk.npu.u85.output import Output
from armsdk.npu.window import HIGHEST, LOWEST, Window

_KERNEL_Y, _KERNEL_X = 2, 3  # Axes of a window's patches.


def pool(machine: Machine, mode: int) -> None:
    reduce, combine = decode(_MODES, mode, "pooling mode")
    output = Output(machine)
    if reduce is _average:
        output.ignore_global_scale()  # As the FVP does with the 1/16 that Vela 5.0 sets for 4x4.
    accumulate(machine, output, reduce(machine, output.shape[2]), combine)


def _maximum(machine: Machine, depth: int) -> Values:
    return Window(machine).reduce(np.maximum, depth, LOWEST)


def _minimum(machine: Machine, depth: int) -> Values:
    return Window(machine).reduce(np.minimum, depth, HIGHEST)


def _sum(machine: Machine, depth: int) -> Values:
    return Window(machine).reduce(np.add, depth)


def _average(machine: Machine, depth: int) -> Values:
    """Divides by the number of real taps with a 31-bit reciprocal, as TOSA does."""
    window = Window(machine)
    sums = window.reduce(np.add, depth)
    counts = window.real_taps()
    bits = bit_length(counts - 1)
    reciprocal = (((1 << 30) + 1) << bits) // counts
    return Scale(reciprocal, 30 + bits, Rounding.NATURAL).apply(sums)


def _reduce_sum(machine: Machine, depth: int) -> Values:
    if depth != 1:
        raise ParseError("A sum over channels must have one output channel")
    sums: Values = _sum(machine, machine.input_depth).sum(axis=2, keepdims=True)
    return sums


def _nothing(machine: Machine, _depth: int) -> Values:
    """32- and 48-bit data enter through the second input, as the accumulators' start."""
    return np.zeros(machine.output_shape, np.int64)


def _argmax_x(machine: Machine, depth: int) -> Values:
    return _argmax(machine, depth, across=_KERNEL_Y)


def _argmax_y(machine: Machine, depth: int) -> Values:
    return _argmax(machine, depth, across=_KERNEL_X)


def _argmax(machine: Machine, depth: int, across: int) -> Values:
    """The first best index sits above a 16-bit field, which Vela always shifts away."""
    window = Window(machine)
    machine.reserve(machine.output_shape, ELEMENT_WORK * window.kernel.taps)
    machine.reserve((*machine.output_shape, max(window.kernel.size)))
    best: Values = window.patches(depth, LOWEST).max(axis=across).argmax(axis=2)
    return best << 16


# How each mode reduces its window, and how that joins what the accumulators already hold.
_MODES: dict[int, tuple[Callable[[Machine, int], Values], np.ufunc]] = {
    0: (_maximum, np.maximum),
    1: (_average, np.add),
    2: (_reduce_sum, np.add),
    3: (_sum, np.add),
    4: (_nothing, np.add),
    5: (_minimum, np.minimum),
    6: (_argmax_x, np.add),
    7: (_argmax_y, np.add),
}
