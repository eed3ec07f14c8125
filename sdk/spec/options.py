"""What a user can ask of lowering. Kept apart from it so that reading options needs no torch."""

from typing import Literal

from msgspec import Struct

Precision = Literal["int8", "a16w8"]
Io = Literal["float", "quantized"]
Layout = Literal["nchw", "nhwc"]
SigmoidForm = Literal["auto", "table", "decompose"]
Objective = Literal["speed", "size"]

STRIP_COUNTS = (2, 4, 8, 16, 32)  # Into how many strips a stretch may be cut, to save RAM.


class LowerOptions(Struct, frozen=True, kw_only=True):
    """Everything but the model, the data and the board that decides the bytes of a .pte."""

    precision: Precision = "int8"
    # Pairs of module name and precision. A name covers its children, and the longest match wins.
    module_precision: tuple[tuple[str, Precision], ...] = ()
    tune: bool = False
    io: Io = "float"
    layout: Layout = "nchw"
    sigmoid: SigmoidForm = "auto"
    optimize: Objective = "speed"
    sram_budget: int | None = None
    require_npu: bool = False
    fast_kernels: bool = False
