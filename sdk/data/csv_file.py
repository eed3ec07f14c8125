"""A CSV file as rows of numbers, with the names of its columns and any labels."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armsdk.errors import InputError
from armsdk.program.plan import Array

MAX_CSV_BYTES = 512 << 20

_HEAD_ROWS = 100  # In which the header and the first numbers must lie.
_LABEL_NAMES = ("label", "labels", "class", "target")
# These may be values too, so they are set aside only where there are more columns than needed.
_SPARE_LABEL_NAMES = ("y", "category")
_SPARE_NAMES = re.compile(r"(id|index|time|timestamp|date|datetime|file|filename)(\W.*|_m?s)?")
_INDEX_NAMES = ("", "unnamed: 0")  # As pandas writes them.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class _Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class CsvTable:
    values: Array  # Rows by columns.
    names: list[str]  # Of its columns.
    labels: list[str] | None
    steps: list[str]  # How it was read, in words.


def read_table(
    path: Path, suits: Callable[[int], bool], label_column: str | None, *, only_labels: bool = False
) -> CsvTable:
    """`suits` says whether the model can take that many columns.

    With `only_labels`, a column of labels is read as the values.
    """
    try:
        if path.stat().st_size > MAX_CSV_BYTES:
            raise InputError("it is larger than 512 MiB, the limit for a CSV file.")
        # Only names can be other than ASCII, so any 8-bit encoding gives the same numbers.
        with path.open(encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            head = list(itertools.islice(file, _HEAD_ROWS))
            if any("\0" in line for line in head):
                raise InputError("it is UTF-16 or not text at all. Save it as CSV UTF-8.")
            delimiter = _delimiter(head)
            reader = csv.reader(
                itertools.chain(head, file), delimiter=delimiter, skipinitialspace=True
            )
            rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            filled = (row for row in rows if any(row.cells) and not _is_comment(row))
            columns, body = _find_table(list(itertools.islice(filled, _HEAD_ROWS)))
            columns.choose(suits, label_column)
            if only_labels and columns.label is not None:
                columns.values, columns.label = [columns.label], None
            return _read_rows(itertools.chain(body, filled), columns, _Numbers(delimiter))
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"it is damaged or not a CSV file: {error}.") from None


def _delimiter(lines: Sequence[str]) -> str:
    """A comma comes last, since it may be the decimal mark between the others."""
    with_digits = [line for line in lines if re.search(r"\d", line)]
    for delimiter in ";\t|":
        if 2 * sum(delimiter in line for line in with_digits) > len(with_digits):
            return delimiter
    return ","


def _is_comment(row: _Row) -> bool:
    """Not a spreadsheet's #N/A, nor the header that np.savetxt writes."""
    return row.cells[0].startswith("# ") and not any(row.cells[1:])


def _find_table(head: Sequence[_Row]) -> tuple["_Columns", Sequence[_Row]]:
    start = next((i for i in range(len(head)) if _holds_values(head[i:])), None)
    if start is None:
        raise InputError("it holds no rows of numbers. Is it a CSV file?")
    above, body = head[:start], head[start:]
    header = max(above, key=lambda row: sum(map(bool, row.cells)), default=None)
    width = _width(body[0])
    if header and 2 * sum(map(bool, header.cells)) < width:
        header = None  # Only a title.
    return _Columns(header, body, max(width, _width(header) if header else 0)), body


def _read_rows(rows: Iterator[_Row], columns: "_Columns", numbers: "_Numbers") -> CsvTable:
    values, labels = [], []
    for row in rows:
        if _width(row) > columns.width or len(row.cells) < columns.width:
            raise InputError(
                f"line {row.line} has {_width(row)} columns, but the table has {columns.width}."
            )
        values.append(numbers.read(row, columns))
        if columns.label is not None:
            labels.append(row.cells[columns.label])
    names = list(map(columns.name, columns.values))
    return CsvTable(np.stack(values), names, labels or None, [*columns.steps(), *numbers.finish()])


def _width(row: _Row) -> int:
    """Spreadsheets may add empty cells at the end."""
    return max(index + 1 for index, cell in enumerate(row.cells) if cell)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _holds_values(rows: Sequence[_Row]) -> bool:
    """Whether the first of these rows is data. A header may be numbers too."""
    cells = [cell for cell in rows[0].cells if cell]
    numbers = [cell for cell in cells if _number(cell) is not None]
    if not numbers or any(cell.lower() in _LABEL_NAMES for cell in cells):
        return False
    # pandas numbers the columns that have no names.
    if len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]:
        below = (cell for row in rows[1:] for cell in row.cells if _number(cell) is not None)
        return bool(rows[0].cells[0]) and all(cell.lstrip("-").isdigit() for cell in below)
    return True


class _Columns:
    """Which columns hold the model's values, and which the label."""

    def __init__(self, header: _Row | None, body: Sequence[_Row], width: int) -> None:
        self.width = width
        self._first_line = body[0].line
        self.label: int | None = None
        self.values = list(range(width))
        self._body = [row.cells + [""] * width for row in body]
        self._names = [cell.lstrip("# ") for cell in header.cells] + [""] * width if header else []

    def name(self, index: int) -> str:
        return repr(self._names[index]) if self._names and self._names[index] else str(index + 1)

    def choose(self, suits: Callable[[int], bool], label_column: str | None) -> None:
        self._drop([i for i in self.values if not any(cells[i] for cells in self._body)], True)
        self._drop([i for i in self._named(_INDEX_NAMES.__contains__) if self._counts_rows(i)])
        if label_column is not None:
            self._take_label([self._find(label_column)])
        self._take_label(self._named(_LABEL_NAMES.__contains__))
        if not suits(len(self.values)):
            self._drop(self._named(lambda name: bool(_SPARE_NAMES.fullmatch(name))))
        if not suits(len(self.values)):
            self._take_label(self._named(_SPARE_LABEL_NAMES.__contains__))
        if (text := self._text()) and suits(len(self.values) - len(text)):
            self._take_label(text)
            self._drop(text)

    def steps(self) -> list[str]:
        first, last = self.name(self.values[0]), self.name(self.values[-1])
        span = f"columns {first} to {last}" if first != last else f"column {first}"
        steps = [f"{span} from line {self._first_line} on"]
        if self.label is not None:
            steps.append(f"labels from column {self.name(self.label)}")
        unused = sorted(set(range(self.width)) - {*self.values, self.label})
        return [*steps, *(f"without column {self.name(index)}" for index in unused)]

    def _named(self, matches: Callable[[str], bool]) -> list[int]:
        return [i for i in self.values if self._names and matches(self._names[i].lower())]

    def _text(self) -> list[int]:
        return [i for i in self.values if all(_number(cells[i]) is None for cells in self._body)]

    def _counts_rows(self, index: int) -> bool:
        return index == self.values[0] and all(cells[index].isdigit() for cells in self._body)

    def _drop(self, indices: list[int], only_unnamed: bool = False) -> None:
        dropped = {i for i in indices if not (only_unnamed and self._names and self._names[i])}
        self.values = [index for index in self.values if index not in dropped] or self.values

    def _take_label(self, candidates: list[int]) -> None:
        if self.label is None and len(candidates) == 1 and len(self.values) > 1:
            self.label = candidates[0]
            self._drop(candidates)

    def _find(self, column: str) -> int:
        if named := self._named(column.strip().lower().__eq__):
            return named[0]
        if column.isdecimal() and 1 <= int(column) <= self.width:
            return int(column) - 1
        raise InputError(
            f"it has no column {column!r}. Give --label-column a name from its header, "
            f"or a number from 1 to {self.width}."
        )


class _Numbers:
    """Reads either decimal mark, and refuses a comma that may separate thousands."""

    def __init__(self, delimiter: str) -> None:
        self._has_point = False
        self._commas_are_decimal = delimiter == ";"
        self._first_comma = ""

    def read(self, row: _Row, columns: _Columns) -> Array:
        numbers = []
        for index in columns.values:
            cell = row.cells[index]
            number = _number(cell)
            if number is None or number != number:
                found = f"holds {cell[:40]!r}, which is not a plain number" if cell else "is empty"
                raise InputError(f"line {row.line}, column {columns.name(index)} {found}.")
            if "," in cell:
                place = f"line {row.line}, column {columns.name(index)} holds {cell!r}"
                self._first_comma = self._first_comma or place
                self._commas_are_decimal |= not _THOUSANDS.fullmatch(cell)
            self._has_point |= "." in cell
            numbers.append(number)
        return np.array(numbers)

    def finish(self) -> list[str]:
        if self._first_comma and (self._has_point or not self._commas_are_decimal):
            raise InputError(
                f"{self._first_comma}, whose comma may mark decimals or thousands. "
                "Save the numbers with one decimal mark, and without thousands separators."
            )
        return ["with decimal commas"] if self._first_comma else []
