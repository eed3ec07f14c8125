"""Operators that work element by element, as C formulas in their operands a, b and c."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armsdk.generate.kernels.c_text import Number, literal
from armsdk.generate.kernels.formulas import (
    BOOL,
    Operand,
    is_real,
    map_elements,
    promote,
)
from armsdk.generate.kernels.function import Function, UnsupportedCallError, View
from armsdk.generate.kernels.registry import binds


@dataclass(frozen=True)
class Formula:
    """An operator that computes in the type of its output."""

    real: str | None = None
    integer: str | None = None
    divides: bool = False  # By b, which is an error if it is an integer and zero.

    def __call__(self, function: Function, *operands: Operand) -> None:
        dtype = function.out.dtype
        expression = self.real if is_real(dtype) else self.integer
        if expression is None:
            raise UnsupportedCallError(f"{dtype} results")
        fails_if = "b == 0" if self.divides and not is_real(dtype) else None
        map_elements(function, function.out, expression, operands, dtype, fails_if)


@dataclass(frozen=True)
class Predicate:
    """An operator that gives bool, and computes in the common type of its operands."""

    expression: str

    def __call__(self, function: Function, *operands: Operand) -> None:
        if function.out.dtype != BOOL:
            raise UnsupportedCallError(f"{function.out.dtype} results")
        map_elements(function, function.out, self.expression, operands, promote(*operands))


_LIBM = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan"),
    *("tanh", "erf", "erfc", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "sqrt"),
)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

_MAXIMUM = Formula("armsdk_maximum(a, b)", "a > b ? a : b")
_MINIMUM = Formula("armsdk_minimum(a, b)", "a < b ? a : b")
_CLAMP = Formula("armsdk_minimum(armsdk_maximum(a, b), c)", "a > c || b > c ? c : a < b ? b : a")
_DIVISIONS = {
    None: Formula("a / b"),
    "trunc": Formula("trunc(a / b)", "armsdk_truncated_quotient(a, b)", divides=True),
    "floor": Formula(
        "armsdk_real_floored_quotient(a, b)", "armsdk_floored_quotient(a, b)", divides=True
    ),
}
_GELUS = {
    "none": Formula("0.5 * a * (1 + erf(a * sqrt(0.5)))"),
    "tanh": Formula("0.5 * a * (1 + tanh(0.7978845608028654 * (a + 0.044715 * a * a * a)))"),
}

# Each key lists the operators that take exactly the formula's operands.
_TABLE: dict[str, Formula | Predicate] = {
    **{f"{name}.out": Formula(f"{name}(a)") for name in _LIBM},
    **{f"{name}.out": Formula(f"{name}(a)", "a") for name in ("ceil", "floor", "trunc")},
    "round.out": Formula("nearbyint(a)", "a"),
    "abs.out": Formula("fabs(a)", "a < 0 ? armsdk_negate(a) : a"),
    "neg.out": Formula("-a", "armsdk_negate(a)"),
    "sign.out": Formula("(a > 0) - (a < 0)", "(a > 0) - (a < 0)"),
    "erfinv.out": Formula("armsdk_erfinv(a)"),
    "reciprocal.out": Formula("1 / a"),
    "rsqrt.out": Formula("1 / sqrt(a)"),
    "relu.out": Formula("a < 0 ? 0 : a", "a < 0 ? 0 : a"),
    "sigmoid.out": Formula("1 / (1 + exp(-a))"),
    "silu.out": Formula("a / (1 + exp(-a))"),
    "hardsigmoid.out": Formula("armsdk_minimum(armsdk_maximum(a + 3, 0), 6) / 6"),
    "hardswish.out": Formula("a * armsdk_minimum(armsdk_maximum(a + 3, 0), 6) / 6"),
    "hardtanh.out": _CLAMP,
    "leaky_relu.out": Formula("a > 0 ? a : a * b"),
    "elu.out": Formula("a > 0 ? a * c : expm1(a * d) * (b * c)"),
    "softplus.out": Formula("a * b > c ? a : log1p(exp(a * b)) / b"),
    "add.out add.Scalar_out": Formula("a + c * b", "armsdk_add(a, armsdk_multiply(c, b))"),
    "sub.out sub.Scalar_out": Formula(
        "a - c * b", "armsdk_add(a, armsdk_multiply(armsdk_negate(c), b))"
    ),
    "rsub.Scalar_out rsub.Tensor_out": Formula(
        "b - c * a", "armsdk_add(b, armsdk_multiply(armsdk_negate(c), a))"
    ),
    "mul.out mul.Scalar_out": Formula("a * b", "armsdk_multiply(a, b)"),
    "div.out div.Scalar_out": _DIVISIONS[None],
    "floor_divide.out floor_divide.Scalar_out": _DIVISIONS["floor"],
    "remainder.Tensor_out remainder.Scalar_out": Formula(
        "armsdk_real_floored_remainder(a, b)", "armsdk_floored_remainder(a, b)", divides=True
    ),
    "fmod.Tensor_out fmod.Scalar_out": Formula(
        "fmod(a, b)", "armsdk_truncated_remainder(a, b)", divides=True
    ),
    "pow.Tensor_Tensor_out pow.Scalar_out": Formula("pow(a, b)", "armsdk_power(a, b)"),
    **{f"{name}.out": Formula(f"{name}(a, b)") for name in ("atan2", "copysign", "hypot")},
    "fmax.out": Formula("fmax(a, b)", "a > b ? a : b"),
    "fmin.out": Formula("fmin(a, b)", "a < b ? a : b"),
    "maximum.out": _MAXIMUM,
    "minimum.out": _MINIMUM,
    "bitwise_and.Tensor_out bitwise_and.Scalar_out": Formula(integer="a & b"),
    "bitwise_or.Tensor_out bitwise_or.Scalar_out": Formula(integer="a | b"),
    "bitwise_xor.Tensor_out bitwise_xor.Scalar_out": Formula(integer="a ^ b"),
    (
        "bitwise_left_shift.Tensor_out bitwise_left_shift.Tensor_Scalar_out "
        "__lshift__.Tensor_out __lshift__.Scalar_out"
    ): Formula(integer="armsdk_shift_left(a, b)"),
    (
        "bitwise_right_shift.Tensor_out bitwise_right_shift.Tensor_Scalar_out "
        "__rshift__.Tensor_out __rshift__.Scalar_out"
    ): Formula(integer="armsdk_shift_right(a, b)"),
    **{
        f"{name}.Tensor_out {name}.Scalar_out": Predicate(f"a {sign} b")
        for name, sign in _COMPARISONS.items()
    },
    "logical_and.out": Predicate("a != 0 && b != 0"),
    "logical_or.out": Predicate("a != 0 || b != 0"),
    "logical_xor.out": Predicate("(a != 0) != (b != 0)"),
    "logical_not.out": Predicate("a == 0"),
    "isnan.out": Predicate("isnan((double)a) != 0"),
    "isinf.out": Predicate("isinf((double)a) != 0"),
}
for _names, _binder in _TABLE.items():
    binds(*_names.split())(_binder)


@binds("bitwise_not.out")
def bitwise_not(function: Function, x: View) -> None:
    Formula(integer="!a" if x.dtype == BOOL else "~a")(function, x)


@binds("div.out_mode", "div.Scalar_mode_out")
def divide(function: Function, x: View, y: Operand, rounding: str | None) -> None:
    _DIVISIONS[rounding](function, x, y)


@binds("pow.Tensor_Scalar_out")
def power(function: Function, x: View, exponent: Number) -> None:
    # As in PyTorch. They differ from pow at -inf and -0, and keep it out of the image.
    special = {0.5: "sqrt(a)", -0.5: "1 / sqrt(a)", 2: "a * a", 3: "a * a * a", -1: "1 / a"}
    Formula(special.get(exponent, "pow(a, b)"), "armsdk_power(a, b)")(function, x, exponent)


@binds("gelu.out")
def gelu(function: Function, x: View, approximation: str) -> None:
    _GELUS[approximation](function, x)


@binds("glu.out")
def glu(function: Function, x: View, axis: int) -> None:
    Formula("a * (1 / (1 + exp(-b)))")(function, *np.split(x, 2, axis))


@binds("logit.out")
def logit(function: Function, x: View, epsilon: float | None) -> None:
    p = "a"
    if epsilon is not None and epsilon >= 0:
        low, high = literal(epsilon), literal(1 - epsilon)
        p = f"(a < {low} ? {low} : a > {high} ? {high} : a)"
    Formula(f"log({p} / (1 - {p}))")(function, x)


@binds("clamp.out", "clamp.Tensor_out")
def clamp(function: Function, x: View, low: Operand | None, high: Operand | None) -> None:
    bounds = [bound for bound in (low, high) if bound is not None]
    formula = _MINIMUM if low is None else _MAXIMUM if high is None else _CLAMP
    formula(function, x, *bounds)


@binds("where.self_out")
def where(function: Function, condition: View, x: Operand, y: Operand) -> None:
    dtype = function.out.dtype
    map_elements(function, function.out, "a ? b : c", [condition, x, y], [BOOL, dtype, dtype])


@binds("masked_fill.Scalar_out", "masked_fill.Tensor_out")
def masked_fill(function: Function, x: View, mask: View, value: Operand) -> None:
    where(function, mask, value, x)


@binds("tril.out")
def lower_triangle(function: Function, x: View, diagonal: int) -> None:
    where(function, _diagonals(function, x, lambda offset: offset <= diagonal), x, 0)


@binds("triu.out")
def upper_triangle(function: Function, x: View, diagonal: int) -> None:
    where(function, _diagonals(function, x, lambda offset: offset >= diagonal), x, 0)


def _diagonals(function: Function, x: View, keep: Callable[[View], View]) -> View:
    """A mask for the last two axes, stored as one flag for each diagonal."""
    rows, columns = x.shape[-2:]
    flags = function.table(keep(np.arange(1 - rows, columns)))
    return sliding_window_view(flags, columns)[::-1]


@binds("arange.out")
def arange_from_zero(function: Function, end: Number) -> None:
    arange(function, 0, end, 1)


@binds("arange.start_out")
def arange(function: Function, start: Number, _end: Number, step: Number) -> None:
    out = function.out.reshape(function.out.size)
    if is_real(out.dtype):
        expression = f"{literal(float(start))} + {literal(float(step))} * position"
    else:
        first, stride = (literal(np.int64(number)) for number in (start, step))
        expression = f"armsdk_add({first}, armsdk_multiply({stride}, position))"
    map_elements(function, out, expression, [], out.dtype)
