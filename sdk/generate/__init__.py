"""Turns a program and a board into C sources, a CMake project and firmware."""

from armsdk.generate.memory import MemoryPlan, MemoryUse, plan_memory

__all__ = ["MemoryPlan", "MemoryUse", "plan_memory"]
