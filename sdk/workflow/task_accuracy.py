"""Top-1 accuracy of a classifier, for float and for the device."""

import math

import numpy as np

from armsdk.data.samples import Data, as_array, is_tensor, load_if_file
from armsdk.errors import InputError
from armsdk.program.interface import model_spec
from armsdk.program.plan import Array, Program, Sample
from armsdk.report.model import TaskAccuracy


def read_labels(data: Data, program: Program, samples: int) -> Array:
    """One class index for each row of scores in the first output."""
    origin, data = load_if_file(data, "labels")
    shape = model_spec(program.outputs[0]).shape
    if not shape or shape[-1] < 2:
        raise InputError(f"--labels needs class scores in the last axis, but output_0 is {shape}.")
    if isinstance(data, dict):
        if len(data) != 1 and "labels" not in data:
            raise InputError(f"{origin} holds several arrays. Name the right one `labels`.")
        data = data.get("labels", next(iter(data.values())))
    try:
        labels = as_array(data) if is_tensor(data) else np.array([int(item) for item in data])
    except (TypeError, ValueError):
        raise InputError(f"{origin} must hold one integer class for each sample.") from None
    count = samples * math.prod(shape[:-1])
    if labels.size != count:
        raise InputError(
            f"{origin} holds {labels.size} values, but the inputs need {count} labels: "
            "one class index for each, not one-hot rows."
        )
    if labels.dtype.kind not in "iuf" or not np.isin(labels, np.arange(shape[-1])).all():
        raise InputError(f"{origin} must hold class indices from 0 to {shape[-1] - 1}.")
    return labels.reshape(-1)


def task_accuracy(labels: Array, actual: list[Sample], exact: list[Sample] | None) -> TaskAccuracy:
    device = _classes(actual)
    return TaskAccuracy(
        count=labels.size,
        device_top1=float(np.mean(device == labels)),
        float_top1=float(np.mean(_classes(exact) == labels)) if exact else None,
        agreement=float(np.mean(_classes(exact) == device)) if exact else None,
    )


def _classes(samples: list[Sample]) -> Array:
    return np.concatenate([sample[0].argmax(axis=-1).reshape(-1) for sample in samples])
