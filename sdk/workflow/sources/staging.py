"""Puts a front end before a lowered model and a list of boxes after it, with their evidence."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from armsdk.data.images import image_layout
from armsdk.data.items import Data
from armsdk.data.samples import Intake, read_samples
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec, model_spec
from armsdk.program.plan import Array, Program
from armsdk.reference.checks import Check
from armsdk.report.text import count_of
from armsdk.spec.stages import Detector
from armsdk.stages.box_call import with_boxes
from armsdk.stages.boxes import Head, Places
from armsdk.stages.fronts import CameraFront, Front
from armsdk.stages.heads import Outputs, Suppression, find_head
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.stages import Pipeline, Stages

_CHECKED_RECORDINGS = 8
_SCORE_SLACK = 0.1  # A quantized probability may lie a little outside 0 to 1.


def with_stages(
    prepared: Prepared, intake: Intake, own: Suppression | None, anchors: Data
) -> Prepared:
    """Its evidence is that of the model alone so far."""
    inner, front, detector = prepared.evidence, intake.front, intake.preparation.detect
    stages, program = Stages(prepared.program, front, None), prepared.program
    if detector or own:
        stages = replace(stages, head=_head(stages, inner, intake, own, anchors))
    elif anchors is not None:
        raise InputError("--anchors needs --detect ssd.")
    program = replace(program, classes=_class_names(stages, inner, intake.preparation.classes))
    if not stages.names:
        return replace(prepared, program=program)

    evidence = structs.replace(inner, inner=inner, stages=stages)
    if stages.head:
        program = replace(with_boxes(program, stages.head), gives_boxes=True)
        reference, exact = (
            x and list(map(stages.answer, x)) for x in (inner.reference, inner.exact)
        )
        evidence = structs.replace(evidence, reference=reference, exact=exact)
    if front:
        program = replace(front.attached(program), macros=tuple(front.macros.items()))
    if front and inner.raw:
        evidence = structs.replace(evidence, inputs=inner.raw)
        evidence = structs.replace(evidence, checks=(_check(front, evidence), *inner.checks))
    reference_run = prepared.reference and Pipeline(stages, prepared.reference)
    return replace(prepared, program=program, evidence=evidence, reference=reference_run)


def _check(front: Front, evidence: Evidence) -> Check:
    ends = [x[-front.memory :] for x in evidence.recordings]
    if front.memory == 1:
        ends = [evidence.inputs[i : i + 1] for i in range(len(evidence.inputs))]
    chosen = [[array for (array,) in steps] for steps in ends[:_CHECKED_RECORDINGS]]
    if fault := next(filter(None, map(front.fault, chosen)), None):
        return Check("sensor", "broken", f"The front end differs from its definition: {fault}.")
    detail = (
        f"The front end is within its rounding of float64 on {count_of(len(chosen), 'sample')}."
    )
    return Check("sensor", "holds", detail)


def _head(
    stages: Stages, evidence: Evidence, intake: Intake, own: Suppression | None, given: Data
) -> Head:
    settings, names = intake.preparation.detect or Detector(), intake.preparation.classes
    seen = [stages.reals(sample) for sample in (evidence.exact or evidence.reference or [])[:16]]

    def span(places: Places) -> tuple[float, float] | None:
        values = np.nan_to_num([places.values(sample) for sample in seen])
        if seen:
            return values.min(), values.max()
        if not (grid := stages.model.outputs[places.output].quantization):
            return None
        low, high = ((code - grid.zero_point) * grid.scale for code in (grid.minimum, grid.maximum))
        return low, high

    shape = intake.specs[0].shape
    layout = image_layout(shape) if len(shape) == 4 or intake.preparation.camera else None
    size = (layout.width, layout.height) if layout else (1, 1)
    anchors = np.array(settings.anchors) if settings.anchors else None
    if given is not None:
        anchors = _priors(given)
    shapes = [model_spec(port).shape for port in stages.model.outputs]
    classes = len(names) if names else None
    head = find_head(
        Outputs(shapes, settings, anchors, size, classes, lambda x: (span(x) or (0, None))[1]), own
    )
    if seen and head.rules.score_curve == "linear":
        for places in filter(
            None, (x for level in head.levels for x in (level.scores, level.presence))
        ):
            low, high = span(places) or (0, 0)
            if low < -_SCORE_SLACK or high > 1 + _SCORE_SLACK:
                raise InputError(
                    f"The scores of a head reach from 0 to 1, but these from {low:.3g} to "
                    f"{high:.3g}. Check the kind of head, add sigmoid=true if they are logits, "
                    "or end the model with its softmax."
                )
    if seen and head.rules.has_corners and not own:
        _check_corners(head, seen[0])
    to_frame, limits = ((1.0, 0.0), (1.0, 0.0)), size if layout else (0, 0)
    if isinstance(stages.front, CameraFront):
        (across, down), camera = stages.front.framing.axes, stages.front.framing.camera
        to_frame, limits = (
            ((across.gain, across.shift), (down.gain, down.shift)),
            (camera.width, camera.height),
        )
    return replace(head, rules=structs.replace(head.rules, to_frame=to_frame, limits=limits))


def _check_corners(head: Head, outputs: list[Array]) -> None:
    (level,) = head.levels
    assert level.box
    near, far = np.split(level.box.values(outputs), 2, 1)
    if np.mean(far < near) > 1 / 20:
        raise InputError(
            "Without --anchors an ssd head gives corners, but these boxes end before they start. "
            "Give the priors that the model was trained with."
        )


def _priors(given: Data) -> Array:
    rows = read_samples(given, [TensorSpec((1, 4), np.dtype(np.float64))], "calibration")
    return np.concatenate([row for (row,) in rows])


def _class_names(
    stages: Stages, evidence: Evidence, given: tuple[str, ...] | None
) -> tuple[str, ...]:
    """Those that were given, or else the labels of the inputs, if they name every class."""
    if stages.head:
        return given or ()
    count = _class_count(stages.model)
    if given is None and evidence.labels and evidence.classes is not None:
        found = dict(zip(evidence.classes.tolist(), evidence.labels.values, strict=False))
        given = tuple(name for index in range(count) if isinstance(name := found.get(index), str))
    return given if given and len(given) == count else ()


def _class_count(program: Program) -> int:
    tensor = program.outputs[0].tensor
    return tensor.count if tensor.count == max(tensor.shape, default=0) else 0
