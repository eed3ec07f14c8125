"""A module does not say what shape it takes, so its example comes from the first of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armsdk.data import items
from armsdk.data.csv_file import read_table
from armsdk.data.files import read_tensor_file
from armsdk.data.folders import kind_of, list_folder
from armsdk.data.images import ImageReader, decode_image
from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.data.samples import blaming
from armsdk.data.sound import decode_sound
from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec

Tensors = Sequence[Any]


def possible_examples(data: Data, preparation: Preparation) -> Iterator[Tensors]:
    """The ways to read the first sample, likeliest first. The module will run on one of them."""
    if preparation.audio or preparation.camera:
        raise InputError(
            "With --audio or --camera the inputs do not show the shape that the model takes. Give "
            "torch.export.export(module, (example,)) or a model file in the module's place."
        )
    if items.is_path(data):
        yield from _of_file(Path(data), preparation)
    elif is_tensor(data) or isinstance(data, tuple | Mapping):
        yield from _of_item(data, preparation, False)
    else:
        is_torch = items.is_loader(data) or items.is_dataset(data)
        is_batched = items.is_loader(data) and data.batch_sampler is not None
        with blaming("`inputs`"):
            first = next(items.iterate(data), ())
        yield from _of_item(first, preparation, is_torch, is_batched)


def _of_item(
    item: Any, preparation: Preparation, is_torch: bool, is_batched: bool = False
) -> Iterator[Tensors]:
    if items.is_path(item):
        yield from _of_file(Path(item), preparation)
        return
    if items.is_image(item):
        yield from _of_image(item, preparation)
        return
    if isinstance(item, Mapping):
        item = list(items.split_label(item, 0)[0].values())
    parts = list(item) if isinstance(item, tuple | list) else [item]
    if parts and not is_tensor(parts[0]):
        if parts[0] is not item:
            yield from _of_item(parts[0], preparation, is_torch, is_batched)
        return
    if not is_torch and all(map(is_tensor, parts)):
        yield parts
    # The last may be a label, or all but the first may be later steps of a recording.
    is_batched |= len(parts) > 1 and is_tensor(parts[-1]) and len(parts[-1].shape) == 1
    for tensors in (parts[:-1], parts, parts[:1]):
        if tensors and all(map(is_tensor, tensors)):
            arrays = list(map(as_array, tensors))
            forms = [[a[np.newaxis] for a in arrays], arrays]
            if is_batched and all(array.ndim > 1 for array in arrays):
                forms.insert(0, [array[:1] for array in arrays])
            is_bare_recording = len(parts) > 2 and len(tensors) == 1
            yield from reversed(forms) if is_bare_recording else forms
            yield from _inside(arrays)


def _inside(arrays: Tensors) -> Iterator[Tensors]:
    """The leading axes may be those of samples, or of recordings and their steps."""
    for _ in range(2):
        if all(array.ndim > 1 and array.size for array in arrays):
            yield [array[:1] for array in arrays]
            arrays = [array[0] for array in arrays]
            yield arrays


def _of_file(path: Path, preparation: Preparation) -> Iterator[Tensors]:
    path = list_folder(path).files[0] if path.is_dir() else path
    kind = kind_of(path)
    if kind in (None, "tensor file") or not path.is_file():
        yield from possible_examples(read_tensor_file(path), preparation)
        return
    with blaming(path):
        if kind == "image":
            examples = list(_of_image(decode_image(path), preparation))
        else:
            if kind == "WAV file":
                values = decode_sound(path)[0].mean(axis=1)
            else:
                values = read_table(path, preparation).values[0]
            arrays = preparation.preprocessed(values, "it") if preparation.preprocess else [values]
            # Conv1d would take a batch of one waveform for a channel without a batch.
            is_waveform = kind == "WAV file" and not preparation.preprocess
            examples = _with_leading_axes(arrays, (2, 1, 0) if is_waveform else (1, 0, 2))
    yield from examples


def _of_image(image: Any, preparation: Preparation) -> Iterator[Tensors]:
    for channels in (3, 1):
        spec = TensorSpec((1, channels, image.height, image.width), np.dtype(np.float32))
        cleaned = ImageReader([spec], preparation).cleaned(image)
        if not preparation.preprocess:
            yield [np.zeros((1, channels, cleaned.height, cleaned.width), np.float32)]
            continue
        try:
            yield from _with_leading_axes(preparation.preprocessed(cleaned, "a PIL image"))
        except InputError:
            if channels == 3:
                raise


def _with_leading_axes(arrays: Tensors, counts: Sequence[int] = (1, 0, 2)) -> list[Tensors]:
    return [[a.reshape((1,) * count + a.shape) for a in arrays] for count in counts]
