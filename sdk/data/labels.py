"""The labels that come with data, and the one way in which they become a model's classes."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import InputError
from armsdk.program.plan import Array
from armsdk.support.names import some_of

UNLABELLED = -1  # For all steps of a recording but its last.

Label: TypeAlias = (
    str | int
)  # A number from Python or a tensor is the index of a class. Text is a name.

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,18})(?:[.,]0*)?", re.ASCII)
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
_ADVICE = (
    "Name the model's classes in order with --classes, such as no,yes or 0..9, "
    "or add --ignore-labels."
)


class NotClassesError(InputError):
    """The labels cannot be those of this model's classes."""


class Labels(Struct, frozen=True):
    values: Sequence[Label | None]  # One for each row of scores; None where there is no label.
    classes: Sequence[str] | None = None  # As the user named them.
    folders: Sequence[str] = ()  # An empty one keeps its place in the numbering.
    doubt: str | None = None  # Why other labels than these may be meant.

    def indices(self, class_count: int) -> tuple[Array, str]:
        """Give the class of each value, and a sentence on how the names were numbered."""
        names = {value: spelling(value) for value in self.values if value is not None}
        order = self._order(set(names.values()), class_count)
        numbers = {name: index for index, name in enumerate(order)}
        indices = [UNLABELLED if x is None else numbers[names[x]] for x in self.values]
        if order == _numbers_below(class_count):
            return np.array(indices), "The labels are class numbers."
        listed = some_of([f"{name}={index}" for name, index in numbers.items()])
        return np.array(indices), f"The labels are numbered {listed}."

    def _order(self, found: set[str], count: int) -> list[str]:
        """The name of each of the model's classes."""
        classes, numbers = list(map(spelling, self.classes or ())), _numbers_below(count)
        if len(classes) > count:
            raise NotClassesError(f"{len(classes)} classes are named, and the model has {count}.")
        if classes and found <= set(classes):
            return classes
        if self.doubt:
            raise InputError(f"{self.doubt} {_ADVICE}")
        are_indices = not any(isinstance(value, str) for value in self.values)
        if are_indices and found <= set(numbers):
            return numbers
        if classes and (any(map(_is_number, classes)) or not all(map(_is_number, found))):
            raise InputError(_not_among(found, classes))
        known = found | set(map(spelling, self.folders))
        if "0" in known and known <= set(numbers):
            return numbers
        order = sorted(known, key=int) if all(map(_is_number, known)) else sorted(known)
        both = f"the model has {count} classes, and the data has {len(order)}: {some_of(order)}."
        if len(order) > count or len(order) == 1:
            raise NotClassesError(both)
        if len(order) < count or (are_indices and "-1" in known):  # That may stand for no label.
            raise InputError(f"Which class each label means is not plain: {both} {_ADVICE}")
        _refuse_unknown_order(order)
        return order


def label_names(label: Any) -> list[Label] | None:
    """A label or a batch of them. None for any other target, such as a mask."""
    if is_tensor(label):
        array = as_array(label)
        if sum(extent > 1 for extent in array.shape) > 1:
            return None
        label = array.reshape(-1).tolist()
    names = list(map(_as_label, label if isinstance(label, list | tuple) else [label]))
    return None if None in names else [name for name in names if name is not None]


def _as_label(value: object) -> Label | None:
    if isinstance(value, str):
        return None if re.fullmatch(r"([-+]?\d*[.,]\d*[1-9]\d*)?", value) else value
    return int(value) if isinstance(value, int | float) and float(value).is_integer() else None


def spelling(label: Label) -> str:
    """1, 01 and 1.0 are one name. macOS stores accents apart from their letters."""
    number = _WHOLE_NUMBER.fullmatch(str(label))
    return str(int(number[1])) if number else unicodedata.normalize("NFC", str(label))


def _is_number(name: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(name))


def _numbers_below(count: int) -> list[str]:
    return list(map(str, range(count)))


def _not_among(found: set[str], classes: Sequence[str]) -> str:
    name = min(found - set(classes))
    cause = " It is not UTF-8, so save the data as that." if _NOT_UTF_8.search(name) else ""
    return f"The label '{some_of([name])}' is not among the classes: {some_of(classes)}.{cause}"


def _refuse_unknown_order(names: Sequence[str]) -> None:
    """Any encoding has its other letters after ASCII's, but each has them in its own order."""
    for pair in pairwise(names):
        letters = next((both for both in zip(*pair, strict=False) if both[0] != both[1]), "  ")
        if all(map(_NOT_UTF_8.match, letters)):
            raise InputError(
                f"The labels {some_of(pair)} are not UTF-8, so their order is not known. "
                "Save the data as UTF-8."
            )
