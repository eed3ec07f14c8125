"""Renders a loader of packed models for a board."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.generate.blocks import ConstantArray
from armsdk.generate.npu_site import site_of
from armsdk.generate.templates import Files, render
from armsdk.memory.lifetimes import CACHE_LINE
from armsdk.memory.packing import round_up
from armsdk.program.packed import Header, KernelGroup
from armsdk.program.unpacking import steps_of

# What the sources in firmware/loader call.
KERNEL_FILES = ("walk.c", "rows.c", "fast.c", "quantize.c", "quantize_transposed.c", "arithmetic.h")
_FINDERS: Mapping[KernelGroup, str] = {
    "arithmetic": "armsdk_arithmetic_kernel",
    "curves": "armsdk_curve_kernel",
}


class Needs(NamedTuple):
    """What a loader has, or what a file asks of one."""

    sram: int
    external: int
    groups: Collection[KernelGroup]

    @classmethod
    def of(cls, file: bytes) -> "Needs":
        sizes = Header.of(file).area_sizes
        sram = sum(size for area, size in sizes.items() if area.startswith("sram"))
        groups = {group for step in steps_of(file) if (group := step.kernel.group)}
        return cls(sram, sum(sizes.values()) - sram, sorted(groups))


def render_loader(board: Board, name: str, has: Needs, file: bytes | None = None) -> Files:
    """With a file, that is linked too, and init loads it."""
    room = {"sram": round_up(has.sram, CACHE_LINE), "external": round_up(has.external, CACHE_LINE)}
    for role, size in room.items():
        memory = getattr(board, role)
        if size > memory.size * memory.writable:
            raise InputError(
                f"The loader cannot have {size:,} bytes of {role} memory: {board.name} has "
                f"{memory.size * memory.writable:,} that are writable."
            )
    block = ConstantArray(f"{name}_file", "external", file) if file else None
    values = {
        "name": name,
        "NAME": name.upper(),
        "board": board,
        "site": site_of(board),
        "room": room,
        "file": block,
        "finders": [finder for group, finder in _FINDERS.items() if group in has.groups],
    }
    files = {f"{name}.{suffix}": render(f"loader.{suffix}", **values) for suffix in "hc"}
    return files | {
        f"{name}_weights.c": render("weights.c", name=name, blocks=[block] * bool(block))
    }
