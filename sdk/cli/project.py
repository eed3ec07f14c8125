"""Chooses the model and its options from the command line and [tool.armsdk] in pyproject.toml."""

import time
from pathlib import Path
from typing import Any

import click

from armsdk.cli.flags import given_flags
from armsdk.errors import InputError
from armsdk.spec.option import Option
from armsdk.support.resources import PACKAGE_DIR
from armsdk.support.spelling import unknown_name
from armsdk.support.toml_files import TomlTable, read_toml
from armsdk.workflow.request import OPTIONS

EXAMPLE = PACKAGE_DIR / "example.py"


def choose(model: Path | None, flags: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
    """The table describes its own model, so it applies only when the command names none."""
    options = given_flags(flags)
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
    return model, options


def named_paths(model: Path, options: dict[str, Any]) -> list[object]:
    """The model, and whatever else among the options may be a file that the run reads."""
    read = (value for key, value in options.items() if key != "build_dir")
    return [model, *options.get("kernels", ()), Path(str(options.get("board", model))), *read]


def _project_table() -> tuple[Path | None, TomlTable]:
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
    known = {name: x.option for name, x in OPTIONS.items() if not x.option.is_code}
    known = {"model": Option(path="file"), **known}
    if name not in known:
        raise unknown_name("key", key, (option.replace("_", "-") for option in known))
    option = known[name]
    is_board_file = name == "board" and str(value).lower().endswith(".toml")
    if not option.path and not is_board_file:
        return name, value
    if option.repeats:
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list of paths.")
        return name, [folder / str(path) for path in value]
    if not isinstance(value, str):
        raise InputError(f"{key} must be text in quotes.")
    return name, folder / value
