"""Collects C files that are copied into a generated folder: armsdk's own, and the user's."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from armsdk.errors import InputError
from armsdk.generate.templates import Files
from armsdk.support.resources import FIRMWARE_DIR

_LOCAL_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n\0]+)"', re.MULTILINE)
_SOURCE_SUFFIXES = (".c", ".S", ".s")


def own_files(patterns: Iterable[str]) -> Files:
    """The files under firmware/ that match, by their paths in a generated folder."""
    paths = sorted({path for pattern in patterns for path in FIRMWARE_DIR.glob(pattern)})
    return {f"armsdk/{p.relative_to(FIRMWARE_DIR).as_posix()}": p.read_bytes() for p in paths}


def user_files(sources: Sequence[Path | str], folder: str) -> tuple[Files, list[str]]:
    """Copies of sources and of the headers beside them that they include, and what to compile."""
    paths = list(dict.fromkeys(Path(source).resolve() for source in sources))
    contents = read_with_includes(paths)
    if not contents:
        return {}, []
    root = os.path.commonpath([path.parent for path in contents])
    names = {path: f"{folder}/{path.relative_to(root).as_posix()}" for path in contents}
    for path in (path for path in paths if path.suffix != ".h"):
        if unusable := re.findall(r"[\\\n|]|\$\(", names[path]):
            raise InputError(
                f"CMake cannot build {path}, because of the {unusable[0]!r} in its name. Rename it."
            )
    compiled = [names[path] for path in paths if path.suffix != ".h"]
    return {names[path]: data for path, data in contents.items()}, compiled


def read_with_includes(sources: Sequence[Path]) -> dict[Path, bytes]:
    for path in sources:
        if path.suffix not in (*_SOURCE_SUFFIXES, ".h"):
            raise InputError(f"{path} is not a C or assembly file: .c, .h, .S or .s.")
    contents: dict[Path, bytes] = {}
    pending = list(sources)
    while pending:
        path = pending.pop(0)
        if path in contents:
            continue
        try:
            contents[path] = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        included = (path.parent / os.fsdecode(n) for n in _LOCAL_INCLUDE.findall(contents[path]))
        pending += [Path(os.path.normpath(header)) for header in included if header.is_file()]
    return contents


def compiled(files: Files) -> list[str]:
    return [name for name in files if name.endswith(_SOURCE_SUFFIXES)]
