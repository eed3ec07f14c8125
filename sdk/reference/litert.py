"""Runs a .tflite on LiteRT's reference kernels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from armsdk.errors import InputError
from armsdk.program.conversions import QUANTIZE
from armsdk.program.plan import Array, KernelCall, Port, Program, Quantization, Sample
from armsdk.support.worker import Worker, WorkerDiedError


def run_litert(
    model: bytes, inputs: Sequence[Array], tensors: Sequence[int] | None = None
) -> list[Array]:
    """Give the model's outputs, or else the tensors with these indices."""
    try:
        results: list[Array] = _worker.call(model, list(inputs), tensors)
    except WorkerDiedError:
        raise InputError(
            "LiteRT crashed on the model, so there is no reference for it. The file is damaged, "
            "or an operator's quantization is outside what LiteRT allows."
        ) from None
    return results


class LitertReference:
    """LiteRT as the reference of the program that a model was lowered to."""

    def __init__(self, model: bytes, program: Program) -> None:
        self._model = model
        self._grids = [_first_grid(port, program) for port in program.inputs]
        self.ties = 0  # How many float inputs so far LiteRT would have rounded the other way.

    def reset(self) -> None:
        """A .tflite with state is refused."""

    def run(self, sample: Sample) -> Sample:
        return tuple(run_litert(self._model, list(map(self._untied, sample, self._grids))))

    def _untied(self, array: Array, grid: Quantization | None) -> Array:
        """Move each tie to the code that the firmware gives it."""
        if grid is None or array.dtype.kind != "f":
            return array
        with np.errstate(all="ignore"):
            ours = np.rint(array * np.float32(1 / grid.scale))
            quotient = (array / np.float32(grid.scale)).astype(np.float64)
            theirs = np.trunc(quotient + np.copysign(0.5, quotient))
        span = grid.minimum - grid.zero_point, grid.maximum - grid.zero_point
        differs = ours.clip(*span) != theirs.clip(*span)
        self.ties += int(np.count_nonzero(differs))
        return np.where(differs, ours * np.float32(grid.scale), array)


def _first_grid(port: Port, program: Program) -> Quantization | None:
    """The grid of an input, if nothing reads it before it is quantized."""
    readers = [s for s in program.steps if any(t.buffer is port.tensor.buffer for t in s.inputs)]
    match readers:
        case [KernelCall(operator, _, (_, float(scale), int(zero), int(low), int(high), _))]:
            return Quantization(scale, zero, low, high) if operator == QUANTIZE else None
    return port.quantization


@lru_cache(maxsize=2)
def _interpreter(model: bytes, keeps_tensors: bool) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=keeps_tensors,
    )
    interpreter.allocate_tensors()
    return interpreter


def _run_here(model: bytes, inputs: list[Array], tensors: Sequence[int] | None) -> list[Array]:
    try:
        interpreter = _interpreter(model, tensors is not None)
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        if tensors is None:
            tensors = [port["index"] for port in interpreter.get_output_details()]
        return [interpreter.get_tensor(index) for index in tensors]
    except (RuntimeError, ValueError) as error:
        _interpreter.cache_clear()
        raise InputError(f"LiteRT cannot run the model: {' '.join(str(error).split())}") from None


_worker = Worker(__name__, _run_here.__name__)
