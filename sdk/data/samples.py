"""Reads whatever the user gave as data into samples that fit a model, or says why it cannot."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from armsdk.data import items
from armsdk.data.collector import Collector
from armsdk.data.files import read_tensor_file
from armsdk.data.folder_labels import FolderLabels
from armsdk.data.folders import FORMATS, MAX_DEPTH, FileKind, FolderContents, kind_of, list_folder
from armsdk.data.images import ImageReader, decode_image
from armsdk.data.items import Data
from armsdk.data.labels import Labels
from armsdk.data.preparation import Preparation
from armsdk.data.sample_set import SampleSet
from armsdk.data.sensors import FrameReader, front_for, model_inputs, seeded
from armsdk.data.sound import SoundReader
from armsdk.data.tables import TableReader
from armsdk.data.tensors import Fitter, Role, arrays_by_name, is_tensor
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array, Sample
from armsdk.stages.fronts import Front, SoundFront

MAX_ITEMS = 1_000_000  # An iterable may have no end.

_OWN_INPUTS = 8


@dataclass(frozen=True)
class DataSet:
    samples: SampleSet[Sample]
    labels: Labels | None = None
    notes: tuple[str, ...] = ()  # What was done to the data.
    first_at_rate: dict[int, Path] = field(default_factory=dict)  # The rate of its sound.
    columns: tuple[str, ...] = ()  # The names that its tables give the model's values.
    raw: SampleSet[Sample] | None = None  # The frames or the sound that the samples were made from.
    is_seeded: bool = False


@dataclass(frozen=True)
class Intake:
    """What a model takes, and how data is to be made into that."""

    specs: Sequence[TensorSpec]
    has_state: bool = False
    preparation: Preparation = field(default_factory=Preparation)
    # By their places, further inputs in the data, which the model was built for one value of.
    fixed: Mapping[int, Array] = field(default_factory=dict)
    takes_raw: bool = False  # `specs` are the front end's, and not the model's.

    @cached_property
    def front(self) -> Front | None:
        return None if self.takes_raw else front_for(self.specs, self.preparation, self.has_state)

    def raw_stand_in(self, calibration: DataSet | None) -> DataSet:
        """Inputs for a front end, where none are given."""
        assert self.front
        if calibration is None or calibration.raw is None:
            raw = seeded(self.front)
            return DataSet(model_inputs(self.front, raw), raw=raw, is_seeded=True)
        raw = calibration.raw.sequences[0][: max(_OWN_INPUTS, self.front.memory)]
        return DataSet(model_inputs(self.front, raw), raw=raw)

    def _through_front(self, front: Front, data: Data, role: Role, like: DataSet | None) -> DataSet:
        given, is_sound = self.preparation, isinstance(front, SoundFront)
        if role == "calibration":  # That may also be the model's own tensors.
            plain = replace(
                self, preparation=Preparation(preprocess=_no_sensor_data), takes_raw=True
            )
            with suppress(InputError):
                return plain.read(data, role)
        preparation = structs.replace(given, scale=None, mean=None, std=None, fit_length=True)
        if given.audio:
            preparation = structs.replace(preparation, sample_rate=given.audio.sample_rate)
        spec = replace(front.raw, quantization=None)
        found = Intake([spec], self.has_state or is_sound, preparation, takes_raw=True).read(
            data, role, like
        )
        thins = role == "calibration" and not self.has_state
        return replace(
            found, samples=model_inputs(front, found.samples, thins=thins), raw=found.samples
        )

    def read(self, data: Data, role: Role, like: DataSet | None = None) -> DataSet:
        """Give at least one sample. Sound must have the rate of `like`, and tables its columns."""
        if self.front:
            return self._through_front(self.front, data, role, like)
        if self.fixed:
            return self._without_fixed(data, role, like)
        reader = _Reader(self, role, like or DataSet(SampleSet.of([])))
        origin = os.fspath(data) if items.is_path(data) else f"`{role}`"
        if items.is_path(data):
            reader.add_path(Path(data))
        else:
            with blaming(origin):
                reader.add_all(data)
        with blaming(origin):
            result = reader.finish(origin)
        if not result.samples:
            raise InputError(f"{origin} holds no samples. Give at least one.")
        return result

    def _without_fixed(self, data: Data, role: Role, like: DataSet | None) -> DataSet:
        specs = list(self.specs)
        for place, value in sorted(self.fixed.items()):
            specs.insert(place, TensorSpec(value.shape, value.dtype))
        whole = replace(self, specs=specs, fixed={}).read(data, role, like)
        for place, value in self.fixed.items():
            for sample in (sample for sample in whole.samples if sample[place] != value):
                raise InputError(
                    f"input_{place} chooses a branch of the model, so it must be the same in all "
                    f"the data. It is both {value.item()} and {sample[place].item()}."
                )
        kept = [place for place in range(len(specs)) if place not in self.fixed]
        return replace(whole, samples=whole.samples.map(lambda x: tuple(x[i] for i in kept)))


def _no_sensor_data(_: object) -> None:
    raise InputError("it is an image or a sound.")


def read_samples(data: Data, specs: Sequence[TensorSpec], role: Role) -> list[Sample]:
    """For a few samples of a model without state, and with nothing to be done to them."""
    return list(Intake(specs).read(data, role).samples)


def load_if_file(data: Data, name: str) -> tuple[str, Data]:
    """Give what to call the data in a message, and the data itself."""
    if items.is_path(data):
        return os.fspath(data), read_tensor_file(Path(data))
    return f"`{name}`", data


@contextmanager
def blaming(origin: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error.__cause__


class _Reader:
    def __init__(self, intake: Intake, role: Role, like: DataSet) -> None:
        self._specs, self._has_state, self._role = intake.specs, intake.has_state, role
        self._preparation = intake.preparation
        self._fitter = Fitter(intake.specs, role, intake.has_state, bool(intake.preparation.audio))
        self._collector = Collector(self._fitter)
        self._first_at_rate, self._columns = dict(like.first_at_rate), like.columns
        self._folders: list[FolderLabels] = []
        self._depth = 0
        self._counts: dict[FileKind, int] = {}
        self._listings: list[FolderContents] = []
        self._keeps_pixels = False

    @cached_property
    def _images(self) -> ImageReader:
        camera = self._preparation.camera
        return FrameReader(camera) if camera else ImageReader(self._specs, self._preparation)

    @cached_property
    def _sound(self) -> SoundReader:
        return SoundReader(self._specs, self._preparation, self._has_state, self._first_at_rate)

    @cached_property
    def _tables(self) -> TableReader:
        return TableReader(self._specs, self._preparation, self._columns)

    def add_path(self, path: Path) -> None:
        listing = list_folder(path) if path.is_dir() else None
        if (
            listing
            and listing.kind == "image"
            and not (self._preparation.preprocess or self._preparation.camera)
        ):
            # Pixels take a quarter of the room of floats, so they are normalized on the way out.
            self._keeps_pixels = True
            pixels = [TensorSpec(spec.shape, np.dtype(np.uint8)) for spec in self._specs]
            self._collector = Collector(replace(self._fitter, specs=pixels))
        if listing:
            self._add_folder(listing)
        else:
            self._add_file(path)

    def add_all(self, data: Data) -> None:
        if is_tensor(data) or items.is_image(data):
            self._add_item(data)
        elif isinstance(data, Mapping):
            self._add_arrays(data)
        else:
            self._add_items(data)

    def finish(self, origin: str) -> DataSet:
        samples, values, left_over = self._collector.finish()
        if self._keeps_pixels:
            images, fitter = self._images, self._fitter
            samples = samples.map(lambda pixels: fitter.fit([images.normalized(*pixels)])[0][0])
            samples[0]  # Refuses a --mean or --std that does not suit them.
        steps, labels = self._steps(len(samples.sequences)), None
        if left_over:
            steps.append(f"the last {left_over} left out, as too few for the model's batch")
        uses_labels = self._role == "inputs" and not self._preparation.ignore_labels
        if uses_labels and self._collector.has_labels:
            if self._collector.labels_are_classes:
                folders = [name for found in self._folders for name in found.names]
                doubt = next(filter(None, (found.doubt for found in self._folders)), None)
                # A file's own labels go before its folder's name.
                are_of_folders = set(values) - {None} <= set(folders)
                found = (folders, doubt) if are_of_folders else ()
                labels = Labels(values, self._preparation.classes, *found)
            else:
                steps.append("its targets left out, since they are not one class for each sample")
        heading = self._role.capitalize() + (f" from {origin}" if origin[0] != "`" else "")
        notes = (f"{heading}: {'; '.join(steps)}.",) if steps else ()
        columns = self._tables.names if "CSV file" in self._counts else ()
        return DataSet(samples, labels, notes, self._first_at_rate, columns)

    def _add_folder(self, listing: FolderContents) -> None:
        self._listings.append(listing)
        self._folders.append(labels := FolderLabels(listing, self._preparation.classes))
        # Images are the frames of a recording, and any other file is a whole one.
        groups = itertools.groupby(
            listing.files, lambda file: file.parent if listing.kind == "image" else file
        )
        for _, group in groups:
            files = list(group)
            with self._collector.recording(labels.of(files[0])):
                for file in files:
                    self._add_file(file)

    def _add_file(self, path: Path) -> None:
        kind = kind_of(path)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if kind is None:
            raise InputError(f"{path} is not a data file that armsdk reads: {FORMATS}.")
        self._counts[kind] = self._counts.get(kind, 0) + 1
        content = read_tensor_file(path) if kind == "tensor file" else None
        with blaming(path):
            if kind == "image":
                self._add_image(decode_image(path))
            elif kind == "WAV file":
                self._collector.add(self._sound.tensors(path), regroup=True)
            elif kind == "CSV file":
                for tensors, label in self._tables.rows(path):
                    self._collector.add(tensors, label, regroup=True)
            else:
                self.add_all(content)

    def _add_image(self, image: Any) -> None:
        images = self._images
        tensors = [images.pixels(image)] if self._keeps_pixels else images.tensors(image)
        self._collector.add(tensors, regroup=True)

    def _add_arrays(self, arrays: Mapping[Any, Any]) -> None:
        names = self._fitter.names
        if self._has_state and len(names) == 1 < len(arrays) and names[0] not in arrays:
            for array in arrays.values():
                with self._collector.recording():
                    self._collector.add([array])
        else:
            self._collector.add(arrays_by_name(arrays, names))

    def _add_items(self, data: Data) -> None:
        count = len(self._specs)
        iterator = items.iterate(data)
        is_torch = items.is_loader(data) or items.is_dataset(data)
        if isinstance(data, tuple) and self._is_labelled_sample(data):
            iterator = iter([data])
        elif count > 1:  # It may be the tensors of one sample.
            first = list(itertools.islice(iterator, 1))
            is_sample = any(map(is_tensor, first))
            iterator = (
                iter([(*first, *iterator)]) if is_sample else itertools.chain(first, iterator)
            )
        # In a list of recordings, one of a single step looks like a sample.
        all_recordings = isinstance(data, list) and any(map(self._is_recording, data))
        for number, item in enumerate(iterator):
            if number == MAX_ITEMS:
                raise InputError(f"it has more than {MAX_ITEMS:,} items, the limit. Give fewer.")
            if not is_torch and self._is_recording(item):
                self._add_recording(item)
            else:
                with self._collector.recording() if all_recordings else nullcontext():
                    self._add_item(item, items.is_dataset(data), regroup=is_torch)

    def _add_item(self, item: Any, may_be_whole: bool = False, *, regroup: bool = False) -> None:
        """A sample, a batch or a file. With `may_be_whole`, several steps are a recording."""
        label = None
        if self._role != "expected":
            item, label = items.split_label(item, len(self._specs))
        if isinstance(item, tuple | list) and len(item) == 1 and not is_tensor(item[0]):
            item = item[0]
        if items.is_path(item) and Path(item).is_dir():
            self._add_folder(list_folder(Path(item)))
        elif items.is_image(item) or (items.is_path(item) and kind_of(Path(item)) == "image"):
            self._counts["image"] = self._counts.get("image", 0) + 1
            with nullcontext() if items.is_image(item) else blaming(item):
                image = item if items.is_image(item) else decode_image(Path(item))
                self._collector.add(self._images.tensors(image), label, regroup=True)
        elif items.is_path(item):
            with self._collector.recording(label):
                self._add_file(Path(item))
        elif self._is_recording(item):
            self._add_recording(item, label)
        elif is_tensor(item) or items.is_group(item):
            tensors = self._tensors(item)
            if may_be_whole and self._has_state and len(self._fitter.fit(tensors)[0]) > 1:
                with self._collector.recording(label):
                    self._collector.add(tensors)
            else:
                self._collector.add(tensors, label, regroup=regroup or label is not None)
        else:
            self._add_recording(items.iterate(item), label)

    def _add_recording(self, steps: Any, label: Any = None) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"its lists lie more than {MAX_DEPTH} deep in each other.")
        with self._collector.recording(label):
            for step in steps:
                self._add_item(step)
        self._depth -= 1

    def _tensors(self, item: Any) -> Sequence[Any]:
        if isinstance(item, Mapping):
            return arrays_by_name(item, self._fitter.names)
        tensors = [item] if is_tensor(item) else item
        if not all(map(is_tensor, tensors)):
            found = next(type(part).__name__ for part in tensors if not is_tensor(part))
            raise InputError(f"a sample must hold only tensors, but one holds a {found}.")
        return tensors

    def _is_recording(self, item: Any) -> bool:
        return items.is_recording(item, len(self._specs), may_be_bare=self._has_state)

    def _is_labelled_sample(self, data: tuple[Any, ...]) -> bool:
        """As (images, labels) is, but not two samples."""
        *tensors, last = data or (None,)
        return (
            len(tensors) == len(self._specs)
            and all(map(is_tensor, tensors))
            and (isinstance(last, int) or (is_tensor(last) and not self._fitter.fits([last])))
        )

    @property
    def _decoded(self) -> list[FileKind]:
        return [kind for kind in self._counts if kind != "tensor file"]

    def _steps(self, recordings: int) -> list[str]:
        """What was done, in words. Tensors that are taken as they are need none."""
        steps = []
        for kind in self._decoded:
            count = self._counts[kind]
            reader = self._images if kind == "image" else self._sound
            done = self._tables.steps() if kind == "CSV file" else reader.steps()
            steps += [f"{count} {kind}{'s' * (count != 1)}", *done]
        if not self._decoded and self._preparation.normalizes:
            steps.append("tensors, to which --scale, --mean and --std do not apply")
        if others := [file for listing in self._listings for file in listing.others]:
            steps.append(f"{len(others)} of another kind skipped, such as {others[0].name}")
        if self._collector.has_recordings and recordings > 1:
            steps.append(f"{recordings} recordings, each from the model's first state")
        return steps
