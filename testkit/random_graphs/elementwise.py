"""Families of elementwise graphs."""

import numpy as np

from armsdk.tosa import Rounding, Value, constant
from testkit.random_graphs.builder import BOOL, INT8, INT16, INT32, RandomBuilder

_SAFE_TO_ADD = (-1 << 29, 1 << 29)


def binary(b: RandomBuilder) -> Value:
    kind = b.pick("ADD", "SUB", "MAXIMUM", "MINIMUM")
    if b.one_in(4):
        x = b.bounded_input(INT32, b.image_shape(), _SAFE_TO_ADD)
        scalar = b.scalar(b.integer(*b.pick(_SAFE_TO_ADD, (-999, 999))), like=x)
        return b.binary(kind, *b.pick((x, scalar), (scalar, x)))
    return b.binary(kind, *b.operands(INT32, _SAFE_TO_ADD, _SAFE_TO_ADD))


def quantized_add(b: RandomBuilder) -> Value:
    """Two operands brought to one scale, as TFLite, ExecuTorch or a plain ratio does it."""
    dtype = b.pick(INT8, INT16)
    lift = b.pick(19 if dtype is INT8 else 14, 12, b.integer(0, 10))
    gains = [1, b.pick(1, 0.5, 0.75, b.rng.uniform(0.05, 1), b.rng.uniform(0.05, 1))]
    b.rng.shuffle(gains)
    rounding = b.pick(Rounding.SINGLE, Rounding.DOUBLE)

    def scale(value: Value, is_operand: bool, gain: float) -> Value:
        fraction, exponent = np.frexp(gain)
        zero_points = (b.zero_point(dtype), 0) if is_operand else (0, b.zero_point(dtype))
        result_type = INT32 if is_operand else dtype
        return b.rescale(
            value, result_type, fraction * 2**31, 31 - exponent, *zero_points, rounding
        )

    left, right = b.operands(dtype)
    left, right = scale(left, True, gains[0] * 2**lift), scale(right, True, gains[1] * 2**lift)
    total = b.binary(b.pick("ADD", "SUB"), left, right)
    return scale(total, False, b.rng.uniform(0.4, 0.7) / 2**lift)


def multiply(b: RandomBuilder) -> Value:
    dtype = b.pick(INT8, INT16, INT32, INT32)
    if dtype is not INT32:
        product = b.multiply(*b.operands(dtype))
        return b.scale(product, dtype, 2.0 ** (1 - dtype.bits)) if b.one_in(2) else product
    shift = b.pick(0, b.integer(1, 31), b.integer(1, 40))
    limit = 1 << min(30, (30 + shift) // 2)
    span = None if shift == 0 and b.one_in(2) else (-limit, limit)  # Without a shift it may wrap.
    return b.multiply(*b.operands(INT32, span, span), shift)


def divide(b: RandomBuilder) -> Value:
    return b.binary("INTDIV", *b.operands(INT32, _SAFE_TO_ADD, b.pick((1, 999), (-999, -1))))


def compare(b: RandomBuilder) -> Value:
    left, right = b.operands(INT32, (-5, 5), (-5, 5))
    shape = np.broadcast_shapes(left.shape, right.shape)
    truth = b.add(b.pick("EQUAL", "GREATER", "GREATER_EQUAL"), [left, right], BOOL, shape)
    if b.one_in(3):
        truth = b.add("LOGICAL_NOT", [truth])
    if b.one_in(3):
        kind = b.pick("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR")
        truth = b.binary(kind, truth, b.input(BOOL, shape))
    if b.one_in(2):
        return truth
    dtype = b.pick(INT8, INT16, INT32)
    return b.add("SELECT", [truth, b.input(dtype, shape), b.input(dtype, shape)], dtype)


def bitwise(b: RandomBuilder) -> Value:
    kind = b.pick("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR")
    result = b.binary(kind, *b.operands(b.pick(INT8, INT16, INT32)))
    return b.add("BITWISE_NOT", [result]) if b.one_in(3) else result


def shift(b: RandomBuilder) -> Value:
    dtype = b.pick(INT8, INT16, INT32) if b.is_u85 else INT32
    kinds = ["ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT"]
    kind = b.pick(*kinds, "LOGICAL_RIGHT_SHIFT" if b.is_u85 else kinds[0])
    if kind == "LOGICAL_LEFT_SHIFT" and dtype is INT32 and b.one_in(2):
        return b.binary(kind, *b.operands(dtype, (-1 << 15, 1 << 15), (0, 15)))
    attributes = {"round": b.one_in(2)} if kind == "ARITHMETIC_RIGHT_SHIFT" else {}
    return b.binary(kind, *b.operands(dtype, None, (0, dtype.bits - 1)), **attributes)


def unary(b: RandomBuilder) -> Value:
    kind, shape = b.pick("ABS", "CLZ", "NEGATE", "CLAMP"), b.image_shape()
    if kind == "CLAMP":
        x = b.bounded_input(b.pick(INT8, INT16), shape, (-128, 127))
        return b.add(kind, [x], min_val=b.integer(-99, 0), max_val=b.integer(1, 99))
    if kind == "NEGATE":
        dtype = b.pick(INT8, INT16, INT32)
        zero_points = [b.zero_point_operand(dtype), b.zero_point_operand(dtype)]
        return b.add(kind, [b.input(dtype, shape), *zero_points])
    return b.add(kind, [b.bounded_input(INT32, shape, b.pick(None, (-3, 300)))])


def cast(b: RandomBuilder) -> Value:
    types = [INT8, INT16, INT32, *([BOOL] if b.is_u85 else [])]
    source = b.pick(*types)
    types.remove(source)
    span = None if source is BOOL else b.pick(None, (-3, 100))
    return b.add("CAST", [b.bounded_input(source, b.image_shape(), span)], b.pick(*types))


def rescale(b: RandomBuilder) -> Value:
    source, target = b.pick(INT8, INT16, INT32), b.pick(INT8, INT16, INT32)
    x = b.bounded_input(source, b.image_shape(), (-1 << 17, 1 << 17) if source is INT32 else None)
    gain = 2.0 ** (min(target.bits, 18) - min(source.bits, 18) - b.integer(0, 3))
    return b.scale(x, target, gain, per_channel=b.one_in(2))


def unsigned(b: RandomBuilder) -> Value:
    operands = [
        b.input(INT8, b.image_shape()),
        constant([b.integer(1 << 29, 1 << 30)], INT32),
        constant([30], INT8),
        constant([b.integer(0, 127)], INT8),
        constant([b.integer(0, 127)], INT8),
    ]
    to_unsigned = b.one_in(2)
    return b.add(
        "RESCALE",
        operands,
        scale32=True,
        rounding_mode=Rounding.SINGLE,
        per_channel=False,
        input_unsigned=not to_unsigned,
        output_unsigned=to_unsigned,
    )


def table(b: RandomBuilder) -> Value:
    x = b.input(b.pick(INT8, INT16), b.image_shape())
    if x.dtype is INT16:
        fine = b.table(x)
        if b.one_in(3):
            return fine
        return b.rescale(fine, INT16, shift=37) if b.one_in(2) else b.scale(fine, INT16, 2.0**-7)
    # Up to ten tables, which is more than the table memory holds.
    return b.concat([b.table(x) for _ in range(b.integer(1, 10))], axis=b.integer(1, 3))


def chain(b: RandomBuilder) -> Value:
    """Several operators in a row, which the U85 joins without going through memory."""
    dtype, shape = b.pick(INT8, INT8, INT16), b.image_shape()
    x = b.input(dtype, shape)
    for _ in range(b.integer(2, 4)):
        kind = b.pick("ADD", "SUB", "MUL", "MAXIMUM")
        other = b.input(dtype, [b.pick(size, size, size, 1) for size in shape])
        if kind == "MUL":
            x = b.scale(b.multiply(x, other), dtype, 2.0 ** (1 - dtype.bits))
        else:
            gain = 2.0 ** (24 - dtype.bits)
            wide = b.binary(kind, b.scale(x, INT32, gain), b.scale(other, INT32, gain))
            x = b.scale(wide, dtype, 0.6 / gain)
        if dtype is INT8 and b.one_in(3):
            x = b.table(x)
    return x


FAMILIES = {
    family.__name__: family
    for family in (
        binary,
        quantized_add,
        multiply,
        divide,
        compare,
        bitwise,
        shift,
        unary,
        cast,
        rescale,
        unsigned,
        table,
        chain,
    )
}
