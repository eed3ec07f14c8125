"""Which operators compute each element from the elements at the same place in their inputs."""

from armsdk.tosa import Operator, Value

# By kind, how many of the inputs are tensors. The rest are tables, scales and zero points.
_TENSOR_INPUTS = {
    **dict.fromkeys(("ABS", "BITWISE_NOT", "CAST", "CLAMP", "CLZ", "IDENTITY"), 1),
    **dict.fromkeys(("LOGICAL_NOT", "NEGATE", "RESCALE", "TABLE"), 1),
    **dict.fromkeys(("ADD", "SUB", "MUL", "INTDIV", "MAXIMUM", "MINIMUM"), 2),
    **dict.fromkeys(("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"), 2),
    **dict.fromkeys(("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"), 2),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR"), 2),
    **dict.fromkeys(("EQUAL", "GREATER", "GREATER_EQUAL"), 2),
    "SELECT": 3,
}


def pointwise_operands(operator: Operator) -> tuple[Value, ...]:
    """The tensors that a pointwise operator combines. Empty for any other operator."""
    count = 0 if operator.attributes.get("per_channel") else _TENSOR_INPUTS.get(operator.kind, 0)
    is_static = all(value.data is not None for value in operator.inputs[count:])
    return operator.inputs[:count] if is_static else ()
