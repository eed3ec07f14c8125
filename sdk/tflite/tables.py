"""Tables that LiteRT itself fills, by running an operator on every code."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from armsdk.program.plan import Array
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import Operator, Subgraph, Tensor
from armsdk.tflite.litert import Litert

_WITHOUT_NEGATIVES = ("RSQRT", "SQRT")  # LiteRT stops at one.


def results_of(operator: Operator, x: Tensor, codes: Array) -> Array:
    """What an operator makes of these codes of `x`. Its other inputs are single constants."""
    if operator.kind == "LOOKUP":
        return np.take(
            np.asarray(operator.operands[1].data, np.int64), codes - np.iinfo(x.dtype).min
        )
    flat, y = (replace(tensor, shape=codes.shape, data=None) for tensor in (x, operator.output))
    inputs = tuple(flat if tensor is x else tensor for tensor in operator.inputs)
    if operator.kind in _WITHOUT_NEGATIVES:
        codes = np.maximum(codes, x.zero_point)
    model = write_tflite(Subgraph((flat,), (y,), (replace(operator, inputs=inputs, outputs=(y,)),)))
    return _run(model, codes.astype(x.dtype).tobytes(), x.dtype.str)


@lru_cache(maxsize=64)  # Each turn of a loop asks for the same.
def _run(model: bytes, codes: bytes, dtype: str) -> Array:
    return Litert(model).run([np.frombuffer(codes, dtype)])[0].ravel().astype(np.int64)
