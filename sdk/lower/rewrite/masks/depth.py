"""What counts as a mask, and how deep one has to be."""

import math

HIDDEN = -1e4  # The shallowest mask in common use.

# All hidden positions of a row together get less than this share.
_LEAK = {"int8": 2**-10, "a16w8": 2**-18}


def softmax_margin(length: int, precision: str) -> float:
    """How far the hidden scores of a row must lie below the visible ones."""
    return math.log(length / _LEAK[precision])
