"""What the timing model expects a part of a stream to ask of the NPU's units and memories."""

from collections.abc import Iterable
from operator import add
from typing import NamedTuple

from msgspec import Struct


class Load(NamedTuple):
    """But for the first, cycles are what a unit would take if it never waited for another."""

    cycles: int = 0
    macs: int = 0
    mac_cycles: int = 0
    decoder_cycles: int = 0
    output_cycles: int = 0
    sram_read: int = 0  # In bytes.
    sram_written: int = 0
    sram_cycles: int = 0
    external_read: int = 0
    external_written: int = 0
    external_cycles: int = 0

    def plus(self, other: "Load") -> "Load":
        return Load(*map(add, self, other))

    @staticmethod
    def sum(loads: Iterable["Load"]) -> "Load":
        return Load(*map(sum, zip(*loads, strict=True)))


class StreamLoads(Struct, frozen=True):
    by_module: dict[str, Load] = {}  # In the order of the graph.
    operation_modules: tuple[str, ...] = ()  # Of each kernel operation, in the stream's order.
