"""A detector's outputs as a list of boxes, in NumPy. kernels/boxes.c follows the same rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from armsdk.program.plan import Array, Sample

MOST_CANDIDATES = 512

Curve: TypeAlias = Literal["linear", "sigmoid", "exponential", "squared"]
Pair: TypeAlias = tuple[float, float]

_CURVES: Mapping[Curve, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "exponential": lambda x: np.exp(np.minimum(x, 20)),
    "squared": lambda x: 4 * _CURVES["sigmoid"](x) ** 2,
}


class Rules(Struct, frozen=True, kw_only=True):
    """armsdk_boxes.h says what each means."""

    threshold: float = 0.5
    overlap: float = 0.45
    most: int = 20
    most_in_class: int | None = None
    first_class: int = 0
    takes_root: bool = False
    has_corners: bool = False
    has_cells: bool = False
    score_curve: Curve = "linear"
    centre_curve: Curve = "linear"
    size_curve: Curve = "linear"
    gains: tuple[float, float, float, float] = (1, 1, 1, 1)
    takes_all_classes: bool = False
    across_classes: bool = False
    to_frame: tuple[Pair, Pair] = ((1, 0), (1, 0))
    limits: Pair = (0, 0)

    @property
    def least_presence(self) -> float:
        """A score is a product of two numbers up to 1, so neither can be lower."""
        return self.threshold**2 if self.takes_root else self.threshold

    @property
    def least_overlap(self) -> float:
        """Boxes made of codes may overlap by exactly the limit, where rounding must not decide."""
        return self.overlap + 1e-5


class Lattice(Struct, frozen=True):
    """Priors at even distances. Without columns, all are the same."""

    size: Pair = (1, 1)
    columns: int = 0
    origin: Pair = (0, 0)
    cell: Pair = (0, 0)


class Places(NamedTuple):
    """Some elements of an output, by their flat indices. The first axis is that of candidates."""

    output: int
    indices: Array

    def part(self, *key: int | slice | list[int]) -> "Places":
        return Places(self.output, self.indices[key])

    def values(self, outputs: Sequence[Array]) -> Array:
        return np.asarray(outputs[self.output].reshape(-1)[self.indices], np.float64)


@dataclass(frozen=True)
class Level:
    scores: Places  # By candidate and class.
    box: Places | None = None  # Left, top, right and bottom, or a centre and a size.
    presence: Places | None = None
    grid: Lattice = Lattice()  # noqa: RUF009  It is frozen.
    priors: Array | None = None  # A centre and a size for each candidate.


@dataclass(frozen=True)
class Head:
    levels: tuple[Level, ...]
    rules: Rules

    def boxes(self, outputs: Sequence[Array]) -> Sample:
        """From real values: rows of left, top, right, bottom, score and class, and their count."""
        rules = self.rules
        with np.errstate(all="ignore"):
            scores = np.concatenate([self._scores(level, outputs) for level in self.levels])
            corners = np.concatenate([self._corners(level, outputs) for level in self.levels])
            passing = np.argwhere(scores > rules.threshold)
            order = np.argsort(-scores[tuple(passing.T)], kind="stable")[:MOST_CANDIDATES]
            rows, count = np.zeros((rules.most, 6), np.float32), 0
            for index, label in passing[order]:
                box = np.array(
                    [*corners[index], scores[index, label], label + rules.first_class], np.float32
                )
                if count < rules.most and self._is_new(box, rows[:count]):
                    rows[count], count = box, count + 1
        gains, shifts = np.tile(np.transpose(rules.to_frame), 2)
        placed = rows[:count, :4] * gains + shifts
        rows[:count, :4] = placed.clip(0, np.tile(rules.limits, 2)) if any(rules.limits) else placed
        return rows, np.array([count], np.int32)

    def _scores(self, level: Level, outputs: Sequence[Array]) -> Array:
        own, curve = level.scores.values(outputs), _CURVES[self.rules.score_curve]
        scores = curve(own)
        if level.presence:
            presence = curve(level.presence.values(outputs))[:, None]
            scores = np.where(presence > self.rules.least_presence, scores * presence, 0)
        scores = (np.sqrt(scores) if self.rules.takes_root else scores).astype(np.float32)
        is_best = np.arange(own.shape[1]) == np.nan_to_num(own, nan=-np.inf).argmax(1)[:, None]
        return np.where(is_best | self.rules.takes_all_classes, scores.astype(np.float64), -np.inf)

    def _corners(self, level: Level, outputs: Sequence[Array]) -> Array:
        rules, grid, count = self.rules, level.grid, len(level.scores.indices)
        centre, size = np.tile(grid.origin, (count, 1)), np.tile(grid.size, (count, 1))
        if level.priors is not None:
            centre, size = np.split(level.priors.astype(np.float32).astype(np.float64), 2, 1)
        reach = np.array(grid.cell) if grid.columns else size
        if grid.columns:
            centre = centre + reach * np.transpose(np.divmod(np.arange(count), grid.columns)[::-1])
        if level.box:
            near, far = np.split(level.box.values(outputs), 2, 1)
            if rules.has_corners:
                return np.hstack([np.minimum(near, far) * size, np.maximum(near, far) * size])
            centre = centre + _CURVES[rules.centre_curve](near) * rules.gains[:2] * reach
            size = size * np.abs(_CURVES[rules.size_curve](far * rules.gains[2:]))
        return np.hstack([centre - size / 2, centre + size / 2])

    def _is_new(self, box: Array, kept: Array) -> bool:
        """A cell that touches a box makes that grow."""
        rules, is_alike = self.rules, kept[:, 5] == box[5]
        rivals = np.flatnonzero(is_alike | rules.across_classes)
        if rules.has_cells:
            touches = (_shared(kept[rivals], box) >= (box[:2] - box[2:4]) / 2).all(1)
            for row in rivals[touches][:1]:
                kept[row, :4] = *np.minimum(kept[row], box)[:2], *np.maximum(kept[row], box)[2:4]
                return False
        elif (overlaps(kept[rivals], box) > rules.least_overlap).any():
            return False
        return bool(is_alike.sum() < (rules.most_in_class or rules.most))


def _shared(boxes: Array, box: Array) -> Array:
    return np.asarray(np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2]))


def overlaps(boxes: Array, box: Array) -> Array:
    """The area that each shares with the box, over that which the two cover."""
    both = _shared(boxes, box).clip(0).prod(1).astype(np.float64)
    either = (boxes[:, 2:4] - boxes[:, :2]).prod(1) + (box[2:4] - box[:2]).prod() - both
    return np.asarray(both / np.maximum(either, np.finfo(np.float32).tiny))


def listed(answer: Sample) -> Array:
    """The rows that hold boxes."""
    return answer[0][: max(0, int(answer[1][0]))]
