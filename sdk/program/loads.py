"""What Vela expects each layer of a command stream to ask of the NPU's units and memories."""

from typing import NamedTuple

from msgspec import Struct


class Load(NamedTuple):
    macs: int = 0
    sram_bytes: int = 0
    external_bytes: int = 0
    # The cycles that each would take if it never had to wait for another.
    mac_cycles: int = 0
    output_cycles: int = 0
    sram_cycles: int = 0
    external_cycles: int = 0

    def plus(self, other: "Load") -> "Load":
        return Load(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class StreamLoads(Struct, frozen=True):
    by_module: dict[str, Load] = {}
    operation_modules: tuple[str, ...] = ()  # Of each kernel operation, in the stream's order.
