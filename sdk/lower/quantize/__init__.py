"""Turns a float graph into one that the Arm backend can lower."""

from armsdk.lower.quantize.flow import Quantized, prepare_float, quantize, register_operators

__all__ = ["Quantized", "prepare_float", "quantize", "register_operators"]
