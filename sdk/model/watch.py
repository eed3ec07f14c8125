"""Watches a model file run, and lists the files that it reads and the folders that it searches.

Python's profiler shows each call, but not what native code does, so the lists can have gaps and
no result is reused on their word. An audit hook could never be removed from the caller's process.
"""

import builtins
import glob
import os
import pathlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from armsdk.model.dependencies import Dependencies
from armsdk.support.resources import PACKAGE_DIR

_OPENING_CALLS = frozenset({"open", "open_code"})
_LISTING_CALLS = frozenset({"listdir", "scandir"})
_PROBING_CALLS = frozenset({"stat", "lstat"})
# Code that looks for a file on its caller's behalf. os.path and importlib are frozen.
_GO_BETWEENS = ("<frozen ", glob.__file__, pathlib.__file__.removesuffix("__init__.py"), __file__)
_MAX_PATH_LENGTH = 1024


class Watch:
    def __init__(self, script: Path) -> None:
        _library_folders()  # Now, or its own search would count as the model's.
        self._folder = script.parent
        self._sources = {str(script)}
        self._modules: set[str] = set()
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._sought: set[str] = set()  # Paths that may not exist yet.
        self._last_result: str | None = None  # As in os.listdir(os.path.join(...)).
        self.globals = {"open": self._open}  # For the script and its neighbours.

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Let the script import its neighbours afresh, and forget them afterwards."""
        search_path = list(sys.path)
        sys.path.insert(0, str(self._folder))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:] = search_path
            for name in self._modules:
                sys.modules.pop(name, None)

    @contextmanager
    def recording(self) -> Iterator[None]:
        PathFinder.invalidate_caches()
        profiler = sys.getprofile()
        if profiler is None:
            sys.setprofile(self._on_call)
        try:
            yield
        finally:
            if profiler is None:
                sys.setprofile(None)

    def dependencies(self, data: Iterable[Path] = ()) -> Dependencies:
        read = [*map(Path, self._sources), *filter(os.path.isfile, _own(self._read)), *data]
        searched = {_nearest(path) for path in _own(self._sought) if not os.path.isdir(path)}  # noqa: PTH112
        for folder in _own(self._listed):
            # It may have chosen among the files by their time or size.
            with suppress(OSError):
                searched |= {folder, *filter(Path.is_file, folder.iterdir())}
        return Dependencies.on(read, searched)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name != package and package not in self._modules:
            return None  # The package was loaded before, and half of one cannot be forgotten.
        spec = PathFinder.find_spec(name, path, target)
        if spec is None and self._is_asking(sys._getframe()):
            leaf = name.rpartition(".")[2]
            self._sought |= _paths(Path(at, f"{leaf}.py") for at in path or [str(self._folder)])
        places = [spec.origin] if spec and spec.origin else spec and spec.submodule_search_locations
        if spec is None or not places or any(map(_is_library, places)):
            return None
        if spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _NeighbourLoader(name, spec.origin, self.globals)
            self._sources.add(spec.origin)
        elif spec.origin:
            self._read.add(spec.origin)
            return None
        self._modules.add(name)
        return spec

    def _open(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "r" in mode or "+" in mode:
            named = _paths([os.fsdecode(file) if isinstance(file, bytes | os.PathLike) else file])
            self._read |= named
            self._sought |= named
        return builtins.open(file, mode, *args, **kwargs)  # noqa: PTH123

    def _on_call(self, frame: FrameType, event: str, value: Any) -> None:
        code = frame.f_code
        if event == "c_call":
            self._on_native_call(frame, value.__name__)
        elif frame.f_back and frame.f_back.f_code.co_filename in self._sources:
            if event == "return":
                self._last_result = value if type(value) is str else None
            elif event == "call" and code is not self._open.__code__:
                # Any text handed to a library may name a file that it then reads in native code.
                names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                self._read |= _paths(map(frame.f_locals.get, names))

    def _on_native_call(self, frame: FrameType, name: str) -> None:
        """The profiler hides the arguments, but the caller has the path in one of its variables."""
        code = frame.f_code
        # Imports are followed by find_spec, and list folders where builds come and go.
        if code.co_filename == __file__ or code.co_filename.startswith("<frozen importlib"):
            return
        if name in _PROBING_CALLS and code.co_argcount and self._is_asking(frame):
            self._sought |= _paths([frame.f_locals.get(code.co_varnames[0])])
        elif name in _OPENING_CALLS or name in _LISTING_CALLS:
            values = list(frame.f_locals.values())
            if code.co_filename in self._sources:
                values += [*code.co_consts, *map(frame.f_globals.get, code.co_names)]
                values.append(self._last_result)
            (self._listed if name in _LISTING_CALLS else self._read).update(_paths(values))

    def _is_asking(self, frame: FrameType | None) -> bool:
        """Whether the model looks for a file. Libraries look for many that do not concern it."""
        while frame and frame.f_code.co_filename.startswith(_GO_BETWEENS):
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename in self._sources


class _NeighbourLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, given: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._given = given

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._given)
        super().exec_module(module)

    def path_stats(self, path: str) -> dict[str, Any]:
        """A .pyc file misses an edit of the same length that is made within one second."""
        raise OSError("bytecode is not cached")


def _paths(values: Iterable[object]) -> set[str]:
    return set(filter(None, map(_as_path, values)))


def _own(paths: Iterable[str]) -> list[Path]:
    return [Path(path) for path in paths if not _is_library(path)]


def _nearest(path: Path) -> Path:
    """The path, or else the folder whose time changes when the path comes to be."""
    return next(filter(os.path.exists, (path, *path.parents)))


def _as_path(value: object) -> str | None:
    if issubclass(type(value), str | Path):
        try:
            text = str(value)
        except AttributeError:  # A Path that is still being built.
            return None
        if 0 < len(text) < _MAX_PATH_LENGTH and text.isprintable():
            return os.path.abspath(text)  # noqa: PTH100
    return None


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed += [folder for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    package = [str(PACKAGE_DIR), str(Path(__file__).parents[1])]
    return tuple(
        f"{Path(folder).absolute()}{os.sep}" for folder in (*installed, *package, "/proc", "/sys")
    )


def _is_library(path: str) -> bool:
    return f"{path}{os.sep}".startswith(_library_folders())
