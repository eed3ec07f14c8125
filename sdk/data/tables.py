"""CSV files as a model's inputs: a row for each sample, or for each step of a window."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from armsdk.data.csv_columns import ADVICE, Columns
from armsdk.data.csv_file import read_table
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array


class TableReader:
    def __init__(
        self, specs: Sequence[TensorSpec], preparation: Preparation, names: tuple[str, ...]
    ) -> None:
        self.names = names  # Of the columns of the first file that has any.
        self._preparation = preparation
        self._specs = specs
        self._shapes = [spec.shape[1:] if len(spec.shape) > 1 else spec.shape for spec in specs]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        # One input with one or two axes may also be a window, whose rows are steps in time.
        extents = [extent for extent in self._shapes[0] if extent > 1]
        self._window = [*extents, 1][:2] if len(specs) == 1 and len(extents) <= 2 else []
        self._steps: dict[str, None] = {}

    def rows(self, path: Path) -> Iterator[tuple[list[Array], str | None]]:
        """Give the tensors of each sample, with its label."""
        table = read_table(path, self._preparation, self.names)
        self.names = self.names or table.columns.value_names
        self._steps |= dict.fromkeys(table.steps)
        count, columns = table.values.shape
        labels: Sequence[str | None] = table.labels or [None for _ in range(count)]
        if self._preparation.preprocess:
            for row, label in zip(table.values, labels, strict=True):
                yield self._preparation.preprocessed(row, f"a row of {columns} values"), label
            return
        if columns not in (sum(self._sizes), *self._window):
            raise InputError(self._mismatch(table.columns))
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

    def _mismatch(self, columns: Columns) -> str:
        shapes = " and ".join(str(spec.shape) for spec in self._specs)
        counts = sorted({sum(self._sizes), *(size for size in self._window if size > 1)})
        return (
            f"it has {len(columns.values)} columns of values, but the model takes "
            f"{' or '.join(map(str, counts))}: {shapes}. It was read as "
            f"{'; '.join(columns.steps())}. {ADVICE}"
        )
