"""Lets the CPU check the indices of a GATHER before the NPU reads through them."""

from armsdk.program.guards import Guard, Limit, Term
from armsdk.tflite.graph import Operator, Subgraph


def with_computed_indices(graph: Subgraph) -> set[Operator]:
    """Each must start a stream, so that its indices are among that stream's inputs."""
    computed = {tensor for operator in graph.operators for tensor in operator.outputs}
    return {op for op in graph.operators if op.kind == "GATHER" and op.inputs[1] in computed}


def guard_of(part: Subgraph) -> Guard | None:
    gathers = [operator for operator in part.operators if operator.kind == "GATHER"]
    terms: list[Term] = []
    limits = []
    for operator in gathers:
        table, indices = operator.operands
        if indices in part.inputs and indices.size:
            size, last = indices.dtype.itemsize, table.shape[operator.option("axis")] - 1
            limits.append(Limit(len(terms), 0, last, f"An index of {operator.label}"))
            terms.append(
                Term("input", indices.size // size, (), (part.inputs.index(indices), size))
            )
    sources = tuple(term.numbers[0] for term in terms)
    return Guard(tuple(terms), tuple(limits), sources) if gathers else None
