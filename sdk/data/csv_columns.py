"""Which columns of a table hold values, and which the label. The model has no say in that."""

import re
from collections.abc import Sequence
from itertools import pairwise

from armsdk.data.csv_rows import LABEL_NAMES, Layout, as_number
from armsdk.errors import InputError
from armsdk.support.names import as_text, some_of

_BOOKKEEPING = re.compile(r"(id|index|time|timestamp|date|datetime|file|filename)(\W.*|_[mun]?s)?")
_RISING = re.compile(r"(index|time)(\W.*|_[mun]?s)?")  # Other things go by these names too.
_INDEX_NAMES = ("", "unnamed: 0")  # As pandas writes them.
ADVICE = "Say which hold the model's values with --columns, and which a label with --label-column."


class Columns:
    def __init__(self, layout: Layout) -> None:
        header, first = layout.header, layout.head[0]
        self.width = max(first.width, header.width if header else 0)
        self.label: int | None = None
        self.values: list[int] = []
        self._first_line = first.line
        self._body = [row.cells + [""] * self.width for row in layout.head]
        cells = header.cells + [""] * self.width if header else []
        self._names = [cell.lstrip("# ") for cell in cells[: self.width]]
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self._names):
            self._indices.setdefault(name.lower(), []).append(index)

    @property
    def value_names(self) -> tuple[str, ...]:
        """What other files must call the same columns. Nothing if their names do not tell."""
        names = tuple(self._names[index].lower() for index in self.values if self._names)
        return names if all(name and len(self._named(name)) == 1 for name in names) else ()

    def name(self, index: int) -> str:
        given = self._names and self._names[index]
        return repr(as_text(given)[:40]) if given else str(index + 1)

    def listed(self, indices: Sequence[int]) -> str:
        return some_of(list(map(self.name, indices)))

    def choose(
        self, wanted: Sequence[str] | None, label: str | None, earlier: Sequence[str]
    ) -> None:
        """`earlier` are the `value_names` of a file that was read before."""
        if earlier and all(len(self._named(name)) == 1 for name in earlier):
            self.values = [self._named(name)[0] for name in earlier]
        elif wanted:
            self.values = [index for entry in wanted for index in self._span(entry)]
        elif earlier and self._names:
            raise InputError(
                f"its columns are {self.listed(range(self.width))}, but the data before it has "
                f"{some_of(list(map(repr, earlier)))}. Name them alike, or give their numbers "
                "with --columns."
            )
        free = [i for i in range(self.width) if i not in self.values and self._is_filled(i)]
        self.label = self._find(label, "--label-column") if label else self._plain_label(free)
        if self.label in self.values:
            raise InputError(f"column {self.name(self.label)} is both a value and the label.")
        if not self.values:
            self.values = [i for i in free if i != self.label and self._is_value(i)]
        if not self.values and self.label is None:
            raise InputError(f"none of {self.listed(free)} is a column of values. {ADVICE}")

    def steps(self) -> list[str]:
        first, last = self.values[0], self.values[-1]
        is_run = len(self.values) > 3 and self.values == list(range(first, last + 1))
        span = f"{self.name(first)} to {self.name(last)}" if is_run else self.listed(self.values)
        steps = [f"column{'s' * (len(self.values) > 1)} {span} from line {self._first_line} on"]
        if self.label is not None:
            steps.append(f"labels from column {self.name(self.label)}")
        if unused := sorted(set(range(self.width)) - {*self.values, self.label}):
            steps.append(f"without column{'s' * (len(unused) > 1)} {self.listed(unused)}")
        return steps

    def _plain_label(self, free: Sequence[int]) -> int | None:
        named = [i for i in free if self._names and self._names[i].lower() in LABEL_NAMES]
        text = [i for i in free if self._is_text(i) and not self._matches(_BOOKKEEPING, i)]
        if len(named) > 1:
            raise InputError(f"either of {self.listed(named)} may hold the labels. {ADVICE}")
        return named[0] if named else text[0] if len(text) == 1 else None

    def _is_value(self, index: int) -> bool:
        if self._is_text(index):
            return False
        if not self._names:
            return True
        numbers = [x for cells in self._body if (x := as_number(cells[index])) is not None]
        is_unnamed = self._names[index].lower() in _INDEX_NAMES
        if is_unnamed and not index and all(number.is_integer() for number in numbers):
            return False
        falls = any(later < earlier for earlier, later in pairwise(numbers))
        if is_unnamed or (self._matches(_RISING, index) and falls):
            raise InputError(
                f"of the columns {self.listed(range(self.width))}, it is not plain whether "
                f"{self.name(index)} holds values. {ADVICE}"
            )
        return not self._matches(_BOOKKEEPING, index)

    def _is_filled(self, index: int) -> bool:
        return any(cells[index] for cells in (self._names, *self._body) if cells)

    def _is_text(self, index: int) -> bool:
        cells = [cells[index] for cells in self._body]
        return any(cells) and all(as_number(cell) is None for cell in cells)

    def _matches(self, pattern: re.Pattern[str], index: int) -> bool:
        return bool(self._names and pattern.fullmatch(self._names[index].lower()))

    def _named(self, name: str) -> list[int]:
        return self._indices.get(name, [])

    def _span(self, entry: str) -> range:
        ends = [entry] if self._named(entry.lower()) else entry.split("..", 1)
        first, last = (self._find(end, "--columns") for end in (ends[0], ends[-1]))
        return range(first, last + 1) if first <= last else range(first, last - 1, -1)

    def _find(self, column: str, flag: str) -> int:
        if len(named := self._named(column.strip().lower())) == 1:
            return named[0]
        if column.isdecimal() and len(column) < 10 and 1 <= int(column) <= self.width:
            return int(column) - 1
        names = f"one of {self.listed(range(self.width))}, or " if self._names else ""
        raise InputError(
            f"it has {len(named) or 'no'} columns called {column!r}. "
            f"Give {flag} {names}a number from 1 to {self.width}."
        )
