"""Turns a program and a board into C sources, a CMake project and firmware."""

from armsdk.generate.build import Firmware, build_firmware
from armsdk.generate.memory import MemoryPlan, MemoryUse, plan_memory
from armsdk.generate.project import generated_names, write_board_support, write_library

__all__ = [
    "Firmware",
    "MemoryPlan",
    "MemoryUse",
    "build_firmware",
    "generated_names",
    "plan_memory",
    "write_board_support",
    "write_library",
]
