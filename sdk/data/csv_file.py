"""A CSV file as rows of numbers, with the names of its columns and any labels."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armsdk.data.csv_columns import ADVICE, Columns
from armsdk.data.csv_rows import Layout, Row, as_number, find_table
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.program.plan import Array

MAX_CSV_BYTES = 512 << 20

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
# A class may be called so too, but then in more than one row.
_STATISTIC = re.compile(
    r"(sum|mean|average|avg|median|std|stdev|min|minimum|max|maximum|count):?", re.IGNORECASE
)


@dataclass(frozen=True)
class CsvTable:
    values: Array  # Rows by columns.
    columns: Columns
    labels: list[str] | None
    steps: list[str]  # How it was read, in words.


def read_table(path: Path, preparation: Preparation, earlier: Sequence[str] = ()) -> CsvTable:
    """`earlier` are the names of the columns that another file of the same run gave."""
    with _opened(path) as layout:
        columns = Columns(layout)
        columns.choose(preparation.columns, preparation.label_column, earlier)
        if not columns.values:
            raise InputError(f"it has labels, but no column of values. {ADVICE}")
        table = _read_rows(layout, columns)
    if layout.header is None and _may_be_header(table.values, layout.head[0], bool(earlier)):
        raise InputError(
            f"line {layout.head[0].line} may be a header of numbers or the first sample. "
            "Delete it if it is a header, and otherwise put a line of names above it."
        )
    return table


def read_label_column(path: Path) -> list[str]:
    """A file that holds labels alone, in a column or in one row."""
    with _opened(path) as layout:
        columns = Columns(layout)
        columns.choose(None, None, ())
        chosen = columns.values if columns.label is None else [columns.label]
        rows = _whole(itertools.chain(layout.head, layout.rest), columns.width)
        return [row.cells[index] for row in rows for index in chosen]


@contextmanager
def _opened(path: Path) -> Iterator[Layout]:
    try:
        if path.stat().st_size > MAX_CSV_BYTES:
            raise InputError("it is larger than 512 MiB, the limit for a CSV file.")
        # Only names can be other than ASCII, so any 8-bit encoding gives the same numbers.
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            yield find_table(file)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"it is damaged or not a CSV file: {error}.") from None


def _whole(rows: Iterable[Row], width: int) -> Iterator[Row]:
    for row in rows:
        if row.width > width or len(row.cells) < width:
            raise InputError(f"line {row.line} has {row.width} columns, but the table has {width}.")
        yield row


def _read_rows(layout: Layout, columns: Columns) -> CsvTable:
    numbers = _Numbers(layout.delimiter)
    values: dict[int, Array] = {}  # By line.
    labels: dict[int, str] = {}

    def add(rows: Iterable[Row]) -> None:
        for row in _whole(rows, columns.width):
            values[row.line] = numbers.read(row, columns)
            if columns.label is not None:
                labels[row.line] = row.cells[columns.label]

    doubtful: list[tuple[str, Row]] = []
    for row in itertools.chain(layout.head, layout.rest):
        if word := _summary_word(row, columns):
            doubtful.append((word, row))
        else:
            add([row])
    counts = Counter(word for word, _ in doubtful)
    add(row for word, row in doubtful if counts[word] > 1 and not _TOTAL.fullmatch(word))
    if not values:
        raise InputError("it holds only totals, and no samples.")
    lines = sorted(values)
    table = np.stack([values[line] for line in lines])
    if _ends_in_sums(table):
        raise InputError(
            f"line {lines[-1]} holds the sum of each column. Delete it if it is a row of totals, "
            "and move it up if it is a sample."
        )
    left_out = [f"without line {r.line} ({word})" for word, r in doubtful if r.line not in values]
    steps = [*columns.steps(), *left_out[:4], *numbers.finish()]
    return CsvTable(table, columns, [labels[line] for line in lines] if labels else None, steps)


def _summary_word(row: Row, columns: Columns) -> str | None:
    """What marks a row of totals or the like: its first cell that is filled, or its label."""
    label = [] if columns.label is None else row.cells[columns.label : columns.label + 1]
    cells = (next(filter(None, row.cells)), *label)
    return next((x for x in cells if _TOTAL.fullmatch(x) or _STATISTIC.fullmatch(x)), None)


def _ends_in_sums(table: Array) -> bool:
    above, last = table[:-1], table[-1]
    # Few numbers add up by chance, and so do those of a single row.
    if np.count_nonzero(above) < 4 or above.any(1).sum() < 2 or not last.any():
        return False
    with np.errstate(all="ignore"):
        return bool(np.allclose(last, above.sum(0), rtol=1e-3))


def _may_be_header(table: Array, row: Row, others_have_names: bool) -> bool:
    """Numbers that name columns, such as wavelengths or 0, 1, 2, rise or fall along the row."""
    first, rest = table[0], table[1:]
    if not len(rest) or not np.isfinite(table).all():
        return False
    if row.numbers == list(map(str, range(len(row.numbers)))):
        return len(first) > 1 or bool((rest % 1).all())
    steps = np.diff(table, axis=1)
    if len(first) < 3 or not ((steps[0] > 0).all() or (steps[0] < 0).all()):
        return False
    is_even = np.isclose(steps, steps[:, :1], rtol=1e-3).all(1) & steps.any(1)
    spread = np.ptp(rest, axis=0)
    is_apart = (first > rest.max(0) + 2 * spread) | (first < rest.min(0) - 2 * spread)
    if is_even[0] and (others_have_names or is_even[1:].mean() < 0.5):
        return True
    return bool(is_apart.all() and (len(rest) > 2 or len(first) > 5 or others_have_names))


class _Numbers:
    """Reads either decimal mark, and refuses a comma that may separate thousands."""

    def __init__(self, delimiter: str) -> None:
        self._has_point = False
        self._commas_are_decimal = delimiter == ";"
        self._first_comma = ""

    def read(self, row: Row, columns: Columns) -> Array:
        numbers = []
        for index in columns.values:
            cell = row.cells[index]
            number = as_number(cell)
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
