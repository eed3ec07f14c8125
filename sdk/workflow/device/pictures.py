"""What the sensor gave and what was found in it, for the report."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from armsdk.data.images import image_layout
from armsdk.program.plan import Array, Sample
from armsdk.report.model import Boxes, Picture
from armsdk.stages.boxes import listed
from armsdk.stages.camera import as_rgb
from armsdk.stages.fronts import CameraFront, SoundFront
from armsdk.stages.matching import agreement
from armsdk.workflow.judge.evidence import Evidence

_SHOWN = 4
_MOST_STEPS = 1000


def box_counts(outputs: Sequence[Sample], evidence: Evidence) -> Boxes | None:
    if not evidence.head or not outputs:
        return None
    if not evidence.exact:
        return Boxes(device=sum(len(listed(x)) for x in outputs), float_model=None, found=None)
    counts = agreement(outputs, evidence.exact, evidence.head.rules)
    return Boxes(device=counts.given, float_model=counts.wanted, found=counts.found)


def pictures(outputs: Sequence[Sample], evidence: Evidence, names: Sequence[str]) -> list[Picture]:
    front = evidence.stages and evidence.stages.front
    if isinstance(front, SoundFront):
        return [_spectrogram(front, i, x) for i, x in enumerate(evidence.recordings[:_SHOWN])]

    def captioned(
        answers: Sequence[Sample] | None, index: int
    ) -> tuple[tuple[float, float, float, float, str], ...]:
        rows = listed(answers[index]).tolist() if answers and evidence.head else ()
        return tuple(
            (
                left,
                top,
                right,
                bottom,
                f"{dict(enumerate(names)).get(int(label), int(label))} {score:.2f}",
            )
            for left, top, right, bottom, score, label in rows
        )

    counts = [len(listed(x)) if evidence.head else 0 for x in outputs]
    found = []
    for index in sorted(range(len(outputs)), key=lambda i: not counts[i])[:_SHOWN]:
        given = evidence.inputs[index][0]
        if isinstance(front, CameraFront):
            pixels = as_rgb(front.framing.camera, given[0])
        elif evidence.head and (layout := image_layout(given.shape)):
            image = given.reshape(layout.shape)
            pixels = _levels(
                image if layout.channels_last or image.ndim == 2 else image.transpose(1, 2, 0)
            )
        else:
            break
        boxes = captioned(outputs, index), captioned(evidence.exact, index)
        found.append(_picture(f"Sample {index}", np.squeeze(pixels), *boxes))
    return found


def _spectrogram(front: SoundFront, number: int, steps: Sequence[Sample]) -> Picture:
    signal = np.concatenate([pcm.ravel() for (pcm,) in steps[:_MOST_STEPS]])
    signal = np.pad(signal, (0, max(0, len(front.spectrum.window) - len(signal))))
    bands = replace(front.spectrum, dct=None, gain=1.0, shift=0.0).as_on_device(signal)
    return _picture(f"The bands of recording {number} over time", _levels(bands.T[::-1]))


def _levels(values: Array) -> Array:
    low, high = float(values.min()), float(values.max())
    return np.asarray((values.astype(np.float32) - low) * (255 / (high - low or 1)), np.uint8)


def _picture(title: str, pixels: Array, device: Any = (), exact: Any = ()) -> Picture:
    Image.fromarray(np.atleast_2d(pixels)).save(file := io.BytesIO(), "PNG")
    height, width = np.atleast_2d(pixels).shape[:2]
    png = base64.b64encode(file.getvalue()).decode()
    return Picture(
        title=title, png=png, width=width, height=height, device_boxes=device, float_boxes=exact
    )
