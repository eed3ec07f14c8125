"""A timing model of the Ethos-U: cycles from the command stream alone. See docs/timing.md."""

from armsdk.npu.timing.estimate import (
    Estimate,
    estimate,
    estimate_program,
    estimate_stream,
    program_cycles,
)
from armsdk.npu.timing.hardware import Fitted
from armsdk.npu.timing.memories import Memories

__all__ = [
    "Estimate",
    "Fitted",
    "Memories",
    "estimate",
    "estimate_program",
    "estimate_stream",
    "program_cycles",
]
