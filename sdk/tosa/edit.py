"""New graphs from old ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from armsdk.tosa.builder import Builder
from armsdk.tosa.graph import DType, Graph, Operator, Value

# Builds what takes the place of an operator and returns its result, or returns None to keep it.
# It may read any value of the graph that is computed before the operator.
Rule = Callable[[Graph, Operator, Builder], Value | None]

_NO_PORTS = (DType.INT4, DType.INT48, DType.SHAPE)


def cut(graph: Graph, outputs: Sequence[Value], inputs: Sequence[Value] | None = None) -> Graph:
    """The part of a graph that computes `outputs` from `inputs`, by default the graph's own."""
    inputs = graph.inputs if inputs is None else inputs
    given = set(inputs)
    needed = set(outputs) - given
    kept = []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            kept.append(operator)
            needed.update(value for value in operator.inputs if value not in given)
    return replace(graph, inputs=tuple(inputs), outputs=tuple(outputs), operators=tuple(kept[::-1]))


def in_pieces(graph: Graph, length: int) -> list[Graph]:
    """Graphs of about `length` operators that do the same, one after the other."""
    runs: list[list[Operator]] = [[]]
    last_readers = {value: readers[-1] for value, readers in graph.consumers.items()}
    inner: set[Value] = set()  # Wanted later, and of a type that no graph takes.
    for operator in graph.operators:
        if len(runs[-1]) >= length and not inner:
            runs.append([])
        runs[-1].append(operator)
        inner -= {value for value in operator.inputs if last_readers[value] is operator}
        inner |= {x for x in operator.outputs if x.dtype in _NO_PORTS and x in last_readers}
    pieces, wanted = [], set(graph.outputs)
    for run in reversed(runs):
        made = dict.fromkeys(value for operator in run for value in operator.outputs)
        read = dict.fromkeys(x for operator in run for x in operator.inputs if x.data is None)
        inputs = tuple(value for value in read if value not in made)
        outputs = tuple(value for value in made if value in wanted)
        pieces.append(replace(graph, inputs=inputs, outputs=outputs, operators=tuple(run)))
        wanted.update(inputs)
    return [piece for piece in reversed(pieces) if piece.outputs]


def without_unused_inputs(graph: Graph) -> Graph:
    used = {*graph.consumers, *graph.outputs}
    return replace(graph, inputs=tuple(value for value in graph.inputs if value in used))


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Offer each operator to a rule, and drop what is then unused.

    A replaced result keeps its identity where it can, so the old and the new graph can be compared
    value by value. If the rule changes nothing, the very same graph is returned.
    """
    operators: list[Operator] = []
    aliases: dict[Value, Value] = {}
    changed = False
    for operator in graph.operators:
        builder = Builder()
        builder.module = operator.module
        result = rule(graph, operator, builder)
        steps = [operator]
        if result is not None:
            changed = True
            steps = builder.operators
            is_new = bool(steps) and steps[-1].outputs == (result,)
            if not is_new and operator.output in graph.outputs:
                builder.add("IDENTITY", [result])
                is_new = True
            if is_new:
                steps[-1] = replace(steps[-1], outputs=operator.outputs)
            else:
                aliases[operator.output] = aliases.get(result, result)
        for step in steps:
            inputs = tuple(aliases.get(value, value) for value in step.inputs)
            operators.append(step if inputs == step.inputs else replace(step, inputs=inputs))
    branches = tuple(rewrite(branch, rule) for branch in graph.branches)
    if not changed and branches == graph.branches:
        return graph
    return cut(replace(graph, operators=tuple(operators), branches=branches), graph.outputs)
