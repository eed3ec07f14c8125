"""The third stage: turns a float graph into one that the Arm backend can lower."""

from armsdk.lower.quantize.flow import Quantized, prepare_float, quantize
from armsdk.lower.quantize.prequantized import is_quantized

__all__ = ["Quantized", "is_quantized", "prepare_float", "quantize"]
