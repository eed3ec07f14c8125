"""Imports run one way: each part imports only from the rows below its own."""

import ast

import pytest

from tests.helpers import ROOT

ROWS = [
    {"__init__", "__main__", "cli", "pytest_plugin"},
    {"workflow"},
    {"deploy"},
    {"lower", "model", "report", "sim"},
    {"data", "generate", "npu", "reference"},
    {"program", "boards"},
]


def row_of(part):
    """Single files of plumbing, such as errors.py, are below all rows."""
    return next((index for index, row in enumerate(ROWS) if part in row), len(ROWS))


def imported_parts(source):
    for node in ast.walk(ast.parse(source.read_bytes())):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
        yield from (name.split(".")[1] for name in modules if name.startswith("armsdk."))


@pytest.mark.parametrize("row", range(1, len(ROWS) + 1))
def test_a_part_imports_only_from_rows_below_it(row):
    upward = set()
    for source in (ROOT / "sdk").rglob("*.py"):
        part = source.relative_to(ROOT / "sdk").parts[0].removesuffix(".py")
        highest = min(row + 1, len(ROWS))
        if row_of(part) == row:
            upward |= {
                (part, p) for p in imported_parts(source) if p != part and row_of(p) < highest
            }
    assert not upward
