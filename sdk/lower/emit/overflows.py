"""Keeps Arm's 16-bit tables and rescales within what TOSA defines, for every input."""

import numpy as np

from armsdk.tosa import (
    Builder,
    DType,
    Graph,
    Operator,
    Value,
    constant,
    read_graph,
    rewrite,
    write_graph,
)

_KNOT_OF_ZERO = 256
# Operators whose result is not negative if no operand is, with the number of their operands.
_SIGN_KEEPING = {
    **dict.fromkeys(("MAX_POOL2D", "REDUCE_MAX", "REDUCE_SUM", "RESCALE"), 1),
    **dict.fromkeys(("RESHAPE", "SLICE", "TILE", "TRANSPOSE"), 1),
    **dict.fromkeys(("ADD", "MUL"), 2),
}
# A rescale is defined up to 2**(shift - 1). From this shift on, that holds any likely sum.
_SAFE_SHIFT = 24


def prevent_overflows(tosa: bytes) -> bytes:
    graph = read_graph(tosa)
    safe = rewrite(rewrite(graph, _halve_steep_table), _clamp_before_huge_gain)
    return tosa if safe is graph else write_graph(safe)


def _halve_steep_table(graph: Graph, rescale: Operator, builder: Builder) -> Value | None:
    """Neighbouring knots must differ by a 16-bit number, which those beside log(0) may not."""
    table = graph.producers.get(rescale.inputs[0]) if rescale.kind == "RESCALE" else None
    if not table or table.kind != "TABLE" or table.inputs[0].dtype is not DType.INT16:
        return None
    codes, knots = table.inputs[0], np.array(table.inputs[1].integers)
    slopes = np.abs(np.diff(knots)) > DType.INT16.maximum
    if not slopes.any() or (not slopes[_KNOT_OF_ZERO:].any() and codes in _not_negative(graph)):
        return None
    halves = builder.add("TABLE", [codes, constant(knots >> 1, DType.INT16)], DType.INT32)
    _, multiplier, shift, *zero_points = rescale.inputs
    doubling = constant(np.array(shift.integers) - 1, DType.INT8)
    operands = [halves, multiplier, doubling, *zero_points]
    return builder.add("RESCALE", operands, rescale.output.dtype, **rescale.attributes)


def _not_negative(graph: Graph) -> set[Value]:
    """Such as the sum in a softmax, which never reaches the jump of its reciprocal."""
    found = {x for x in graph.constants if x.data is not None and (x.data >= 0).all()}
    for operator in graph.operators:
        operands = operator.inputs[: _SIGN_KEEPING.get(operator.kind, 0)]
        if operator.kind == "TABLE":
            operands = operator.inputs[1:]
        elif operator.kind == "RESCALE" and any(any(x.integers) for x in operator.inputs[3:]):
            continue
        is_square = operator.kind == "MUL" and operands[0] is operands[1]
        is_rectified = operator.kind == "CLAMP" and operator.attributes["min_val"] >= 0
        if is_square or is_rectified or (operands and found.issuperset(operands)):
            found.add(operator.output)
    return found


def _clamp_before_huge_gain(graph: Graph, rescale: Operator, builder: Builder) -> Value | None:
    """Where terms cancel, the result's steps are tiny beside the rounding of the terms.

    The result saturates long before the clamp, so no code changes.
    """
    if rescale.kind != "RESCALE" or not rescale.attributes["scale32"]:
        return None
    value, _, shifts, *_ = rescale.inputs
    if value.dtype is not DType.INT32 or rescale.output.dtype is DType.INT32:
        return None
    if shifts.count > 1 or shifts.integers[0] >= _SAFE_SHIFT:
        return None
    limit = (1 << shifts.integers[0] - 1) - 1
    value = builder.binary("MINIMUM", builder.binary("MAXIMUM", value, -limit), limit)
    return builder.copy(rescale, value)
