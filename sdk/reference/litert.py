"""LiteRT as the reference of the program that a quantized .tflite was lowered to."""

import numpy as np

from armsdk.program.conversions import QUANTIZE
from armsdk.program.plan import Array, KernelCall, Port, Program, Quantization, Sample
from armsdk.tflite.flatbuffer import TfliteFile
from armsdk.tflite.litert import Litert


class LitertReference:
    def __init__(self, file: TfliteFile, program: Program) -> None:
        self._litert = Litert(file.data, file.signature)
        self._grids = [_first_grid(port, program) for port in program.inputs]
        self.ties = 0  # How many float inputs so far LiteRT would have rounded the other way.

    def reset(self) -> None:
        self._litert.reset()

    def run(self, sample: Sample) -> Sample:
        return tuple(self._litert.run(list(map(self._untied, sample, self._grids))))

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
