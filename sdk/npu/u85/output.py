"""The output unit: scale, zero point, clamp, table, then a store that can reorder axes."""

from dataclasses import replace

import numpy as np

from armsdk.npu import curves, tables
from armsdk.npu.bits import Values, decode, field
from armsdk.npu.errors import ParseError, not_modelled
from armsdk.npu.feature_map import FeatureMap
from armsdk.npu.machine import Machine
from armsdk.npu.scaling import Rounding, Scale, unpack_records

_ROUNDINGS = {
    0: Rounding.DOUBLE,
    1: Rounding.NATURAL,
    2: Rounding.DOUBLE_UP,
    3: Rounding.SYMMETRIC,
    4: Rounding.TO_ZERO,
    5: Rounding.FLOOR,
}
TRANSPOSES = {0: (0, 1, 2), 1: (1, 0, 2), 2: (0, 2, 1), 3: (1, 2, 0), 6: (2, 0, 1), 7: (2, 1, 0)}

# Functions with an 8-bit index, by the type of their entries. Only the first is unsigned.
_BYTE_TABLES = {1: "u1", 4: "i1", 5: "<i2", 7: "<i4"}
_INTERPOLATE_TO_16_BITS = 8
_INTERPOLATE_TO_32_BITS = 9
_CURVES = {10: curves.tanh, 11: curves.sigmoid}


def scale_register(machine: Machine, name: str) -> Scale:
    register = machine.registers[name]
    rounding = decode(_ROUNDINGS, field(register, 45, 3), "rounding mode")
    first_rounding_bit = 31 - field(register, 38, 5)
    return Scale(field(register, 0, 31), field(register, 32, 6), rounding, first_rounding_bit)


class Output:
    """The output of the current operation. Its shape is the one before any transposition."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.shape = machine.output_shape
        machine.reserve(self.shape)
        self.map = FeatureMap(machine, "ofm")
        self._scale = scale_register(machine, "ofm_scale")
        self._has_global_scale = bool(field(self.map.precision, 8))

    def global_scale(self) -> Scale:
        if not self._has_global_scale:
            raise not_modelled("per-channel scales on an elementwise operation or a resize")
        return self._scale

    def ignore_global_scale(self) -> None:
        if self._has_global_scale:
            self._scale = replace(self._scale, multiplier=1, shift=0)

    def scale_sums(self, sums: Values, accumulator_bits: int) -> Values:
        """Apply the global scale, or else each channel's own bias and scale."""
        if self._has_global_scale:
            return self._scale.apply(sums)
        bias, multiplier, shift = unpack_records(
            self._machine.read_buffer("scale", 0),
            self.shape[2],
            bias_bits=accumulator_bits,
            multiplier_bits=63 - accumulator_bits,
            shift_byte=8,
        )
        return replace(self._scale, multiplier=multiplier, shift=shift).apply(sums + bias)

    def store(self, values: Values) -> None:
        """Finish values that are already scaled. Without a clamp they wrap."""
        registers = self._machine.registers
        activation = registers["activation"]
        function = field(activation, 0, 5)
        if function in _CURVES:
            # These take up to 18 bits, so the 16-bit clamp can only come after them.
            values = _CURVES[function](values, tables.read_segments(self._machine, 0))
        if zero_point := self.map.zero_point:
            values = values + zero_point
        if not field(activation, 12):
            low, high = registers["activation_min"], registers["activation_max"]
            values = values.clip(self.map.typed(low), self.map.typed(high))
        if function and function not in _CURVES:
            values = self._look_up(values, function, field(activation, 5, 3))

        values = np.broadcast_to(values, self.shape)
        is_single = values.size == 1
        self._machine.result_flag = bool(values.astype(self.map.dtype).any()) if is_single else None
        if reverse := field(self.map.precision, 9, 2):
            values = np.flip(values, reverse - 1)
        axes = decode(TRANSPOSES, field(self.map.precision, 11, 3), "transposition")
        self.map.write(values.transpose(axes))

    def _look_up(self, values: Values, function: int, table: int) -> Values:
        if function in _BYTE_TABLES:
            entry = np.dtype(_BYTE_TABLES[function])
            index = (values + (128 if entry.kind == "i" else 0)) & 0xFF
            return tables.look_up(self._machine, table * 256 * entry.itemsize, entry, index)
        if function in (_INTERPOLATE_TO_16_BITS, _INTERPOLATE_TO_32_BITS):
            fine = tables.interpolate(self._machine, 0, (values + (1 << 15)) & 0xFFFF)
            return fine if function == _INTERPOLATE_TO_32_BITS else tables.drop_fraction(fine)
        raise ParseError(f"{function} is not a valid activation function")
