"""Brings a folder up to date with generated files, without losing anything of the user's."""

import hashlib
import itertools
from pathlib import Path

import msgspec

from armsdk.errors import InputError
from armsdk.generate.templates import Files

RECORD_FILE = ".armsdk-files.json"  # The digest of each file, as it was generated.


def update_folder(folder: Path, files: Files) -> None:
    """Write only what changed, so that builds stay incremental, and remove what is obsolete.

    A file that armsdk never wrote is not replaced. One that was edited is kept under a new name.
    """
    try:
        _update(folder, files)
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or folder}: {error.strerror}. "
            "Choose another --build-dir."
        ) from None


def _update(folder: Path, files: Files) -> None:
    recorded = _read_record(folder)
    wanted = {name: _digest(data) for name, data in files.items()}
    found = {
        name: _digest((folder / name).read_bytes())
        for name in wanted | recorded
        if (folder / name).exists()
    }
    outdated = [name for name in found if found[name] != wanted.get(name)]
    for name in outdated:
        if name not in recorded:
            raise InputError(
                f"{folder / name} is in the way, and armsdk did not write it. "
                "Move it, or choose another --build-dir."
            )
    for name in outdated:
        if found[name] == recorded[name]:
            (folder / name).unlink()
        else:
            _set_aside(folder / name)
    # Recorded first, so that an interrupted run leaves no file that looks like the user's.
    if wanted != recorded:
        _write(folder / RECORD_FILE, msgspec.json.encode(wanted, order="sorted"))
    for name, data in files.items():
        if found.get(name) != wanted[name]:
            _write(folder / name, data)


def _read_record(folder: Path) -> dict[str, str]:
    try:
        record = msgspec.json.decode((folder / RECORD_FILE).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    inside = folder.resolve()
    return {n: digest for n, digest in record.items() if inside in (inside / n).resolve().parents}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.edited-{number}") for number in itertools.count(1))
    path.rename(next(name for name in names if not name.exists()))


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)
