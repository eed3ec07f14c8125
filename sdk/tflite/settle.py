"""Settles all that is known of a flat graph before the model runs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from armsdk.program.plan import Array, Sample
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import Subgraph, Tensor
from armsdk.tflite.litert import Litert

Trace: TypeAlias = dict[Tensor, Array]  # What each tensor holds in one run.

_OF_SHAPES = ("RANK", "SHAPE", "ZEROS_LIKE")


def traces(graph: Subgraph, recording: Iterable[Sample]) -> Iterator[Trace]:
    computed = {tensor for operator in graph.operators for tensor in operator.outputs}
    inner = {index: tensor for index, tensor in enumerate(graph.tensors) if tensor in computed}
    litert, state = Litert(write_tflite(graph), inner=list(inner)), list(graph.first_state)
    for sample in recording:
        results = litert.run([*sample, *state])
        tensors = (*graph.inputs, *graph.outputs, *inner.values())
        yield dict(zip(tensors, [*sample, *state, *results], strict=True))
        state = results[len(graph.own_outputs) : len(graph.outputs)]


def settled(graph: Subgraph, sample: Sample) -> Subgraph:
    """Give each tensor the shape that it has in a run, and fold what no input's values reach.

    With an open batch size, a file computes shapes as it runs, and stores only guesses of them.
    """
    values = next(traces(graph, [sample]))
    tensors = {t: replace(t, shape=value.shape) for t, value in values.items() if t.data is None}
    operators = []
    for stored in graph.operators:
        inputs = tuple(t and tensors.get(t, t) for t in stored.inputs)
        is_known = stored.kind in _OF_SHAPES or all(t is None or t.data is not None for t in inputs)
        if is_known or not any(values[t].size for t in stored.outputs):
            tensors |= {t: replace(tensors[t], data=values[t]) for t in stored.outputs}
        else:
            outputs = tuple(tensors[t] for t in stored.outputs)
            operators.append(replace(stored, inputs=inputs, outputs=outputs))
    ends = [tuple(tensors.get(t, t) for t in side) for side in (graph.inputs, graph.outputs)]
    return Subgraph(ends[0], ends[1], tuple(operators), graph.first_state).pruned()
