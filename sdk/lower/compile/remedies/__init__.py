"""Ways round Vela's faults. Each rewrite gives the same integers for every input."""

from armsdk.lower.compile.remedies.arithmetic import (
    split_wide_product,
    subtract_before_shift,
    wrap_before_cast,
)
from armsdk.lower.compile.remedies.fusion import (
    activate_before_moving,
    repeat_shared_accumulator,
    separate_operand_scales,
)
from armsdk.lower.compile.tosa import Rule
from armsdk.lower.compile.vela import Feature

FLOOR_SHIFTS: tuple[Rule, str] = (
    subtract_before_shift,
    "rewrote floor shifts as rounding shifts",
)

REWRITES: tuple[tuple[Rule, str], ...] = (
    (activate_before_moving, "moved tables and clamps ahead of the data movement between them"),
    (separate_operand_scales, "rescaled the operands of adds and subtracts with unequal scales"),
    (repeat_shared_accumulator, "gave each reader of a 48-bit accumulator its own convolution"),
    FLOOR_SHIFTS,
    (wrap_before_cast, "made narrowing casts wrap with explicit arithmetic"),
    (split_wide_product, "split 64-bit products into 16-bit parts, so that they round once"),
)

SWITCHES: tuple[tuple[Feature, str], ...] = (
    ("buffering", "turned off weight buffering"),
    ("fwd", "turned off the fast weight decoder"),
    ("ifm-reuse", "kept outputs from overwriting inputs"),
    ("cascading", "turned off cascading"),
    ("chaining", "turned off chaining"),
)
