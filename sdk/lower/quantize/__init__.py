"""The third stage: turns a float graph into one that the Arm backend can lower."""

from armsdk.lower.quantize.flow import Quantized, prepare_float, quantize
from armsdk.lower.quantize.prequantized import is_quantized
from armsdk.lower.quantize.tune import Findings

__all__ = ["Findings", "Quantized", "is_quantized", "prepare_float", "quantize"]
