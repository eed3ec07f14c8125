"""How far from the exact result of an operator its integer form may be, in steps of that result.

docs/checks.md gives the same table to users.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from armsdk.lower.graph import kinds
from armsdk.lower.graph.listing import Call

# These sum exactly and round once.
WEIGHTED = kinds.LAYERS | kinds.PRODUCTS | {"addmm", "convolution"}
SUMS = WEIGHTED | {"add", "sub", "sum"}
TABLE_SEGMENT = 128
STEEPEST_SEGMENT = 2**15 - 2  # With any that may round to more, a table loses its lowest bit.

_ONE_ROUNDING = 0.5 + 1 / 16  # The rest is for float32, in which the exact result is computed.
_TWO_ROUNDINGS = 1 + 1 / 16
_NORM = 2.0  # Its mean, its root and its gain are each rounded, though to more bits.
# A 48-bit sum is scaled by a 16-bit multiplier, and a table's scale is kept to float32.
_RELATIVE_AT_16_BITS = 2.0**-14
# Both operands of an add are rounded to a grid that is this many bits finer than the coarser one.
_SPARE_BITS_OF_ADD = {8: 19, 16: 11}


def cancels(producer: Call, operand_steps: Sequence[float]) -> bool:
    """Whether the terms of a sum are so large beside its result that float32 would blur it."""
    return producer.operator in SUMS and max(operand_steps, default=0) > 4


def reach(
    producer: Call | None, steps: Tensor, bits: int, operand_steps: Sequence[float]
) -> Tensor | float:
    """`steps` is the exact result, counted from zero. An input has no producer.

    `operand_steps` has the step of each quantized operand, in steps of the result.
    """
    operator = producer.operator if producer else None
    if operator == "normalize":
        roundings = _NORM
    elif operator is None or (operator in WEIGHTED and bits == 8):
        roundings = _ONE_ROUNDING
    elif operator in ("maximum", "minimum"):
        # The first rounding is to the grid of the finer operand, which may be wider than a step.
        roundings = _ONE_ROUNDING + max(1, min(operand_steps, default=1)) / 2
    elif operator in ("add", "sub"):
        first_rounding = max(operand_steps, default=0) * 2 ** -_SPARE_BITS_OF_ADD[bits]
        roundings = _ONE_ROUNDING + max(1, first_rounding * 9 / 8) / 2
    else:
        roundings = _TWO_ROUNDINGS
    if bits == 8:
        return roundings
    return roundings + _RELATIVE_AT_16_BITS * torch.nan_to_num(steps.abs(), posinf=0)
