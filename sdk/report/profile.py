"""The table that --profile gives: where the NPU's cycles go, layer by layer."""

from typing import Literal

from msgspec import Struct

from armsdk.support.sizes import format_size

CycleSource = Literal["measured", "estimate"]
# Estimates tell which memory is the slower; the counters tell what the MACs waited for.
Bound = Literal["macs", "output", "sram", "external", "weights", "input", "cpu"]

_BOUND_NAMES: dict[Bound | None, str] = {
    "macs": "MACs",
    "output": "output unit",
    "sram": "SRAM",
    "external": "external memory",
    "weights": "waiting for weights",
    "input": "waiting for input",
    "cpu": "runs on the CPU",
    None: "",
}
EXPLANATIONS: dict[CycleSource, str] = {
    "measured": "Measured by the NPU's counters, in one inference with an interrupt after each "
    "layer.",
    "estimate": "Estimates of the timing model. For measurements, run on an FVP or a board.",
}


class LayerProfile(Struct, frozen=True, kw_only=True):
    """None stands for what a compiled file does not tell."""

    name: str
    cycles: int  # The NPU's.
    share: float
    mac_use: float | None = None  # Of what the MACs could have done in those cycles.
    sram_bytes: int | None = None  # Read and written.
    external_bytes: int | None = None
    bound: Bound | None = None


def headings(source: CycleSource) -> tuple[str, ...]:
    return "Layer", f">Cycles ({source})", ">Share", ">MAC use", ">SRAM", ">External", "Bound by"


def row(layer: LayerProfile) -> tuple[str, ...]:
    traffic = (layer.sram_bytes, layer.external_bytes)
    return (
        layer.name,
        f"{layer.cycles:,}",
        f"{layer.share:.1%}",
        "" if layer.mac_use is None else f"{layer.mac_use:.0%}",
        *("" if size is None else format_size(size) for size in traffic),
        _BOUND_NAMES[layer.bound],
    )
