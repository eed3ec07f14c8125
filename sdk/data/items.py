"""Takes apart what Python code gives as data: a Dataset, a DataLoader or any other iterable."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from PIL import Image

from armsdk.data.tensors import is_tensor
from armsdk.errors import InputError

# A file or folder, a tensor, a tuple or dictionary of tensors, or any other iterable of those.
Data: TypeAlias = Any

_LABEL_KEYS = ("label", "labels", "target")


class Rewindable:
    """An iterator whose first item can be looked at without using it up."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._iterator = iterator
        self._first: list[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._first is None:
            self._first = list(itertools.islice(self._iterator, 1))
        return itertools.chain(self._first, self._iterator)


def rewindable(data: Data) -> Data:
    return Rewindable(data) if isinstance(data, Iterator) else data


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_image(value: object) -> bool:
    return isinstance(value, Image.Image)


def is_group(value: object) -> bool:
    return isinstance(value, tuple | list | Mapping)


def is_loader(data: Data) -> bool:
    """Whether it is a DataLoader, whose items are batches unless it says otherwise."""
    return hasattr(data, "dataset") and hasattr(data, "batch_sampler")


def is_dataset(data: Data) -> bool:
    """Whether it has numbered items and no iterator, as a map-style Dataset does."""
    return hasattr(data, "__getitem__") and not isinstance(data, Iterable)


def iterate(data: Data) -> Iterator[Any]:
    if is_dataset(data) and hasattr(data, "__len__"):
        return map(data.__getitem__, range(len(data)))  # It need not raise at its end.
    if isinstance(data, bytes) or not (isinstance(data, Iterable) or is_dataset(data)):
        raise InputError(f"expected tensors, but found a {type(data).__name__}.")
    iterator: Iterator[Any] = iter(data)
    return iterator


def is_recording(item: Any, input_count: int, *, may_be_bare: bool) -> bool:
    """Whether an item is a list of samples. With `may_be_bare`, they need no tuples round them."""
    if not isinstance(item, tuple | list) or not item:
        return False
    if all(map(is_group, item)):
        return True
    is_pair = isinstance(item, tuple) and len(item) == 2  # An input and its target.
    return (
        may_be_bare
        and input_count == 1
        and len(item) > 1
        and not is_pair
        and all(is_tensor(part) and part.shape == item[0].shape for part in item)
    )


def split_label(item: Any, input_count: int) -> tuple[Any, Any]:
    """Give an item without its label, and the label or None."""
    if isinstance(item, Mapping):
        key = next((key for key in _LABEL_KEYS if key in item), None)
        if key and len(item) > 1:
            return {name: value for name, value in item.items() if name != key}, item[key]
    elif isinstance(item, tuple | list) and not all(map(is_group, item)):
        if len(item) == 2 and not is_tensor(item[0]):
            return item[0], item[1]
        if len(item) == input_count + 1:
            return item[:-1], item[-1]
    return item, None
