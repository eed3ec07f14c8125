"""What a user can ask of lowering. Kept apart from it so that reading options needs no torch."""

from typing import Literal

from msgspec import Struct

Precision = Literal["int8", "a16w8"]
Io = Literal["float", "quantized"]
Layout = Literal["nchw", "nhwc"]
SigmoidForm = Literal["auto", "table", "decompose"]
Allowance = Literal["loss", "uncalibrated", "unverified"]
Objective = Literal["speed", "size"]

STRIP_COUNTS = (2, 4, 8, 16, 32)  # Into how many strips a stretch may be cut, to save RAM.


class Goal(Struct, frozen=True):
    """When layers get 16 bits, in dB on held-out calibration samples."""

    least_db: float  # Below this some are widened,
    aim_db: float  # until they reach this,
    slack_db: float  # or come this near to what 16 bits throughout give.


DEFAULT_GOAL = Goal(least_db=20, aim_db=25, slack_db=1)
AUTO_GOAL = Goal(least_db=30, aim_db=30, slack_db=2)


class LowerOptions(Struct, frozen=True, kw_only=True):
    """Everything but the model, the data and the board that decides the bytes of a .pte."""

    precision: Precision = "int8"
    # Pairs of module name and precision. A name covers its children, and the longest match wins.
    module_precision: tuple[tuple[str, Precision], ...] = ()
    goal: Goal | None = DEFAULT_GOAL  # None keeps the precisions above as they are.
    tune: bool = True
    io: Io = "float"
    layout: Layout = "nchw"
    sigmoid: SigmoidForm = "auto"
    optimize: Objective = "speed"
    sram_budget: int | None = None
    require_npu: bool = False
    fast_kernels: bool = True
