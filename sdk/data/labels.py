"""The labels that come with data: names of folders, a column, or the last part of each item."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import InputError
from armsdk.program.plan import Array

UNLABELLED = -1  # For all steps of a recording but its last.


class Labels(Struct, frozen=True):
    values: list[str | None]  # One for each row of scores; None where there is no label.
    names: list[str]  # Every class that the data knows of.
    in_model_order: bool = False

    def indices(self, class_count: int) -> tuple[Array, str]:
        """Give the class of each value, and a sentence on how the names were numbered."""
        names, remark = self.names, ""
        are_numbers = all(name.isdecimal() for name in names)
        if are_numbers and not self.in_model_order and max(map(int, names)) < class_count:
            numbers = {name: int(name) for name in names}
            return self._numbered(numbers), "The labels are class numbers."
        if len(names) > class_count or len(names) == 1:
            raise InputError(
                f"the model has {class_count} classes, and the data has {len(names)} "
                f"({_some(names)}). --classes names the model's classes in order."
            )
        if not self.in_model_order:
            names = sorted(names, key=int) if are_numbers else sorted(names)
            if len(names) < class_count:
                remark = (
                    f" The model has {class_count} classes and the data only {len(names)}, so "
                    "top-1 is right only if these are its first. --classes names them all."
                )
        numbers = {name: index for index, name in enumerate(names)}
        numbering = _some([f"{name}={index}" for name, index in numbers.items()])
        return self._numbered(numbers), f"The labels are numbered {numbering}.{remark}"

    def _numbered(self, numbers: dict[str, int]) -> Array:
        return np.array([UNLABELLED if name is None else numbers[name] for name in self.values])


def make_labels(
    values: list[str | None], folders: Sequence[str], classes: Sequence[str] | None
) -> Labels:
    values = [value and _composed(value) for value in values]
    folders, classes = list(map(_composed, folders)), list(map(_composed, classes or ()))
    found = sorted({value for value in values if value is not None})
    unknown = [name for name in found if name not in classes]
    if not classes or (unknown and all(name.isdecimal() for name in found)):
        return Labels(values, sorted({*found, *folders}))
    if unknown:
        raise InputError(f"the label {unknown[0]!r} is not among the classes: {_some(classes)}.")
    return Labels(values, list(classes), in_model_order=True)


def label_names(label: Any) -> list[str] | None:
    """A label or a batch of them as text. None for any other target, such as a mask."""
    if is_tensor(label):
        array = as_array(label)
        if sum(extent > 1 for extent in array.shape) > 1:
            return None
        label = array.reshape(-1).tolist()
    names = list(map(_name, label if isinstance(label, list | tuple) else [label]))
    return None if None in names else list(filter(None, names))


def _name(value: object) -> str | None:
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except ValueError:
        return str(value) or None
    return str(int(number)) if number.is_integer() and number >= 0 else None


def _composed(name: str) -> str:
    """macOS stores the accents of a folder's name apart from their letters."""
    return unicodedata.normalize("NFC", name)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + "..." * (len(names) > 12)
