"""Runs a TOSA graph on the TOSA reference model."""

from collections.abc import Sequence

import numpy as np

from armsdk.errors import InputError, ToolError
from armsdk.program.plan import Array
from armsdk.support.worker import Worker, WorkerDiedError


class UndefinedResultError(InputError):
    """TOSA does not say what the graph gives for this data."""


def run_tosa(graph: bytes, inputs: Sequence[Array]) -> list[Array]:
    """Give the graph's outputs. Inputs and outputs are in the order of the serialized graph."""
    try:
        outputs: list[Array] = _worker.call(graph, [np.array(x, order="C") for x in inputs])
    except WorkerDiedError:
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
