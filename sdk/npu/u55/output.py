"""The output unit: scale, zero point, clamp, table, store."""

import numpy as np

from armsdk.npu import curves, tables
from armsdk.npu.bits import Values, decode, field
from armsdk.npu.errors import ParseError, not_modelled
from armsdk.npu.feature_map import FeatureMap
from armsdk.npu.machine import Machine, core_count
from armsdk.npu.scaling import Rounding, Scale, check_accumulators, unpack_records

ROUNDINGS = {0: Rounding.DOUBLE, 1: Rounding.TO_ZERO, 2: Rounding.NATURAL}

_ACCUMULATOR_BITS = {0: 32, 1: 40, 2: None}
_FORCED_RANGES = {0: None, 2: np.dtype("u1"), 3: np.dtype("i1"), 5: np.dtype("i2")}
_BUILT_IN_FUNCTIONS = {3: curves.built_in_tanh, 4: curves.built_in_sigmoid}
_TABLES = range(16, 24)
_TABLE_SLOT_BYTES = 256
_SMALL_SHARED_BUFFER = 16 * 1024  # Has no room set aside for tables.


def active_cores(machine: Machine) -> int:
    cores = 1 + field(machine.registers.get("parallel_mode", 0), 0)
    if cores > core_count(machine.npu):
        raise ParseError(f"The stream uses two cores, and the {machine.npu} has one")
    return cores


class Output:
    """The output of the current operation."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.shape = machine.output_shape
        machine.reserve(self.shape)
        self.map = FeatureMap(machine, "ofm")
        self.rounding = decode(ROUNDINGS, field(self.map.precision, 14, 2), "rounding mode")
        self.has_global_scale = bool(field(self.map.precision, 8))
        self._function = field(machine.registers["activation"], 0, 5)

    def global_scale(self) -> Scale:
        if not self.has_global_scale:
            return Scale(1, 0, self.rounding)
        register = self._machine.registers["ofm_scale"]
        return Scale(field(register, 0, 32), field(register, 32, 6), self.rounding)

    def scale_channels(self, sums: Values) -> Values:
        """Apply each channel's own bias and scale."""
        cores = active_cores(self._machine)
        records = np.empty((3, self.shape[2]), np.int64)
        for core in range(min(cores, self.shape[2])):
            share = records[:, core::cores]
            data = self._machine.read_buffer("scale", core)
            share[...] = unpack_records(
                data, share.shape[1], bias_bits=40, multiplier_bits=32, shift_byte=9
            )
        bias, multiplier, shift = records
        return Scale(multiplier, shift, self.rounding).apply(sums + bias)

    def hold(self, sums: Values) -> None:
        """Account for sums that pass through the accumulators."""
        machine = self._machine
        code = field(machine.registers["acc_format"], 0, 2)
        bits = decode(_ACCUMULATOR_BITS, code, "accumulator format")
        if bits is None:
            raise not_modelled("floating-point accumulators")
        check_accumulators(sums, bits)
        if machine.table_memory.data.size <= _SMALL_SHARED_BUFFER and self._function not in _TABLES:
            machine.table_memory.written[:] = 0

    def store_convolution(self, sums: Values) -> None:
        if self.has_global_scale:
            raise not_modelled("convolution with a global scale")
        self.hold(sums)
        self.store(self.scale_channels(sums))

    def store(self, values: Values) -> None:
        """Finish values that are already scaled."""
        if self._function in _BUILT_IN_FUNCTIONS:
            if self.map.dtype != np.int16 or self.map.zero_point:
                raise not_modelled("the built-in tanh and sigmoid, except to symmetric int16")
            values = _BUILT_IN_FUNCTIONS[self._function](values)
        registers = self._machine.registers
        forced = decode(_FORCED_RANGES, field(registers["activation"], 12, 3), "clipping range")
        limits = np.iinfo(self.map.dtype if forced is None else forced)
        low, high = limits.min, limits.max
        # A plain 32-bit output ignores the zero point and the clamp registers.
        if limits.bits < 32:
            values = values + self.map.zero_point
            low = max(low, self.map.typed(registers["activation_min"]))
            high = min(high, self.map.typed(registers["activation_max"]))
        values = values.clip(low, high)
        if self._function and self._function not in _BUILT_IN_FUNCTIONS:
            values = self._look_up(values - limits.min, limits.bits)
        self.map.write(np.broadcast_to(values, self.shape))

    def _look_up(self, index: Values, index_bits: int) -> Values:
        if self._function not in _TABLES:
            raise ParseError(f"{self._function} is not a valid activation function")
        if index.min() < 0:
            raise not_modelled("a clamp outside the range of its table")
        offset = _TABLE_SLOT_BYTES * _TABLES.index(self._function)
        if index_bits == 8 and self.map.bits in (8, 32):
            return tables.look_up(self._machine, offset, self.map.dtype, index)
        if index_bits == 16 and self.map.bits == 16:
            return tables.drop_fraction(tables.interpolate(self._machine, offset, index))
        raise not_modelled(f"a table from {index_bits} bits to {self.map.bits} bits")
