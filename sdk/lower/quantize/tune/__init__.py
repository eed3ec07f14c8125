"""Fits a quantized graph's ranges, weights and precisions to the calibration data."""

from armsdk.lower.quantize.tune.simulation import SimulationError
from armsdk.lower.quantize.tune.state import Written
from armsdk.lower.quantize.tune.tuner import tune

__all__ = ["SimulationError", "Written", "tune"]
