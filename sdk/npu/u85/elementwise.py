"""The elementwise unit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armsdk.npu import integers
from armsdk.npu.bits import Values, decode
from armsdk.npu.errors import not_modelled
from armsdk.npu.feature_map import FeatureMap, MapRole
from armsdk.npu.machine import Machine
from armsdk.npu.scaling import magnitude
from armsdk.npu.u85.output import Output, scale_register

_MULTIPLY = 0
_LEAKY_RELU = 5
_SHIFT_RIGHT = 8
_LOGICAL_SHIFT_RIGHT = 10


def compute(machine: Machine, mode: int) -> None:
    if machine.registers["ifm_upscale"]:
        raise not_modelled("an elementwise operation on an upscaled input")
    output = Output(machine)
    output.store(_result(machine, output, mode))


def _result(machine: Machine, output: Output, mode: int) -> Values:
    scale = output.global_scale()
    unscaled = _read(machine, "ifm")
    a = _operand(machine, "ifm_scale", unscaled)
    if mode == _LEAKY_RELU:
        return scale.apply(np.where(unscaled < 0, _operand(machine, "ifm2_scale", unscaled), a))
    if mode in _UNARY:
        return scale.apply(_UNARY[mode](a))

    b = _operand(machine, "ifm2_scale", _read(machine, "ifm2"))
    bits = FeatureMap(machine, "ifm").bits
    if mode == _MULTIPLY and bits == 32:
        # A 64-bit product is only shifted, whatever multiplier the register holds.
        scale = replace(scale, multiplier=1)
    if mode == _SHIFT_RIGHT:
        return integers.shift_right(a, b, scale.rounding)
    if mode == _LOGICAL_SHIFT_RIGHT:
        return (a & ((1 << bits) - 1)) >> integers.checked_counts(b, 31)
    return scale.apply(decode(_BINARY, mode, "elementwise mode")(a, b))


def _read(machine: Machine, role: MapRole) -> Values:
    source = FeatureMap(machine, role)
    if source.bits > 32:
        raise not_modelled("an elementwise operation on a 64-bit input")
    return source.read_broadcast(machine.output_shape, machine.registers[role + "_broadcast"])


def _operand(machine: Machine, register: str, values: Values) -> Values:
    scaled = scale_register(machine, register).apply(values)
    if scaled is not values and magnitude(scaled) > 1 << 31:
        raise not_modelled("an elementwise operand that is scaled past 32 bits")
    return scaled


def _divide(a: Values, b: Values) -> Values:
    if not b.all():
        raise not_modelled("division by zero")
    quotient: Values = np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b)
    return quotient


def _comparison(compare: np.ufunc) -> Callable[[Values, Values], Values]:
    """True is all ones."""
    return lambda a, b: -compare(a, b).astype(np.int64)


_UNARY: dict[int, Callable[[Values], Values]] = {
    6: np.abs,
    7: integers.count_leading_zeros,
    36: np.invert,
}
_BINARY: dict[int, Callable[[Values, Values], Values]] = {
    _MULTIPLY: np.multiply,
    1: np.add,
    2: np.subtract,
    3: np.minimum,
    4: np.maximum,
    9: integers.shift_left,
    11: _divide,
    16: _comparison(np.equal),
    17: _comparison(np.not_equal),
    18: _comparison(np.greater_equal),
    19: _comparison(np.greater),
    33: np.bitwise_and,
    34: np.bitwise_or,
    35: np.bitwise_xor,
    42: lambda a, b: a & ~b,
}
