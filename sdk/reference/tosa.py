"""Runs a TOSA graph on the TOSA reference model."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from armsdk.errors import InputError, ToolError
from armsdk.program.plan import Array
from armsdk.support.worker import Worker, WorkerDiedError
from armsdk.tosa import Graph, read_graph, write_graph
from armsdk.tosa.edit import in_pieces
from armsdk.tosa.flatbuffer import operator_count

# The time that the reference model takes to set a graph up grows with the square of its length.
_MOST_OPERATORS, _PIECE_OPERATORS = 3000, 100


class UndefinedResultError(InputError):
    """TOSA does not say what the graph gives for this data."""


def run_tosa(graph: bytes, inputs: Sequence[Array]) -> list[Array]:
    """Give the graph's outputs. Inputs and outputs are in the order of the serialized graph."""
    if operator_count(graph) <= _MOST_OPERATORS or not (split := _split(graph)):
        return _run_whole(graph, inputs)
    whole, pieces = split
    arrays = dict(zip(whole.inputs, inputs, strict=True))
    for piece, data in pieces:
        results = _run_whole(data, [arrays[value] for value in piece.inputs])
        arrays.update(zip(piece.outputs, results, strict=True))
    return [arrays[value] if value.data is None else value.data for value in whole.outputs]


@lru_cache(4)
def _split(data: bytes) -> tuple[Graph, list[tuple[Graph, bytes]]] | None:
    graph = read_graph(data)
    if graph.branches:
        return None
    return graph, [(piece, write_graph(piece)) for piece in in_pieces(graph, _PIECE_OPERATORS)]


def _run_whole(graph: bytes, inputs: Sequence[Array]) -> list[Array]:
    try:
        outputs: list[Array] = _worker.call(graph, [np.array(x, order="C") for x in inputs])
    except (WorkerDiedError, MemoryError):  # It may take a wild index for a size.
        raise UndefinedResultError(
            "The TOSA reference model crashed, as it does on an index out of range or an integer "
            "division by zero. Check the inputs for those."
        ) from None
    return outputs


def _run_here(graph: bytes, inputs: list[Array]) -> list[Array]:
    from tosa_reference_model import GraphStatus, run

    try:
        outputs, status = run(graph, inputs)
    except (ValueError, RuntimeError) as error:
        raise ToolError(f"The TOSA reference model could not run a graph: {error}") from error
    if status == GraphStatus.TOSA_UNPREDICTABLE:
        raise UndefinedResultError(
            "An input overflows the model's integer arithmetic, so it has no reference result. "
            "Calibrate on data that covers it."
        )
    if status != GraphStatus.TOSA_VALID:
        raise ToolError("The TOSA reference model found a graph to be invalid.")
    return list(outputs)


_worker = Worker(__name__, _run_here.__name__)
