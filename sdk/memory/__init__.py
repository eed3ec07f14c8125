"""Places every buffer of a program in the memories of a board."""

from armsdk.memory.plan import MemoryPlan, MemoryUse, plan_memory

__all__ = ["MemoryPlan", "MemoryUse", "plan_memory"]
