"""Where each kind of detector keeps its boxes and scores among its outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec import structs

from armsdk.errors import InputError
from armsdk.program.plan import Array
from armsdk.spec.stages import Detector, HeadKind
from armsdk.stages.boxes import Head, Lattice, Level, Pair, Places, Rules

MOST_KEPT = 100  # Of the boxes of a model's own suppression, unless --detect asks for more.

_ALL = slice(None)
_MOST_FRACTION = 4  # Boxes with larger numbers are in pixels.


class Suppression(NamedTuple):
    """A model's own, which was cut off. It now ends in its boxes and its scores."""

    rules: Rules
    order: str = "xy"
    class_axis: int = -1
    class_count: int | None = None  # If other scores come before those of the classes.
    priors: Array | None = None


def changed_after_error(operator: str) -> InputError:
    return InputError(
        f"The model applies {operator} to what its non-maximum suppression has kept. The firmware "
        "gives that list as it is, so do this before the suppression, or in your own code."
    )


@dataclass(frozen=True)
class Outputs:
    """What is known of a model that is to be a detector."""

    shapes: Sequence[tuple[int, ...]]
    settings: Detector
    anchors: Array | None
    size: Pair  # The width and height of its input.
    classes: int | None  # How many the user has named.
    peak: Callable[[Places], float | None]  # The greatest value that these have been seen to take.

    def refuse(self, wanted: str) -> NoReturn:
        shapes = ", ".join(str(list(shape)) for shape in self.shapes)
        raise InputError(f"A {self.settings.head} head has {wanted}, but the model gives {shapes}.")

    def table(self, output: int, *sizes: int) -> Places:
        return Places(output, np.arange(math.prod(self.shapes[output])).reshape(sizes))

    def extents(self, output: int) -> tuple[int, ...]:
        """Without a batch axis."""
        shape = self.shapes[output]
        return shape[1:] if len(shape) > 1 and shape[0] == 1 else shape

    def in_pixels(self, box: Places, usually: bool) -> Lattice:
        peak = self.peak(box)
        return Lattice(
            (1, 1) if (usually if peak is None else peak > _MOST_FRACTION) else self.size
        )

    def cells(self, rows: int, columns: int, start: float, size: Pair | None = None) -> Lattice:
        cell = self.size[0] / columns, self.size[1] / rows
        return Lattice(size or cell, columns, (start * cell[0], start * cell[1]), cell)


def find_head(outputs: Outputs, own: Suppression | None) -> Head:
    settings = outputs.settings
    if own and settings.head:
        raise InputError(
            f"The model has a suppression of its own. Leave {settings.head} out of --detect."
        )
    if not own and not settings.head:
        raise InputError(f"--detect needs the kind of the model's head: {', '.join(_HEADS)}.")
    head = _own_head(outputs, own) if own else _HEADS[settings.head or "ssd"](outputs)
    classes = head.rules.first_class + head.levels[0].scores.indices.shape[1]
    if outputs.classes not in (None, classes):
        raise InputError(f"--classes names {outputs.classes} classes, but the head has {classes}.")
    given = {key: getattr(settings, key) for key in ("threshold", "overlap", "most")}
    if settings.sigmoid is not None:
        given["score_curve"] = "sigmoid" if settings.sigmoid else "linear"
    rules = structs.replace(head.rules, **{k: x for k, x in given.items() if x is not None})
    if (settings.order or (own and own.order)) == "yx":
        swapped = (replace(x, box=x.box and x.box.part(_ALL, [1, 0, 3, 2])) for x in head.levels)
        return Head(tuple(swapped), rules)
    return Head(head.levels, rules)


def _own_head(outputs: Outputs, own: Suppression) -> Head:
    box = outputs.table(0, -1, 4)
    count = len(box.indices)
    scores = outputs.table(1, count, -1)
    if own.class_axis != -1:
        scores = Places(1, outputs.table(1, -1, count).indices.T)
    scores = scores.part(_ALL, slice(-(own.class_count or 0), None))
    if own.priors is not None:
        return Head((Level(scores, box, priors=own.priors * np.tile(outputs.size, 2)),), own.rules)
    return Head((Level(scores, box, grid=outputs.in_pixels(box, True)),), own.rules)


def _decoded_yolo(outputs: Outputs, lead: int) -> Head:
    """A centre, a size, with a lead of 5 a presence, and then the classes."""
    extents = outputs.extents(0)
    if len(extents) != 2 or min(extents) <= lead:
        more = ", or grids of raw values with anchors=" * (lead == 5)
        outputs.refuse(
            f"one table of candidates with {lead} numbers and a score for each class{more}"
        )
    table = outputs.table(0, *extents)
    fields = lead + (outputs.classes or 0)
    if extents[1] != (fields if fields in extents else min(extents)):
        table = Places(0, table.indices.T)
    box, presence = table.part(_ALL, slice(4)), table.part(_ALL, 4) if lead == 5 else None
    level = Level(table.part(_ALL, slice(lead, None)), box, presence, outputs.in_pixels(box, True))
    return Head((level,), Rules(threshold=0.25))


def _yolov5(outputs: Outputs) -> Head:
    if outputs.anchors is None:
        return _decoded_yolo(outputs, 5)
    rules = Rules(
        threshold=0.25,
        score_curve="sigmoid",
        centre_curve="sigmoid",
        size_curve="squared",
        gains=(2, 2, 1, 1),
    )
    return Head(_anchored(outputs, -0.5), rules)


def _yolov3(outputs: Outputs) -> Head:
    rules = Rules(score_curve="sigmoid", centre_curve="sigmoid", size_curve="exponential")
    return Head(_anchored(outputs, 0), rules)


def _anchored(outputs: Outputs, start: float) -> tuple[Level, ...]:
    """The anchors come in the order of YOLO's settings: those of the finest grid first."""
    anchors, count = outputs.anchors, len(outputs.shapes)
    if anchors is None or anchors.size % (2 * count):
        given = 0 if anchors is None else anchors.size
        outputs.refuse(
            f"the same number of anchors for each output, of which anchors= has {given / 2:g}"
        )
    sizes = anchors.reshape(count, -1, 2).tolist()
    grids = sorted(
        (_grid_of(outputs, i, len(sizes[0])) for i in range(count)), key=lambda x: -x.indices.size
    )
    levels = []
    for grid, own in zip(grids, sizes, strict=True):
        _, rows, columns, fields = grid.indices.shape
        for indices, (width, height) in zip(grid.indices, own, strict=True):
            table = Places(grid.output, indices.reshape(-1, fields))
            scores, box, presence = (table.part(_ALL, x) for x in (slice(5, None), slice(4), 4))
            levels.append(
                Level(scores, box, presence, outputs.cells(rows, columns, start, (width, height)))
            )
    if len({level.scores.indices.shape[1] for level in levels}) > 1:
        outputs.refuse("the same number of classes in each output")
    return tuple(levels)


def _grid_of(outputs: Outputs, output: int, anchors: int) -> Places:
    """By anchor, row, column and field."""
    indices = outputs.table(output, *outputs.extents(output)).indices
    if indices.ndim == 3:
        indices = _channels_last(outputs, indices)
        if indices.shape[2] % anchors == 0:
            indices = np.moveaxis(indices.reshape(*indices.shape[:2], anchors, -1), 2, 0)
    if indices.ndim != 4 or len(indices) != anchors or indices.shape[3] <= 5:
        outputs.refuse(f"grids with {anchors} times 5 numbers and a score for each class in a cell")
    return Places(output, indices)


def _channels_last(outputs: Outputs, indices: Array) -> Array:
    """The grid is the pair of axes that has the input's proportions."""
    first, middle, last = indices.shape
    aspect = outputs.size[0] / outputs.size[1]
    is_planar = abs(math.log(last / middle / aspect)) < abs(math.log(middle / first / aspect))
    if first == middle == last:
        outputs.refuse("grids whose channels can be told from their rows by their number")
    return np.moveaxis(indices, 0, -1) if is_planar else indices


def _boxes_and_scores(outputs: Outputs, fields: int) -> tuple[Places, Places]:
    extents = [outputs.extents(i) for i in range(len(outputs.shapes))]
    boxes = [i for i, sizes in enumerate(extents) if sizes[-1:] == (fields,)]
    if len(extents) != 2 or not boxes or len({math.prod(sizes[:-1]) for sizes in extents}) > 1:
        outputs.refuse(f"two outputs, with {fields} numbers and with scores for each candidate")
    box = outputs.table(boxes[0], -1, fields)
    return box.part(_ALL, slice(4)), outputs.table(1 - boxes[0], len(box.indices), -1)


def _without_background(outputs: Outputs, scores: Places) -> tuple[Places, int]:
    count, given = scores.indices.shape[1], outputs.settings.background
    first = int(count > 1 and given is not False)
    return scores.part(_ALL, slice(first, None)), first


def _ssd(outputs: Outputs) -> Head:
    box, scores = _boxes_and_scores(outputs, 4)
    scores, first = _without_background(outputs, scores)
    if outputs.anchors is None:
        level = Level(scores, box, grid=outputs.in_pixels(box, False))
        return Head((level,), Rules(has_corners=True, first_class=first))
    if outputs.anchors.size != box.indices.size:
        raise InputError(
            f"The head has {len(box.indices)} candidates, but --anchors has "
            f"{outputs.anchors.size / 4:g}: a centre and a size for each."
        )
    of_centre, of_size = outputs.settings.variances or (0.1, 0.2)
    gains = of_centre, of_centre, of_size, of_size
    level = Level(scores, box, priors=outputs.anchors.reshape(-1, 4) * np.tile(outputs.size, 2))
    return Head((level,), Rules(size_curve="exponential", gains=gains, first_class=first))


def _fomo(outputs: Outputs) -> Head:
    if len(outputs.shapes) != 1 or len(extents := outputs.extents(0)) != 3:
        outputs.refuse("one grid with a score for each class in a cell")
    indices = _channels_last(outputs, outputs.table(0, *extents).indices)
    rows, columns, classes = indices.shape
    scores, first = _without_background(outputs, Places(0, indices.reshape(-1, classes)))
    level = Level(scores, grid=outputs.cells(rows, columns, 0.5))
    return Head((level,), Rules(has_cells=True, first_class=first))


def _yunet(outputs: Outputs) -> Head:
    levels = []
    for index, stride in enumerate((8, 16, 32)):
        columns, rows = (math.ceil(side / stride) for side in outputs.size)
        sizes = [math.prod(shape) for shape in outputs.shapes[index:9:3]]
        if sizes != [rows * columns * fields for fields in (1, 1, 4)]:
            outputs.refuse("scores, presences and boxes for the strides 8, 16 and 32")
        parts = (
            outputs.table(index, -1, 1),
            outputs.table(6 + index, -1, 4),
            outputs.table(3 + index, -1),
        )
        levels.append(Level(*parts, Lattice((stride, stride), columns, (0, 0), (stride, stride))))
    return Head(tuple(levels), Rules(takes_root=True, size_curve="exponential", overlap=0.3))


def _blazeface(outputs: Outputs) -> Head:
    """Two anchors in each cell of 8 pixels, and six in each of 16. The numbers are in pixels."""
    box, scores = _boxes_and_scores(outputs, 16)
    centres = [
        (np.mgrid[: outputs.size[1] : stride, : outputs.size[0] : stride][::-1] + stride / 2)
        .reshape(2, -1)
        .T.repeat(anchors, 0)
        for stride, anchors in ((8, 2), (16, 6))
    ]
    priors = np.pad(np.concatenate(centres), [(0, 0), (0, 2)], constant_values=1)
    if len(priors) != len(box.indices):
        outputs.refuse(f"{len(priors)} candidates at this size of input")
    return Head((Level(scores, box, priors=priors),), Rules(score_curve="sigmoid", overlap=0.3))


_HEADS: Mapping[HeadKind, Callable[[Outputs], Head]] = {
    "yolov3": _yolov3,
    "yolov5": _yolov5,
    "yolov8": lambda outputs: _decoded_yolo(outputs, 4),
    "ssd": _ssd,
    "fomo": _fomo,
    "yunet": _yunet,
    "blazeface": _blazeface,
}
