"""Ends a program in a list of boxes, which one kernel makes from the codes of its outputs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
from msgspec import Struct

from armsdk.errors import InputError
from armsdk.program.builder import StepBuilder
from armsdk.program.plan import Array, Port, Program
from armsdk.stages.boxes import MOST_CANDIDATES, Head, Lattice, Level, Places, Rules
from armsdk.stages.origins import ElementOrigins, without_dead_steps

_READ_TYPES = (np.int8, np.uint8, np.int16, np.float32)


class Field(Struct, frozen=True):
    source: int
    start: int
    step: int
    gain: float
    shift: float


class StoredLevel(Struct, frozen=True, kw_only=True):
    count: int
    box: tuple[Field | None, Field | None, Field | None, Field | None]
    score: Field
    presence: Field | None
    class_step: int
    least: float
    priors: tuple[float, ...]
    first_cell: int
    grid: Lattice


class BoxesCall(Struct, frozen=True):
    """As armsdk_boxes.h has it."""

    levels: tuple[StoredLevel, ...]
    classes: int
    rules: Rules


class _UnevenError(Exception):
    """Some numbers do not lie at even distances in one tensor, or do not share their scale."""


def with_boxes(program: Program, head: Head) -> Program:
    for follows in (True, False):  # Where the codes will not do, the outputs themselves may.
        origins = ElementOrigins(program, follows=follows)
        try:
            levels = [part for level in head.levels for part in _stored(level, origins, head.rules)]
            break
        except _UnevenError:
            if not follows:
                raise InputError(
                    "A head's outputs must be dense float32, int8, uint8 or int16."
                ) from None
    fields = [x for level in levels for x in (*level.box, level.score, level.presence) if x]
    used = {field.source for field in fields}
    # The places of the others are taken by one that is read anyway.
    sources = tuple(
        x if i in used else origins.sources[min(used)] for i, x in enumerate(origins.sources)
    )
    call = BoxesCall(tuple(levels), head.levels[0].scores.indices.shape[1], head.rules)
    steps = StepBuilder(program)
    results = steps.new((head.rules.most, 6), np.float32), steps.new([1], np.int32)
    scratch = steps.new((MOST_CANDIDATES, 2), np.int32)
    steps.call_into(
        "armsdk::boxes.out", (sources, msgspec.json.encode(call).decode()), *results, scratch
    )
    ended = replace(
        program, outputs=tuple(map(Port, results)), steps=(*program.steps, *steps.steps)
    )
    return without_dead_steps(ended)


def _stored(level: Level, origins: ElementOrigins, rules: Rules) -> Iterator[StoredLevel]:
    """The CPU may have joined a level from several tensors."""

    def traced(places: Places | None) -> Array | None:
        return places and origins.outputs[places.output][places.indices]

    def field(numbers: Array) -> Field:
        first, steps = numbers.flat[0], np.diff(numbers["place"], axis=0)
        step = int(steps.flat[0]) if steps.size else 0
        is_alike = all((numbers[key] == first[key]).all() for key in ("source", "gain", "shift"))
        is_read = origins.sources[first["source"]].dtype in _READ_TYPES
        if not (is_alike and is_read and first["gain"] > 0 and step >= 0 and (steps == step).all()):
            raise _UnevenError
        return Field(
            int(first["source"]),
            int(first["place"]),
            step,
            float(first["gain"]),
            float(first["shift"]),
        )

    scores, box, presence = map(traced, (level.scores, level.box, level.presence))
    assert scores is not None
    every = [x.reshape(len(x), -1)["source"] for x in (scores, box, presence) if x is not None]
    changes = np.flatnonzero(np.diff(np.hstack(every), axis=0).any(1)) + 1
    for start, end in pairwise([0, *changes.tolist(), len(scores)]):
        score = field(scores[start:end])
        gate = None if presence is None else field(presence[start:end])
        sides = [None if box is None else field(box[start:end, side]) for side in range(4)]
        yield StoredLevel(
            count=end - start,
            box=(sides[0], sides[1], sides[2], sides[3]),
            score=score,
            presence=gate,
            class_step=field(scores[start]).step,
            least=_least(gate or score, rules),
            priors=()
            if level.priors is None
            else tuple(level.priors[start:end].astype(np.float32).ravel().tolist()),
            first_cell=start,
            grid=level.grid,
        )


def _least(field: Field, rules: Rules) -> float:
    """A little less than what a stored number needs to pass."""
    real = rules.least_presence
    if rules.score_curve == "sigmoid":
        real = math.log(real / (1 - real)) if real > 0 else -1e30
    stored = (real - field.shift) / field.gain
    return max(stored - 1e-4 * abs(stored) - 1e-6, -1e30)
