"""Turns arithmetic on one 8-bit tensor into a table, which the NPU applies at no cost."""

from dataclasses import replace

import numpy as np

from armsdk.lower.compile.speed_rewrites.pointwise import pointwise_operands
from armsdk.program.plan import Array
from armsdk.reference.tosa import UndefinedResultError, run_tosa
from armsdk.tosa import (
    Builder,
    DType,
    Graph,
    Operator,
    Value,
    constant,
    cut,
    rewrite,
    write_graph,
)

_CODES = np.arange(-128, 128, dtype=np.int8)


def tabulate_chains(graph: Graph) -> Graph:
    """Replace chains such as x * sigmoid(x), hard swish or a product with a scalar."""
    arguments = _arguments(graph)

    def ends_chain(value: Value) -> bool:
        """Whether anything needs the value but later 8-bit links, which get their own tables."""
        later = [reader.output for reader in graph.consumers.get(value, [])]
        return value in graph.outputs or any(
            link not in arguments or (link.dtype is not DType.INT8 and ends_chain(link))
            for link in later
        )

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        result = operator.output
        argument = arguments.get(result)
        if argument is None or result.dtype is not DType.INT8:
            return None
        if not ends_chain(result):
            return None
        chain = cut(block, [result], [argument])
        if len(chain.operators) == 1:
            return None
        try:
            return builder.add("TABLE", [argument, constant(_entries(chain), DType.INT8)])
        except UndefinedResultError:
            return None

    return rewrite(graph, rule)


def _arguments(graph: Graph) -> dict[Value, Value]:
    """For each value that is a pointwise function of one int8 tensor and scalars, that tensor."""
    scalars = {value for value in graph.constants if value.count == 1}
    arguments: dict[Value, Value] = {}
    for operator in graph.operators:
        operands = pointwise_operands(operator)
        if operator.kind == "RESHAPE" and operator.inputs[0] in scalars:
            operands = operator.inputs[:1]
        sources = {arguments.get(value, value) for value in operands if value not in scalars}
        if operands and not sources:
            scalars.add(operator.output)
        elif len(sources) == 1:
            (source,) = sources
            if source.dtype is DType.INT8 and source.data is None:
                arguments[operator.output] = source
    return arguments


def _entries(chain: Graph) -> Array:
    """Run a chain on every code."""
    builder = Builder()
    flat = {chain.inputs[0]: builder.input(DType.INT8, _CODES.shape)}
    for operator in chain.operators:
        count = len(pointwise_operands(operator)) or 1
        tensors = [
            flat.get(value) or builder.reshape(value, (1,)) for value in operator.inputs[:count]
        ]
        if operator.kind == "RESHAPE":
            flat[operator.output] = tensors[0]
            continue
        result = Value(operator.output.dtype, max(value.shape for value in tensors))
        inputs = (*tensors, *operator.inputs[count:])
        builder.operators.append(replace(operator, inputs=inputs, outputs=(result,)))
        flat[operator.output] = result
    return run_tosa(write_graph(builder.finish(flat[chain.outputs[0]])), [_CODES])[0]
