"""The elementwise unit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armsdk.npu import integers
from armsdk.npu.bits import Values, decode, field
from armsdk.npu.errors import not_modelled
from armsdk.npu.feature_map import FeatureMap
from armsdk.npu.machine import Machine
from armsdk.npu.scaling import Scale
from armsdk.npu.u55.output import ROUNDINGS, Output

# Which operand of an add or subtract takes the 32-bit scale. With neither, each has 16 bits.
_SCALED_OPERANDS = {0: None, 1: 0, 2: 1}


def compute(machine: Machine, mode: int) -> None:
    operation = decode(_MODES, mode, "elementwise mode")
    if machine.registers["ifm_upscale"]:
        raise not_modelled("an elementwise operation on an upscaled input")
    output = Output(machine)
    output.store(operation(_Elementwise(machine, output)))


class _Elementwise:
    def __init__(self, machine: Machine, output: Output) -> None:
        self._machine = machine
        self._output = output
        self._input = FeatureMap(machine, "ifm")
        self._first: Values = self._input.read(output.shape)

    def multiply(self) -> Values:
        return self._scaled(np.multiply(*self._operands()))

    def add(self) -> Values:
        return self._scaled(np.add(*self._operands_at_one_scale()))

    def subtract(self) -> Values:
        return self._scaled(np.subtract(*self._operands_at_one_scale()))

    def minimum(self) -> Values:
        return np.minimum(*self._operands())

    def maximum(self) -> Values:
        return np.maximum(*self._operands())

    def leaky_relu(self) -> Values:
        return np.where(self._first < 0, self._scaled(self._first), self._first)

    def absolute(self) -> Values:
        return self._scaled(np.abs(self._first))

    def count_leading_zeros(self) -> Values:
        return integers.count_leading_zeros(self._first)

    def shift_right(self) -> Values:
        return integers.shift_right(*self._operands(), self._output.rounding)

    def shift_left(self) -> Values:
        return integers.shift_left(*self._operands())

    def _scaled(self, values: Values) -> Values:
        scale = self._output.global_scale()
        if self._input.bits == 32:
            # 32-bit inputs are only shifted, whatever multiplier the register holds.
            scale = replace(scale, multiplier=1)
        elif self._output.map.bits == 32 and scale.multiplier != 1:
            raise not_modelled("a multiplier on a 32-bit elementwise output")
        return scale.apply(values)

    def _operands(self) -> tuple[Values, Values]:
        """Operands A and B. Only the second input can broadcast, so a flag swaps the two."""
        registers = self._machine.registers
        flags = registers["ifm2_broadcast"]
        other = FeatureMap(self._machine, "ifm2")
        if field(flags, 7):
            second = np.full((1, 1, 1), other.typed(registers["ifm2_scalar"]) - other.zero_point)
        else:
            second = other.read_broadcast(self._output.shape, flags)
        return (second, self._first) if field(flags, 6) else (self._first, second)

    def _operands_at_one_scale(self) -> tuple[Values, Values]:
        registers, precision = self._machine.registers, self._input.precision
        a, b = self._operands()
        scaled = decode(_SCALED_OPERANDS, field(precision, 8, 2), "operand scaling mode")
        if scaled is None:
            a_factor, b_factor = registers["opa_scale"], registers["opb_scale"]
            return a * field(a_factor, 0, 16), b * field(b_factor, 0, 16)

        # Both operands are lifted to about 32 bits. The one without a scale is then halved,
        # whatever its register holds.
        lift = 20 if self._input.bits == 8 else 15
        register = registers["opa_scale"]
        rounding = decode(ROUNDINGS, field(precision, 14, 2), "rounding mode")
        scale = Scale(field(register, 0, 32), field(register, 32, 6), rounding, 31 - lift)
        if scaled == 0:
            return scale.apply(a), b << (lift - 1)
        return a << (lift - 1), scale.apply(b)


_MODES: dict[int, Callable[[_Elementwise], Values]] = {
    0: _Elementwise.multiply,
    1: _Elementwise.add,
    2: _Elementwise.subtract,
    3: _Elementwise.minimum,
    4: _Elementwise.maximum,
    5: _Elementwise.leaky_relu,
    6: _Elementwise.absolute,
    7: _Elementwise.count_leading_zeros,
    8: _Elementwise.shift_right,
    9: _Elementwise.shift_left,
}
