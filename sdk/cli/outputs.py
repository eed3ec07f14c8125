"""Keeps a command from writing over a file that it reads, or over one that armsdk did not write."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from armsdk.cli.own_files import OutputKind, is_earlier_output
from armsdk.data.folders import data_paths
from armsdk.errors import InputError
from armsdk.support.output_files import write_whole
from armsdk.support.planned_outputs import OverwriteError, planning_to_write, refuse_if_planned

Outputs: TypeAlias = Mapping[OutputKind, Path | None]


def check_outputs(outputs: Outputs, named: Iterable[object] = ()) -> dict[OutputKind, Path]:
    """Among `named` are the paths that the run was given. Gives the outputs that are files."""
    files = {kind: path for kind, path in outputs.items() if path and _is_a_file_name(path)}
    with planning_to_write(files.values()):
        refuse_if_planned(_files_of(named) if files else ())
    _check(files)
    return files


@contextmanager
def guarding(outputs: Outputs, named: Iterable[object]) -> Iterator[None]:
    """For a run that loads a model, which may read any file."""
    files = check_outputs(outputs, named)
    # `deploy` marks its reports as unfinished before it learns what the model file reads.
    earlier = {
        path.resolve(): path.read_bytes() if kind.endswith("report") else None
        for kind, path in files.items()
        if path.exists()
    }
    try:
        with planning_to_write(earlier):
            yield
    except OverwriteError as error:
        if (content := earlier[error.path.resolve()]) is not None:
            write_whole(error.path, content)
        raise


def _is_a_file_name(path: Path) -> bool:
    """Not standard output, a pipe or a device."""
    is_stream = path == Path("-") or path.parent in (Path("/dev"), Path("/dev/fd"))
    try:
        return not is_stream and (path.is_file() or not path.exists())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _files_of(named: Iterable[object]) -> Iterator[Path]:
    for path in named:
        if isinstance(path, Path):
            with suppress(InputError):  # The run itself says what is wrong with a folder.
                yield from data_paths(path)


def _check(files: Mapping[OutputKind, Path]) -> None:
    places = [path.resolve() for path in files.values()]
    for kind, path in files.items():
        if places.count(path.resolve()) > 1:
            raise InputError(f"{path} is named twice, and would be overwritten. Give another name.")
        if path.exists() and not _may_be_replaced(path, kind):
            raise InputError(
                f"{path} would be overwritten, and it is no {kind} that armsdk wrote. "
                "Give another name, or remove the file."
            )


def _may_be_replaced(path: Path, kind: OutputKind) -> bool:
    try:
        return is_earlier_output(path, kind)
    except OSError as error:
        raise InputError(f"Cannot tell what {path} holds: {error.strerror}.") from None
