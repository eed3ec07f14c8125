"""What a model file read while it ran, as facts that can be checked again without running it."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from armsdk.support.digest import digest, file_digest


class Dependencies(Struct, frozen=True, kw_only=True):
    paths: dict[str, str] = {}  # To a content hash, "folder" or "absent".
    listings: dict[str, str] = {}  # Folder to a hash of its names.
    environment: dict[str, str | None] = {}  # Name to a hash of its value.
    # False if the file may have read something unseen, through native code or another process.
    complete: bool = True

    @property
    def files(self) -> list[Path]:
        return [Path(p) for p, state in self.paths.items() if state not in ("folder", "absent")]

    def including(self, paths: Sequence[Path]) -> "Dependencies":
        """Also depend on these files, and on the names in these folders, as they are now."""
        names = [str(path.absolute()) for path in paths]
        folders = {name: listing_state(name) for name in names if Path(name).is_dir()}
        states = {name: path_state(name) for name in names}
        return replace(self, paths=self.paths | states, listings=self.listings | folders)

    def still_hold(self) -> bool:
        return (
            self.complete
            and all(path_state(path) == state for path, state in self.paths.items())
            and all(listing_state(path) == state for path, state in self.listings.items())
            and all(variable_state(name) == state for name, state in self.environment.items())
        )


def path_state(path: str) -> str:
    try:
        if Path(path).is_file():
            return file_digest(Path(path))
        return "folder" if Path(path).is_dir() else "absent"
    except OSError:
        return "absent"


def stamp_of(path: str) -> tuple[int, ...] | None:
    """Changes whenever a file is written or replaced. None for anything but a file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamp if stat.S_ISREG(status.st_mode) else None


def listing_state(folder: str) -> str:
    try:
        return digest(sorted(os.fsencode(entry.name) for entry in Path(folder).iterdir()))
    except OSError:
        return "absent"


def variable_state(name: str) -> str | None:
    """A hash, because values may be secrets and the cache is on disk."""
    return digest(os.fsencode(os.environ[name])) if name in os.environ else None
