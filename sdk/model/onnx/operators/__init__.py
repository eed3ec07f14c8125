"""ONNX operators as the PyTorch calls that a module would make."""

from armsdk.model.onnx.operators import (  # noqa: F401  They fill CONVERTERS.
    codes,
    elementwise,
    layers,
    movement,
    recurrent,
    reductions,
    windows,
)
from armsdk.model.onnx.operators.registry import CONVERTERS

__all__ = ["CONVERTERS"]
