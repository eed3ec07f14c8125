"""Imports run one way: each part imports only from the rows below its own."""

import ast
from collections import Counter
from importlib.util import resolve_name

import pytest

from tests.helpers import ROOT

ROWS = {
    "armsdk": [
        {"__main__"},
        {"__init__", "cli", "pytest_plugin", "example"},
        {"workflow"},
        {"deploy"},
        {"lower", "model", "report", "sim"},
        {"generate"},
        {"data", "npu", "reference"},
        {"memory", "tflite", "tosa"},
        {"stages"},
        {"program", "boards"},
        {"spec"},
        {"support"},
        {"errors"},
    ],
    # The stages, from the last to the first.
    "armsdk.lower": [
        {"__init__", "analysis"},
        {"pipeline", "tflite"},
        {"check", "source", "widening_note", "flash_budget"},
        {"compile"},
        {"emit"},
        {"partition"},
        {"quantize"},
        {"rewrite"},
        {"prepare"},
        {"norm"},
        {"graph"},
    ],
    "armsdk.workflow": [
        {"__init__", "api"},
        {"steps", "options"},
        {"sources", "tools", "reporting"},
        {"device"},
        {"folder"},
        {"judge"},
        {"request"},
    ],
}


def imported_names(source, package):
    """In full, however the import is spelled."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def upward_imports(root, module, source):
    """A name that is no part, as in `from armsdk import Report`, comes from `__init__`."""
    rows = {part: index for index, row in enumerate(ROWS[root]) for part in row}
    own = module.removeprefix(f"{root}.").partition(".")[0]
    assert own in rows, f"Give {root}.{own} a row"
    names = imported_names(source, module.rpartition(".")[0])
    inside = (
        f"{name}.".removeprefix(f"{root}.") for name in names if f"{name}.".startswith(f"{root}.")
    )
    parts = {name.partition(".")[0] for name in inside}
    parts = {part if part in rows else "__init__" for part in parts}
    return {(module, part) for part in parts if part != own and rows[part] <= rows[own]}


@pytest.mark.parametrize("root", ROWS)
def test_a_part_imports_only_from_rows_below_it(root):
    upward = set()
    for source in (ROOT / "sdk").rglob("*.py"):
        module = ".".join(["armsdk", *source.relative_to(ROOT / "sdk").with_suffix("").parts])
        if module.startswith(f"{root}."):
            upward |= upward_imports(root, module, source.read_bytes())
    assert not upward


def test_tests_and_their_kit_import_no_benchmark():
    for source in [*(ROOT / "tests").rglob("*.py"), *(ROOT / "testkit").rglob("*.py")]:
        names = imported_names(source.read_bytes(), "tests")
        assert not [name for name in names if name.startswith("benchmarks")], source


def test_no_two_classes_share_a_name():
    """But for the same thing in the two NPU families, or in the two graph formats."""
    counts = Counter(
        node.name
        for source in (ROOT / "sdk").rglob("*.py")
        for node in ast.parse(source.read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    twins = {"Operator", "Output", "Rounding", "Tensor", "Traversal"}
    assert {name for name, count in counts.items() if count > 1} <= twins


@pytest.mark.parametrize(
    "line",
    [
        "import armsdk",
        "import armsdk.workflow.steps",
        "from armsdk.workflow import steps",
        "from armsdk import workflow",
        "from armsdk import Report",
        "from ..workflow.steps import deploy",
        "from .. import workflow",
    ],
)
def test_every_spelling_of_an_upward_import_is_seen(line):
    assert upward_imports("armsdk", "armsdk.program.plan", line)
