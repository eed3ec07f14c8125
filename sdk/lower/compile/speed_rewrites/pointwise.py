"""Which operators compute each element from the elements at the same place in their inputs."""

from collections.abc import Callable, Iterator, Sequence

from armsdk.tosa import Graph, Operator, Value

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


def narrows_sums(graph: Graph, operator: Operator) -> bool:
    """Whether it is the rescale of an accumulator, which must stay with what fills that."""
    producer = graph.producers.get(operator.inputs[0]) if operator.kind == "RESCALE" else None
    if producer is None:
        return False
    return "acc_type" in producer.attributes or producer.kind in ("MATMUL", "RESIZE")


def regions(
    graph: Graph, operands: Callable[[Operator], Sequence[Value]]
) -> Iterator[set[Operator]]:
    """The connected sets of the operators for which `operands` gives any tensors."""
    free = {operator for operator in graph.operators if operands(operator)}
    for start in graph.operators:
        region, pending = set(), [start]
        while pending:
            operator = pending.pop()
            if operator in free:
                free.remove(operator)
                region.add(operator)
                for value in (*operands(operator), operator.output):
                    if value.data is None:
                        pending += graph.consumers.get(value, [])
                        pending += [graph.producers[value]] if value in graph.producers else []
        if region:
            yield region
