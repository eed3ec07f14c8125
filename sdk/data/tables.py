"""CSV files as a model's inputs: a row for each sample, or for each step of a window."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from armsdk.data.csv_file import read_table
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array


class TableReader:
    def __init__(self, specs: Sequence[TensorSpec], preparation: Preparation) -> None:
        self._preparation = preparation
        self._specs = specs
        self._shapes = [spec.shape[1:] if len(spec.shape) > 1 else spec.shape for spec in specs]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        # One input with two axes may also be a window, whose rows are steps in time.
        extents = [extent for extent in self._shapes[0] if extent > 1]
        self._window = extents if len(specs) == 1 and len(extents) == 2 else []
        self._steps: dict[str, None] = {}
        self._names: list[str] = []  # Of the first file's columns.

    def rows(self, path: Path) -> Iterator[tuple[list[Array], str | None]]:
        """Give the tensors of each sample, with its label."""
        table = read_table(path, self._suits, self._preparation.label_column)
        self._names = self._names or table.names
        if table.names != self._names and sorted(table.names) == sorted(self._names):
            raise InputError("its columns are in another order than those of the first file.")
        self._steps |= dict.fromkeys(table.steps)
        count, columns = table.values.shape
        labels: Sequence[str | None] = table.labels or [None for _ in range(count)]
        if self._preparation.preprocess:
            for row, label in zip(table.values, labels, strict=True):
                yield self._preparation.preprocessed(row, f"a row of {columns} values"), label
            return
        if not self._suits(columns):
            raise InputError(self._mismatch(columns))
        length = sum(self._sizes) // columns
        if count % length:
            raise InputError(
                f"it has {count} rows of {columns} values, and the model takes {length} such rows "
                "at a time. Give a whole number of windows."
            )
        windows = self._preparation.normalized(table.values, -1).reshape(-1, length, columns)
        if length > 1:
            self._steps[f"in windows of {length} rows"] = None
            windows = windows if columns == self._window[1] else windows.transpose(0, 2, 1)
        for window, label in zip(windows, labels[length - 1 :: length], strict=True):
            parts = np.split(window.reshape(-1), np.cumsum(self._sizes)[:-1])
            yield list(map(np.reshape, parts, self._shapes)), label

    def steps(self) -> list[str]:
        """What was done, in words."""
        return [*self._steps, *self._preparation.steps()]

    def _suits(self, columns: int) -> bool:
        return bool(self._preparation.preprocess) or columns in (sum(self._sizes), *self._window)

    def _mismatch(self, columns: int) -> str:
        wanted = sum(self._sizes)
        shapes = " and ".join(str(spec.shape) for spec in self._specs)
        problem = f"it has {columns} columns of values, but the model takes {wanted}: {shapes}."
        if columns < wanted:
            return f"{problem} Give a row for each sample."
        return f"{problem} Name a column of labels with --label-column, and remove any others."
