"""Finds the table in a CSV file: its header, if it has one, and the rows below that."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from armsdk.errors import InputError

HEAD_ROWS = 100  # In which the header and the first numbers must lie.
LABEL_NAMES = ("label", "labels", "class", "target")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Spreadsheets may add empty cells at the end."""
        return max(index + 1 for index, cell in enumerate(self.cells) if cell)

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in self.cells if as_number(cell) is not None]


class Layout(NamedTuple):
    delimiter: str
    header: Row | None
    head: Sequence[Row]  # The first rows of values.
    rest: Iterator[Row]


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def find_table(file: TextIO) -> Layout:
    lines = list(itertools.islice(file, HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise InputError("it is UTF-16 or not text at all. Save it as CSV UTF-8.")
    delimiter = _delimiter(lines)
    reader = csv.reader(itertools.chain(lines, file), delimiter=delimiter, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    filled = (row for row in rows if any(row.cells) and not _is_comment(row))
    top = list(itertools.islice(filled, HEAD_ROWS))
    start = next((i for i in range(len(top)) if _holds_values(top[i], top[i + 1 :])), None)
    if start is None:
        raise InputError("it holds no rows of numbers. Is it a CSV file?")
    names = [row for i, row in enumerate(top[:start]) if not _is_setting(row, top[i + 1 :])]
    header = max(names, key=lambda row: (sum(map(bool, row.cells)), -row.line), default=None)
    if header and 2 * sum(map(bool, header.cells)) < top[start].width:
        header = None  # Only a title.
    return Layout(delimiter, header, top[start:], filled)


def _delimiter(lines: Sequence[str]) -> str:
    """A comma comes last, since it may be the decimal mark between the others."""
    with_digits = [line for line in lines if re.search(r"\d", line)]
    for delimiter in ";\t|":
        if 2 * sum(delimiter in line for line in with_digits) > len(with_digits):
            return delimiter
    return ","


def _is_comment(row: Row) -> bool:
    """Not a spreadsheet's #N/A, nor the header that np.savetxt writes."""
    return row.cells[0].startswith("# ") and not any(row.cells[1:])


def _holds_values(row: Row, below: Sequence[Row]) -> bool:
    if not row.numbers or _names_labels(row) or _is_setting(row, below):
        return False
    # pandas numbers the columns that have no names, and writes a float with its point.
    if len(row.numbers) > 1 and row.numbers == list(map(str, range(len(row.numbers)))):
        has_floats = not all(x.lstrip("-").isdigit() for other in below for x in other.numbers)
        return bool(row.cells[0]) and not has_floats
    return True


def _names_labels(row: Row) -> bool:
    return any(cell.lower() in LABEL_NAMES for cell in row.cells)


def _is_setting(row: Row, below: Sequence[Row]) -> bool:
    """A line such as `Sample rate,100`: a name and its value, in another form than the table's."""
    if as_number(row.cells[0]) is not None or not row.cells[0] or not row.numbers:
        return False
    forms = Counter(_form(other) for other in below if other.numbers)
    if not forms or _names_labels(row) or _form(row) == (usual := forms.most_common(1)[0][0]):
        return False
    first = next(index for index, other in enumerate(below) if _form(other) == usual)
    is_above_header = any(not other.numbers for other in below[:first])
    return is_above_header or (row.width <= 3 and row.width != len(usual))


def _form(row: Row) -> tuple[bool, ...]:
    return tuple(as_number(cell) is not None for cell in row.cells[: row.width])
