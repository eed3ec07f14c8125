"""Pooling. A 1x1 average is also how Vela copies, rescales and applies a table."""

import numpy as np

from armsdk.npu.bits import Values, decode
from armsdk.npu.errors import ParseError, not_modelled
from armsdk.npu.machine import Machine
from armsdk.npu.u55.output import Output
from armsdk.npu.window import LOWEST, Window


def pool(machine: Machine, mode: int) -> None:
    output = Output(machine)
    output.store(decode(_MODES, mode, "pooling mode")(machine, Window(machine), output))


def _maximum(_machine: Machine, window: Window, output: Output) -> Values:
    largest = window.reduce(np.maximum, output.shape[2], LOWEST)
    output.hold(largest)
    return output.global_scale().apply(largest)


def _average(_machine: Machine, window: Window, output: Output) -> Values:
    sums = window.reduce(np.add, output.shape[2])
    output.hold(sums)
    scale = output.global_scale()
    if not window.is_padded:
        # The unit only sums: Vela puts the division into the scale.
        return scale.apply(sums) if output.has_global_scale else output.scale_channels(sums)
    if (scale.multiplier, scale.shift) != (1, 0):
        raise not_modelled("a padded average with an output scale")
    counts = window.real_taps()
    average: Values = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    return average


def _reduce_sum(machine: Machine, window: Window, output: Output) -> Values:
    if output.shape[2] != 1:
        raise ParseError("A sum over channels must have one output channel")
    sums = window.reduce(np.add, machine.input_depth).sum(axis=2, keepdims=True)
    output.hold(sums)
    return output.global_scale().apply(sums)


_MODES = {0: _maximum, 1: _average, 2: _reduce_sum}
