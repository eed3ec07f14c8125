"""Top-1 accuracy of a classifier, for float and for the device."""

import math
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path

import numpy as np

from armsdk.data.csv_file import read_label_column
from armsdk.data.csv_rows import as_number
from armsdk.data.folders import kind_of
from armsdk.data.items import Data, is_path
from armsdk.data.labels import UNLABELLED, Label, Labels, NotClassesError, label_names
from armsdk.data.samples import blaming, load_if_file
from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import InputError
from armsdk.program.interface import model_spec
from armsdk.program.plan import Array, Program, Sample
from armsdk.report.model import TaskAccuracy

_FEWEST_LABELS = 20
_MOST_LUCK = (
    0.2  # Of the way from chance to all right, so that few labels do not fail a weak model.
)


def read_labels(
    data: Data, classes: Sequence[str] | None, program: Program, recordings: Sequence[Sized]
) -> Array:
    """One class index for each row of scores in the first output, or for each recording."""
    origin, labels = _given_labels(data)
    shape = model_spec(program.outputs[0]).shape
    if not shape or shape[-1] < 2:
        raise InputError(f"--labels needs class scores in the last axis, but output_0 is {shape}.")
    ends = np.cumsum([len(recording) for recording in recordings]) * math.prod(shape[:-1])
    is_by_recording = len(labels) == len(recordings) > 1
    if len(labels) != ends[-1] and not is_by_recording:
        raise InputError(
            f"{origin} holds {len(labels)} values, but the inputs need {ends[-1]} labels: "
            "one class index for each, not one-hot rows."
        )
    if not classes and not set(labels) <= set(range(shape[-1])):
        raise InputError(
            f"{origin} must hold class indices from 0 to {shape[-1] - 1}, or --classes their names."
        )
    spread = np.full(ends[-1], UNLABELLED)
    with blaming(origin):
        spread[ends - 1 if is_by_recording else ...] = Labels(labels, classes).indices(shape[-1])[0]
    return spread


def labels_of_data(labels: Labels, program: Program, samples: int) -> tuple[Array | None, str]:
    """The class indices of labels that came with the inputs, if they suit the model, and a note."""
    shape = model_spec(program.outputs[0]).shape
    unused = "The labels of the inputs are not used"
    if not shape or shape[-1] < 2 or len(labels.values) != samples * math.prod(shape[:-1]):
        return None, f"{unused}: output_0 is {shape}, not one row of class scores for each."
    try:
        return labels.indices(shape[-1])
    except NotClassesError as error:
        return None, f"{unused}: {error}"


def task_accuracy(
    labels: Array, actual: Sequence[Sample], exact: Sequence[Sample] | None
) -> TaskAccuracy:
    labelled = labels != UNLABELLED
    labels, device = labels[labelled], _classes(actual)[labelled]
    floats = _classes(exact)[labelled] if exact else None
    return TaskAccuracy(
        count=labels.size,
        device_top1=float(np.mean(device == labels)),
        float_top1=None if floats is None else float(np.mean(floats == labels)),
        agreement=None if floats is None else float(np.mean(floats == device)),
    )


def guessing(labels: Array, actual: Sequence[Sample]) -> str | None:
    """Says so if the same answers, dealt out at random, would be right about as often."""
    labelled = labels != UNLABELLED
    labels, answers = labels[labelled], _classes(actual)[labelled]
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2 or labels.size < _FEWEST_LABELS:
        return None
    top1 = float(np.mean(answers == labels))
    chance = float(np.mean(answers[:, None] == classes, axis=0) @ counts / labels.size)
    # Where nearly all labels are one class, even a perfect model is little better than chance.
    most_luck = _MOST_LUCK * (1 - chance)
    if top1 > chance + min(2 * math.sqrt(chance * (1 - chance) / labels.size), most_luck):
        return None
    return (
        f"The top-1 of output_0 is {top1:.1%}, and guessing would give {chance:.1%}. "
        "The model was useless when it came, or the inputs are not scaled as it expects, "
        "or the labels number its classes in another order."
    )


def _given_labels(data: Data) -> tuple[str, list[Label]]:
    if is_path(data) and kind_of(Path(data)) == "CSV file":
        with blaming(data):
            origin, cells = str(data), read_label_column(Path(data))
        data = [cell if (number := as_number(cell)) is None else number for cell in cells]
    else:
        origin, data = load_if_file(data, "labels")
    if isinstance(data, dict):
        if len(data) != 1 and "labels" not in data:
            raise InputError(f"{origin} holds several arrays. Name the right one `labels`.")
        data = data.get("labels", next(iter(data.values())))
    given = as_array(data).reshape(-1).tolist() if is_tensor(data) else data
    each = list(map(label_names, given)) if isinstance(given, Iterable) else [None]
    if None in each:
        raise InputError(f"{origin} must hold class indices, as whole numbers.")
    return origin, [label for labels in each for label in labels or ()]


def _classes(samples: Sequence[Sample]) -> Array:
    return np.concatenate([sample[0].argmax(axis=-1).reshape(-1) for sample in samples])
