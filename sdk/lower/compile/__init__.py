"""From TOSA graphs to verified command streams. Nothing here imports torch or ExecuTorch."""

from armsdk.lower.compile.program import Compilation, compile_program
from armsdk.lower.compile.vela import CompiledGraph, VelaError, VelaSettings, run_vela

__all__ = [
    "Compilation",
    "CompiledGraph",
    "VelaError",
    "VelaSettings",
    "compile_program",
    "run_vela",
]
