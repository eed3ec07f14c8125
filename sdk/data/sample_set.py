"""Samples that are read when they are needed, and that know where each recording starts."""

import bisect
import hashlib
import itertools
import math
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar, overload

import numpy as np

from armsdk.errors import InputError, ToolError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Sample

MAX_SET_BYTES = 32 << 30
MAX_BYTES_IN_MEMORY = 32 << 20

T = TypeVar("T")
U = TypeVar("U")


class SampleSet(Sequence[T]):
    """Use it as a list. A slice or a `map` of it keeps the recordings apart, and copies nothing."""

    def __init__(self, read: Callable[[int], T], indices: range, starts: Sequence[int]) -> None:
        self.read = read
        self.indices = indices
        self.starts = starts  # The indices before which the model's state is reset, in order.

    @staticmethod
    def of(sequences: Sequence[Sequence[U]]) -> "SampleSet[U]":
        *starts, count = itertools.accumulate(map(len, sequences), initial=0)

        def read(index: int) -> U:
            which = bisect.bisect(starts, index) - 1
            return sequences[which][index - starts[which]]

        return SampleSet(read, range(count), starts)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[T]:
        return map(self.read, self.indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "SampleSet[T]": ...
    def __getitem__(self, index: int | slice) -> "T | SampleSet[T]":
        if isinstance(index, slice):
            return SampleSet(self.read, self.indices[index], self.starts)
        return self.read(self.indices[index])

    def map(self, function: Callable[[T], U]) -> "SampleSet[U]":
        return SampleSet(lambda index: function(self.read(index)), self.indices, self.starts)

    @cached_property
    def sequences(self) -> "list[SampleSet[T]]":
        """Each is to be run in order, from the model's first state."""
        groups = itertools.groupby(self.indices, lambda index: bisect.bisect(self.starts, index))
        ends = itertools.accumulate(sum(1 for _ in group) for _, group in groups)
        return [self[start:end] for start, end in itertools.pairwise([0, *ends])]

    @cached_property
    def digest(self) -> str:
        """A hash of the tensors, and of how they fall into recordings."""
        hashed = hashlib.sha256(str([len(sequence) for sequence in self.sequences]).encode())
        sample: Any
        for sample in self:
            for array in sample:
                hashed.update(f"{array.dtype.str}{array.shape}".encode())
                hashed.update(array.tobytes())
        return hashed.hexdigest()


def as_set(samples: Sequence[T]) -> SampleSet[T]:
    """A plain list is one recording."""
    return samples if isinstance(samples, SampleSet) else SampleSet.of([samples])


class Spool:
    """Takes samples one by one. All but a small set goes to a temporary file.

    Data is read from its source only once, since a loader may shuffle or augment, and the
    references and the device must see the very same tensors.
    """

    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        self.count = 0
        self._specs = specs
        self._sample_bytes = sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in specs)
        self._starts: list[int] = []
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def start_recording(self) -> None:
        self._starts.append(self.count)

    def append(self, sample: Sample) -> None:
        if (self.count + 1) * self._sample_bytes > MAX_SET_BYTES:
            raise InputError("the samples take more than 32 GiB, the limit. Give fewer.")
        try:
            for array in sample:
                self._file.write(array.tobytes())
            self._file.flush()
        except OSError as error:
            raise ToolError(
                f"Cannot keep the samples in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or give fewer."
            ) from None
        self.count += 1

    def finish(self) -> SampleSet[Sample]:
        return SampleSet(self._read, range(self.count), self._starts)

    def _read(self, index: int) -> Sample:
        self._file.seek(index * self._sample_bytes)
        sample = tuple(np.empty(spec.shape, spec.dtype) for spec in self._specs)
        for array in sample:
            self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return sample
