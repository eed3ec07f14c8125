"""Compares lists of boxes as sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armsdk.program.plan import Array, Sample
from armsdk.stages.boxes import Rules, listed, overlaps

_FLOAT_ROUNDING = 1e-4
_SAME_OBJECT = 0.5
_CLEAR = 0.1  # A score this far above the threshold is no near miss.


class Agreement(NamedTuple):
    """Counts of boxes, and of those among them that the other side has too."""

    wanted: int
    found: int
    given: int
    clear: int  # Of both sides: those whose scores are well above the least that was kept.
    clear_unmatched: int


def are_same(actual: Sample, expected: Sample) -> bool:
    """In any order, up to the rounding of float32."""
    ours, theirs = listed(actual), listed(expected)
    if len(ours) != len(theirs) or actual[1] != expected[1]:
        return False

    def is_in(box: Array, others: Array) -> bool:
        is_alike = (others[:, 5] == box[5]) & (np.abs(others[:, 4] - box[4]) <= _FLOAT_ROUNDING)
        reach = _FLOAT_ROUNDING * (1 + np.abs(box[:4]).max())
        return bool((is_alike & (np.abs(others[:, :4] - box[:4]) <= reach).all(1)).any())

    return all(is_in(x, theirs) for x in ours) and all(is_in(x, ours) for x in theirs)


def agreement(actual: Sequence[Sample], exact: Sequence[Sample], rules: Rules) -> Agreement:
    counts = np.zeros(5, int)
    for ours, theirs in zip(map(listed, actual), map(listed, exact), strict=True):
        # A swap of near scores keeps a neighbour, which overlaps by just over the limit.
        least = min(_SAME_OBJECT, rules.overlap) if not rules.has_cells else 0
        found, confirmed = _matched(theirs, ours, least), _matched(ours, theirs, least)
        full = [x[-1, 4] for x in (ours, theirs) if len(x) == rules.most]
        floor = max([rules.threshold, *full])
        is_clear = np.concatenate([theirs[:, 4], ours[:, 4]]) > floor + _CLEAR * min(
            1, 2 * (1 - floor)
        )
        unmatched = is_clear & ~np.concatenate([found, confirmed])
        counts += len(theirs), found.sum(), len(ours), is_clear.sum(), unmatched.sum()
    return Agreement(*counts.tolist())


def _matched(boxes: Array, others: Array, least: float) -> Array:
    """Each of the others stands for one box at most."""
    is_free, matched = np.ones(len(others), bool), np.zeros(len(boxes), bool)
    for index, box in enumerate(boxes):
        is_equal = (others[:, :4] == box[:4]).all(1)  # Also if it was cut to nothing at the edge.
        shares = np.maximum(overlaps(others, box), is_equal) * (is_free & (others[:, 5] == box[5]))
        if shares.size and shares.max() > least:
            is_free[shares.argmax()], matched[index] = False, True
    return matched
