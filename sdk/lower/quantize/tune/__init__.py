"""Fits a quantized graph's ranges and weights to the calibration data."""

from armsdk.lower.quantize.tune.tuner import Findings, tune

__all__ = ["Findings", "tune"]
