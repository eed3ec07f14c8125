"""Operators that the NPU rounds or saturates in its own way, built from ones that it does not."""

from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant

_INT32_MIN = DType.INT32.minimum


def subtract_before_shift(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Ethos-U55 and U65 round every right shift."""
    if operator.kind != "ARITHMETIC_RIGHT_SHIFT" or operator.attributes.get("round"):
        return None
    value, shift = (_widen(builder, operand) for operand in operator.inputs)
    return _narrow(builder, _floor_shift(builder, value, shift), operator.output.dtype)


def wrap_before_cast(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Ethos-U55 and U65 saturate where a narrowing CAST drops the high bits."""
    if operator.kind != "CAST":
        return None
    source, dtype = operator.inputs[0], operator.output.dtype
    if dtype is DType.BOOL or source.dtype.bits <= dtype.bits:
        return None
    _, low = _split(builder, _widen(builder, source), dtype.bits)
    return _narrow(builder, low, dtype)


def split_wide_product(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """With a shift above 31, Vela rounds a product twice where TOSA rounds it once."""
    if operator.kind != "MUL" or operator.inputs[2].data is None:
        return None
    (shift,) = operator.inputs[2].integers
    if shift <= 31:
        return None
    # The bottom part is too small to move the rounding.
    top, middle, _ = _long_multiply(builder, *operator.inputs[:2])
    if shift == 32:
        return builder.binary("ADD", top, _round_shift(builder, middle, 16))
    whole = builder.binary("ADD", top, _floor_shift(builder, middle, 16))
    return _round_shift(builder, whole, shift - 32)


def wrap_on_overflow(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Ethos-U55 and U65 saturate where an int32 product or left shift drops the high bits."""
    if operator.kind not in ("MUL", "LOGICAL_LEFT_SHIFT"):
        return None
    left, right, *shift = operator.inputs
    if left.dtype is not DType.INT32 or any(v.data is None or v.data.any() for v in shift):
        return None
    if operator.kind == "LOGICAL_LEFT_SHIFT":
        right = _power_of_two(builder, right)
    _, middle, bottom = _long_multiply(builder, left, right)
    _, upper = _split(builder, middle, 16)
    return builder.binary("ADD", _times(builder, upper, 1 << 16), bottom)


def _power_of_two(builder: Builder, exponent: Value) -> Value:
    """2**exponent as int32 holds it, which for 31 is -2 * 2**30."""
    if exponent.data is not None:
        return constant(1 << exponent.data.astype("int64"), DType.INT32)
    capped = builder.binary("MINIMUM", exponent, 30)
    power = builder.binary("LOGICAL_LEFT_SHIFT", builder.scalar(1, like=exponent), capped)
    excess = builder.binary("SUB", exponent, capped)
    return builder.multiply(power, builder.binary("ADD", _times(builder, excess, -3), 1))


def _long_multiply(builder: Builder, left: Value, right: Value) -> tuple[Value, Value, Value]:
    """Give the product as top * 2**32 + middle * 2**16 + bottom, with 0 <= bottom < 2**16."""
    left_high, left_low = _split(builder, left, 16)
    right_high, right_low = _split(builder, right, 16)
    lows = builder.multiply(left_low, right_low)
    carry = _floor_shift(builder, lows, 16)
    middle = builder.binary("ADD", carry, builder.multiply(left_high, right_low))
    middle = builder.binary("ADD", middle, builder.multiply(left_low, right_high))
    bottom = builder.binary("SUB", lows, _times(builder, carry, 1 << 16))
    return builder.multiply(left_high, right_high), middle, bottom


def _times(builder: Builder, value: Value, factor: int) -> Value:
    return builder.multiply(value, builder.scalar(factor, like=value))


def _widen(builder: Builder, value: Value) -> Value:
    if value.data is not None:
        return constant(value.data, DType.INT32)
    return value if value.dtype is DType.INT32 else builder.rescale(value, DType.INT32)


def _narrow(builder: Builder, value: Value, dtype: DType) -> Value:
    """Store a value that is known to fit."""
    return value if dtype is DType.INT32 else builder.rescale(value, dtype)


def _round_shift(builder: Builder, value: Value, shift: Value | int) -> Value:
    return builder.binary("ARITHMETIC_RIGHT_SHIFT", value, shift, round=True)


def _floor_shift(builder: Builder, value: Value, shift: Value | int) -> Value:
    """Take off the half that rounding will add."""
    if isinstance(shift, int):
        shift = builder.scalar(shift, like=value)
    if shift.data is not None:
        halves = (1 << shift.data.astype("int64")) >> 1
        half, lowest = constant(halves, DType.INT32), constant(halves + _INT32_MIN, DType.INT32)
    else:
        is_shifted = builder.binary("MINIMUM", shift, 1)
        exponent = builder.binary("SUB", shift, is_shifted)
        half = builder.binary("LOGICAL_LEFT_SHIFT", is_shifted, exponent)
        lowest = builder.binary("ADD", half, _INT32_MIN)
    # All values below `lowest` have its floor, and would overflow in the subtraction.
    raised = builder.binary("MAXIMUM", value, lowest)
    return _round_shift(builder, builder.binary("SUB", raised, half), shift)


def _split(builder: Builder, value: Value, bits: int) -> tuple[Value, Value]:
    """Give high and low such that value = high * 2**bits + low, with low a signed `bits` wide."""
    high = _round_shift(builder, value, bits)
    # In two halves, because high * 2**bits can be one past the largest int32.
    half = _times(builder, high, 1 << bits - 1)
    return high, builder.binary("SUB", builder.binary("SUB", value, half), half)
