"""Cheaper forms of the int32 arithmetic in norms and softmax, for Ethos-U55 and U65."""

from armsdk.lower.compile.speed_rewrites.pointwise import pointwise_operands
from armsdk.tosa import Builder, DType, Graph, Operator, Rounding, Value, constant, rewrite

_FEWEST_ELEMENTS = 512
_LEAST_SHIFT = 2  # Of a RESCALE, in TOSA.


def widen_by_product(graph: Graph) -> Graph:
    """Vela casts to int32 by adding 0. An Ethos-U55 multiplies narrow operands faster than that."""
    return rewrite(graph, _widen)


def _widen(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind != "CAST" or operator.output.dtype is not DType.INT32:
        return None
    (value,) = operator.inputs
    if value.dtype not in (DType.INT8, DType.INT16) or value.count < _FEWEST_ELEMENTS:
        return None
    return builder.multiply(value, builder.scalar(1, like=value))


def share_scales(graph: Graph) -> Graph:
    """Move a power of two from both operands of a sum, as in x - max(x), to its result.

    An Ethos-U55 cannot scale both by so much, and would take four passes where one is enough.
    """
    return rewrite(graph, _share_scale)


def _share_scale(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    total = graph.producers.get(operator.inputs[0]) if operator.kind == "RESCALE" else None
    if not total or total.kind not in ("ADD", "SUB") or not graph.only_consumer(total.output):
        return None
    widenings = [graph.producers[value] for value in total.inputs if value in graph.producers]
    exponents = [_exponent(widening) for widening in widenings]
    if len(exponents) < 2 or not 0 < exponents[0] == exponents[1]:
        return None
    _, multiplier, shift, zero, output_zero = operator.inputs
    shifts = [number - exponents[0] for number in shift.integers]
    if min(shifts) < _LEAST_SHIFT or operator.attributes["rounding_mode"] != Rounding.SINGLE:
        return None
    left, right = (
        builder.rescale(w.inputs[0], DType.INT32, input_zero_point=w.inputs[3].integers[0])
        for w in widenings
    )
    result = builder.binary(total.kind, left, right)
    operands = [result, multiplier, constant(shifts, DType.INT8), zero, output_zero]
    return builder.add("RESCALE", operands, operator.output.dtype, **operator.attributes)


def _exponent(operator: Operator) -> int:
    """The power of two by which an operator widens signed 8 or 16 bits, or else 0."""
    if operator.kind != "RESCALE" or not pointwise_operands(operator):
        return 0
    value, multiplier, shift, *_ = operator.inputs
    if value.dtype.bits > 16 or operator.attributes["input_unsigned"]:
        return 0
    (number,) = multiplier.integers
    return number.bit_length() - 1 - shift.integers[0] if number.bit_count() == 1 else 0
