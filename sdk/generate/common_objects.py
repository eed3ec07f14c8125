"""Compiles armsdk's own C files once for each board and compiler, through the cache."""

from contextlib import suppress
from pathlib import Path

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.support.cache import cache_dir, read_entry, write_entry
from armsdk.support.digest import digest, file_digest
from armsdk.support.resources import CMAKE_DIR, FIRMWARE_DIR

LAUNCHER = f"sh;{CMAKE_DIR / 'reuse-object.sh'}"
_LIBRARY_FOLDERS = ("drivers", "kernels", "loader", "runtime")


class CommonObjects:
    """Those of the project in `folder`, which CMake builds in `objects`."""

    def __init__(self, board: Board, compiler: Path, folder: Path, objects: Path) -> None:
        self._objects = objects
        read = [*FIRMWARE_DIR.rglob("*.*"), *folder.glob("*.cmake"), *folder.glob("board/*.h")]
        contents = sorted(map(file_digest, read))
        installed = compiler.resolve().stat()
        self.settings = digest(installed.st_size, installed.st_mtime_ns, board.cpu.name, contents)
        self._entries: dict[str, Path] = {}
        for source in folder.glob("armsdk/*/*.c"):
            target = "model" if source.parent.name in _LIBRARY_FOLDERS else "firmware"
            name = f"CMakeFiles/{target}.dir/{source.relative_to(folder)}.obj"
            self._entries[name] = cache_dir() / f"{digest(self.settings, name)}.entry"
        self._missing: list[str] = []

    def offer(self) -> None:
        """Put those that the cache has where the launcher looks for them."""
        for name, entry in self._entries.items():
            if (body := read_entry(entry)) is None:
                self._missing.append(name)
            else:
                offered = self._objects / "reused" / name
                offered.parent.mkdir(parents=True, exist_ok=True)
                offered.write_bytes(body)

    def keep(self) -> None:
        """Store those that `offer` did not find, once they are built."""
        with suppress(OSError, InputError):  # A build needs no cache.
            for name in self._missing:
                write_entry(self._entries[name], (self._objects / name).read_bytes())
