"""Turns a program and a board into C sources, a CMake project and firmware."""

from armsdk.generate.build import Firmware, build_archive, build_firmware
from armsdk.generate.packing import pack_program
from armsdk.generate.project import (
    generated_names,
    write_board_support,
    write_cmsis_layer,
    write_library,
    write_loader,
)

__all__ = [
    "Firmware",
    "build_archive",
    "build_firmware",
    "generated_names",
    "pack_program",
    "write_board_support",
    "write_cmsis_layer",
    "write_library",
    "write_loader",
]
