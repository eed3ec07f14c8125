"""The resize unit."""

import numpy as np

from armsdk.npu.bits import Values, decode, field, signed
from armsdk.npu.errors import not_modelled
from armsdk.npu.feature_map import FeatureMap
from armsdk.npu.machine import Machine
from armsdk.npu.u85.output import Output

_MODES = {0: "bilinear", 1: "replicate", 2: "nearest"}


def resize(machine: Machine, code: int) -> None:
    mode = decode(_MODES, code, "resize mode")
    source = FeatureMap(machine, "ifm")
    if mode == "replicate" or source.bits > 16:
        raise not_modelled(f"{mode} resizing of {source.bits}-bit data")
    output = Output(machine)
    # The kernel registers hold the size of the input.
    height = machine.registers["kernel_height_m1"] + 1
    width = machine.registers["kernel_width_m1"] + 1
    machine.reserve((output.shape[0], width, output.shape[2]))
    values = source.read((height, width, output.shape[2]))
    for axis in 0, 1:
        values = _resample(machine, values, axis, is_bilinear=mode == "bilinear")
    output.store(output.global_scale().apply(values << 16))


def _resample(machine: Machine, values: Values, axis: int, *, is_bilinear: bool) -> Values:
    """Output position `o` reads the input at (o * step + offset) / unit, clamped to its edges."""
    registers, prefix = machine.registers, f"resize_{'yx'[axis]}_"
    unit = field(registers[prefix + "scale_m1"], 0, 11) + 1
    step = field(registers[prefix + "step"], 32, 4) * unit + field(
        registers[prefix + "step"], 0, 11
    )
    offset = signed(registers[prefix + "offset"], 12)
    index, fraction = np.divmod(np.arange(machine.output_shape[axis]) * step + offset, unit)
    if not is_bilinear:
        nearest: Values = index + (2 * fraction >= unit)
        return values.take(nearest, axis, mode="clip")

    # As in TOSA, the weights are not normalised.
    fraction = fraction.reshape((-1, 1, 1) if axis == 0 else (-1, 1))
    before, after = (values.take(index + side, axis, mode="clip") for side in (0, 1))
    blend: Values = before * (unit - fraction) + after * fraction
    return blend
