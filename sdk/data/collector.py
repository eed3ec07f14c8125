"""Gathers tensors as they come into whole samples, with their labels and recordings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from armsdk.data.labels import Label, label_names
from armsdk.data.sample_set import SampleSet, Spool
from armsdk.data.tensors import Fitter, ShapeError
from armsdk.errors import InputError
from armsdk.program.plan import Sample


class Collector:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter = fitter
        self.has_labels = False
        self.labels_are_classes = True
        self.has_recordings = False
        self._labels: list[Label | None] = []  # One for each row of a batch.
        self._spool = Spool(fitter.stored_specs)
        self._is_recording = False
        # A model with a fixed batch size may be given the rows of its batches in any grouping.
        sizes = {spec.shape[0] if len(spec.shape) > 1 else 1 for spec in fitter.specs}
        self._batch = sizes.pop() if len(sizes) == 1 else 1
        self._row_fitter = replace(
            fitter, specs=[replace(spec, shape=(1, *spec.shape[1:])) for spec in fitter.specs]
        )
        self._rows: list[Sample] = []

    @property
    def count(self) -> int:
        return self._spool.count

    def add(self, tensors: Sequence[Any], label: Any = None, *, regroup: bool = False) -> None:
        """Take one sample or many. `label` is one for all of them, or one for each."""
        first = len(self._labels)
        try:
            samples, length = self.fitter.fit(tensors)
        except ShapeError as error:
            if not regroup or self._batch == 1:
                raise
            try:
                self._add_rows(self._row_fitter.fit(tensors)[0])
            except ShapeError:
                raise error from None
            length = None
        else:
            self._add_samples(samples, length)
        self._label(first, label, length and length * self._batch)

    @contextmanager
    def recording(self, label: Any = None) -> Iterator[None]:
        """What is added inside starts from the model's first state, as does what follows it."""
        first, is_outermost = len(self._labels), not self._is_recording
        self._is_recording = True
        self._reset_state(is_outermost)
        yield
        self._reset_state(is_outermost)
        self._is_recording = not is_outermost
        # A file's own labels go before its folder's name.
        if all(own is None for own in self._labels[first:]):
            self._label(first, label, len(self._labels) - first if self.fitter.has_state else None)

    def finish(self) -> tuple[SampleSet[Sample], list[Label | None], int]:
        """Give the samples, their labels, and how many rows were too few for a last batch."""
        if self._rows and not self.count:
            raise InputError(
                f"the model takes batches of {self._batch}, and there are only {len(self._rows)}."
            )
        return self._spool.finish(), self._labels[: self.count * self._batch], len(self._rows)

    def _reset_state(self, condition: bool) -> None:
        if condition and self.fitter.has_state:
            self.has_recordings = True
            self._spool.start_recording()

    def _add_samples(self, samples: list[Sample], length: int | None) -> None:
        for index, sample in enumerate(samples):
            self._reset_state(length is not None and index % length == 0)
            if self._rows:
                rows = range(self._batch)
                self._add_rows([tuple(array[row : row + 1] for array in sample) for row in rows])
            else:
                self._spool.append(sample)
                self._labels += [None] * self._batch
        self._reset_state(length is not None)

    def _add_rows(self, rows: list[Sample]) -> None:
        for row in rows:
            self._rows.append(tuple(array.copy() for array in row))  # A loader may reuse its own.
            self._labels.append(None)
            if len(self._rows) == self._batch:
                self._spool.append(tuple(map(np.concatenate, zip(*self._rows, strict=True))))
                self._rows = []

    def _label(self, first: int, label: Any, recording_length: int | None) -> None:
        """Label the rows from `first` on. A recording's label belongs to its last step."""
        count = len(self._labels) - first
        if label is None or not count:
            return
        self.has_labels = True
        names = label_names(label) or []
        if len(names) == count:
            self._labels[first:] = names
        elif recording_length and len(names) * recording_length == count:
            self._labels[first + recording_length - 1 :: recording_length] = names
        elif len(names) == 1:
            self._labels[first:] = names * count
        else:
            self.labels_are_classes = False
