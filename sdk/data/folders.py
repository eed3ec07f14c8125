"""Finds the data files in a folder and its sub-folders."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from armsdk.errors import InputError

FileKind: TypeAlias = Literal["image", "WAV file", "tensor file", "CSV file"]

# A folder is of the first kind that it holds, since labels and indexes often lie beside the data.
SUFFIXES: dict[FileKind, tuple[str, ...]] = {
    "image": (".jpg", ".jpeg", ".png", ".bmp"),
    "WAV file": (".wav",),
    "tensor file": (".npy", ".npz", ".pt", ".pth"),
    "CSV file": (".csv", ".tsv"),
}
FORMATS = "JPEG, PNG or BMP images, WAV files, CSV files, and .npy, .npz or .pt tensors"
MAX_FILES = 1_000_000
MAX_DEPTH = 32

_LITTER = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir")


def kind_of(path: Path) -> FileKind | None:
    return next((kind for kind, ends in SUFFIXES.items() if path.suffix.lower() in ends), None)


@dataclass(frozen=True)
class FolderContents:
    root: Path
    kind: FileKind
    files: list[Path]  # In the order of their names.
    others: list[Path]
    folders: list[Path]


def list_folder(root: Path) -> FolderContents:
    files: list[Path] = []
    folders = [root]
    for path in _walk(root, ()):
        (folders if path.is_dir() else files).append(path)
        if len(files) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files, the limit.")
    kinds = {kind_of(file) for file in files}
    if {"image", "WAV file"} <= kinds:
        raise InputError(f"{root} holds both images and WAV files. Give a folder of one kind.")
    kind = next((kind for kind in SUFFIXES if kind in kinds), None)
    if kind is None:
        found = f"only files such as {files[0].name}" if files else "no files"
        raise InputError(f"{root} holds {found}. armsdk reads {FORMATS}.")
    others = [file for file in files if kind_of(file) != kind]
    return FolderContents(
        root, kind, [file for file in files if kind_of(file) == kind], others, folders
    )


def data_paths(data: object) -> list[Path]:
    """What reading `data` depends on. A folder's own time shows that a file has come or gone."""
    if isinstance(data, dict):
        return [path for part in data.values() for path in data_paths(part)]
    if not isinstance(data, str | os.PathLike):
        return []
    if not Path(data).is_dir():
        return [Path(data)]
    listing = list_folder(Path(data))
    return [*listing.folders, *listing.files]


def visible_entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    return [x for x in entries if not x.name.startswith(".") and x.name.lower() not in _LITTER]


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, since data sets are often made of them, but never in a circle."""
    if len(parents) > MAX_DEPTH:
        raise InputError(f"{parents[0]} has folders more than {MAX_DEPTH} deep, the limit.")
    parents = (*parents, folder.resolve())
    for path in visible_entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in parents:
            yield path
            yield from _walk(path, parents)
