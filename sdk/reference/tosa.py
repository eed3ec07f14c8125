"""Runs a TOSA graph on the TOSA reference model."""

from collections.abc import Sequence

import numpy as np
from tosa_reference_model import GraphStatus, run

from armsdk.errors import InputError, ToolError
from armsdk.program.plan import Array


class UndefinedResultError(InputError):
    """The data overflows the graph, and TOSA does not say what the result is."""


def run_tosa(graph: bytes, inputs: Sequence[Array]) -> list[Array]:
    """Give the graph's outputs. Inputs and outputs are in the order of the serialized graph."""
    try:
        outputs, status = run(graph, [np.array(array, order="C") for array in inputs])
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
