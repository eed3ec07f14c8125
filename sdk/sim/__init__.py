"""The built-in simulator: QEMU runs the CPU, and the NPU model sits behind the real registers."""

from armsdk.sim.simulator import Simulator, simulate
from armsdk.sim.user_program import run_elf

__all__ = ["Simulator", "run_elf", "simulate"]
