"""The accumulators, which can carry sums from one operation into the next."""

from enum import Enum, auto

import numpy as np

from armsdk.npu.bits import Values, decode, field
from armsdk.npu.errors import UnwrittenReadError, not_modelled
from armsdk.npu.feature_map import FeatureMap
from armsdk.npu.machine import Machine
from armsdk.npu.scaling import check_accumulators
from armsdk.npu.u85.output import Output


class _Start(Enum):
    EMPTY = auto()
    KEPT = auto()
    SECOND_INPUT = auto()


_STARTS = {0: _Start.EMPTY, 1: _Start.KEPT, 2: _Start.SECOND_INPUT}
_WIDTHS = {0: 32, 1: 48}


def accumulate(machine: Machine, output: Output, values: Values, combine: np.ufunc) -> None:
    """Combine values with the accumulators' start, and store the result if output is on."""
    control = machine.registers["acc_format"]
    bits = decode(_WIDTHS, field(control, 0, 2), "accumulator format")
    start = decode(_STARTS, field(control, 4, 2), "accumulator source")
    if start is _Start.KEPT:
        values = combine(values, _kept(machine))
    elif start is _Start.SECOND_INPUT:
        values = combine(values, FeatureMap(machine, "ifm2").read(output.shape))
    check_accumulators(values, bits)
    machine.accumulators = values
    if not field(control, 6):
        output.store(output.scale_sums(values, bits))


def _kept(machine: Machine) -> Values:
    kept, shape = machine.accumulators, machine.output_shape
    if kept is None:
        raise UnwrittenReadError("The stream continues from accumulators that nothing filled")
    if kept.shape != shape:
        raise not_modelled(f"accumulators kept for {kept.shape} and continued for {shape}")
    # The hardware has accumulators for one block, not for a whole feature map.
    if any(size > most for size, most in zip(shape, machine.block_shape, strict=True)):
        raise not_modelled(f"accumulators kept for {shape}, in blocks of {machine.block_shape}")
    return kept
