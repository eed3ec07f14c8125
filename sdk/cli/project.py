"""Chooses the model and its options from the command line and [tool.armsdk] in pyproject.toml."""

import time
from pathlib import Path
from typing import Any, cast

import click

from armsdk.errors import InputError
from armsdk.support.resources import PACKAGE_DIR
from armsdk.support.spelling import unknown_name
from armsdk.support.toml_files import Table, read_toml
from armsdk.workflow.request import Options

EXAMPLE = PACKAGE_DIR / "example.py"

_PATH_KEYS = ("model", "calibration", "inputs", "expected", "labels", "build_dir")
_PYTHON_ONLY_KEYS = ("passes", "preprocess", "progress")


def choose(model: Path | None, flags: dict[str, Any]) -> tuple[Path, Options]:
    """The table describes its own model, so it applies only when the command names none."""
    options = {key: value for key, value in flags.items() if value not in (None, (), {})}
    if model is None:
        file, table = _project_table()
        model = Path(table.pop("model", EXAMPLE))
        options = table | options
        if model == EXAMPLE:
            click.echo("No MODEL was given, so this is the built-in example.")
        else:
            click.echo(f"Using {model}, from [tool.armsdk] in {file}.")
    start = time.monotonic()
    options["progress"] = lambda stage: click.echo(f"[{time.monotonic() - start:5.1f} s] {stage}")
    return model, cast(Options, options)


def named_paths(model: Path, options: Options) -> list[object]:
    """The model, and whatever else among the options may be a file that the run reads."""
    read = (value for key, value in options.items() if key != "build_dir")
    return [model, *options.get("kernels", ()), Path(options.get("board", model)), *read]


def _project_table() -> tuple[Path | None, Table]:
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return None, {}
    tools = read_toml(file).get("tool", {})
    table = tools.get("armsdk", {}) if isinstance(tools, dict) else None
    try:
        if not isinstance(table, dict):
            raise InputError("it must be a table.")
        return file, dict(_setting(key, value, file.parent) for key, value in table.items())
    except InputError as error:
        raise InputError(f"{file}: [tool.armsdk]: {error}") from None


def _setting(key: str, value: Any, folder: Path) -> tuple[str, Any]:
    name = key.replace("-", "_")
    known = ["model", *(o for o in Options.__annotations__ if o not in _PYTHON_ONLY_KEYS)]
    if name not in known:
        raise unknown_name("key", key, (option.replace("_", "-") for option in known))
    if name == "kernels":
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list of paths.")
        return name, [folder / str(path) for path in value]
    if name in (*_PATH_KEYS, "board", "npu", "memory_mode") and not isinstance(value, str):
        raise InputError(f"{key} must be text in quotes.")
    if name in _PATH_KEYS or (name == "board" and value.lower().endswith(".toml")):
        return name, folder / value
    return name, value
