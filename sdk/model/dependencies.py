"""The files and folders that a model came from."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Dependencies:
    files: tuple[Path, ...] = ()  # Those that it read, which no output may overwrite.
    # Where it looked. A folder's own time shows that a file has come or gone.
    searched: tuple[Path, ...] = ()

    @classmethod
    def on(cls, read: Iterable[Path], searched: Iterable[Path] = ()) -> "Dependencies":
        paths = sorted({path.absolute() for path in read})
        files = tuple(filter(os.path.isfile, paths))
        return cls(files, tuple(sorted({*filter(os.path.isdir, paths), *searched} - {*files})))

    @property
    def paths(self) -> list[Path]:
        """All for a depfile to name."""
        return [*self.files, *self.searched]
