"""Watches a model file run, and records the files, folders and variables that it reads.

Python's profiler shows each call, but not what native code does. So the record counts as complete
only for a file that keeps to the modules below. Any other is run again each time. An audit hook
would show more, but could never be removed from the caller's process.
"""

import ast
import builtins
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from armsdk.model.dependencies import (
    Dependencies,
    listing_state,
    path_state,
    stamp_of,
    variable_state,
)
from armsdk.support.resources import PACKAGE_DIR

_WATCHABLE_MODULES = frozenset(
    "__future__ abc armsdk collections contextlib copy csv dataclasses enum functools glob io "  # noqa: SIM905
    "itertools json math numpy operator os pathlib pickle random re struct sys tomllib torch "
    "typing warnings".split()
)
# Native calls that hand work to another process, host or thread.
_LEAVING_CALLS = frozenset(
    "connect execv execve fork fork_exec posix_spawn posix_spawnp start_new_thread system".split()  # noqa: SIM905
)
_OPENING_CALLS = frozenset({"open", "open_code"})
_LISTING_CALLS = frozenset({"listdir", "scandir"})
# The profiler hides the arguments of these, and misses them altogether if native code calls them.
_NATIVE_READERS = frozenset(
    {"FileIO", "access", "from_file", "fromfile", "lstat", "open_code", "readlink", *_LISTING_CALLS}
)
_READ_VARIABLE = type(os.environ).__getitem__.__code__
_MAX_PATH_LENGTH = 1024


class Watch:
    def __init__(self, script: Path) -> None:
        self._folder = script.parent
        self._sources = {str(script)}
        self._modules: set[str] = set()
        # Each as it was before it was first read.
        self._paths = {str(script): stamp_of(str(script))}
        self._listings: dict[str, str] = {}
        self._variables: set[str] = set()
        # What is read inside a library is not recorded. armsdk's own example reads nothing.
        self._complete = not _is_library(str(script)) or script.resolve().parent == PACKAGE_DIR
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
        else:
            self._complete = False
        try:
            yield
        finally:
            if profiler is None:
                sys.setprofile(None)

    def dependencies(self) -> Dependencies:
        trees = [tree for source in self._sources for tree in _syntax(Path(source))]
        imported = {name for node in trees for name in _imports(node)}
        # A new neighbour of one of these names would be imported in its place.
        shadows = {f"{self._folder / name}{end}" for name in imported for end in ("", ".py")}
        read = {path for path in self._paths if not _is_library(path)} | self._sources
        states = {path: path_state(path) for path in sorted(read | shadows)}
        # Otherwise these hashes are not those of the bytes that were loaded.
        is_unchanged = all(stamp_of(path) == self._paths[path] for path in read)
        is_watchable = imported <= _WATCHABLE_MODULES | self._modules
        return Dependencies(
            paths=states,
            listings=dict(sorted(self._listings.items())),
            environment={name: variable_state(name) for name in sorted(self._variables)},
            complete=self._complete
            and is_unchanged
            and is_watchable
            and not any(map(_names_a_native_reader, trees)),
        )

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name != package and package not in self._modules:
            return None  # The package was loaded before, and half of one cannot be forgotten.
        spec = PathFinder.find_spec(name, path, target)
        places = [spec.origin] if spec and spec.origin else spec and spec.submodule_search_locations
        if spec is None or not places or any(map(_is_library, places)):
            return None
        if spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _NeighbourLoader(name, spec.origin, self.globals)
            self._sources.add(spec.origin)
            self._paths.setdefault(spec.origin, stamp_of(spec.origin))
        elif spec.origin:
            self._complete = False
            return None
        self._modules.add(name)
        return spec

    def _open(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "r" in mode or "+" in mode:
            self._note_path(os.fsdecode(file) if isinstance(file, bytes | os.PathLike) else file)
        return builtins.open(file, mode, *args, **kwargs)  # noqa: PTH123

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        code = frame.f_code
        if event == "c_call":
            self._on_native_call(frame, function.__name__)
        elif event == "call" and code is _READ_VARIABLE:
            self._variables.add(os.fsdecode(frame.f_locals["key"]))
        elif event == "call" and frame.f_back and frame.f_back.f_code.co_filename in self._sources:
            # Any text handed to a library may name a file that it then reads in native code.
            for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                if code is not self._open.__code__:
                    self._note_path(frame.f_locals.get(name))

    def _on_native_call(self, frame: FrameType, name: str) -> None:
        if name in _LEAVING_CALLS:
            self._complete = False
        elif name in _OPENING_CALLS or name in _LISTING_CALLS or name == "stat":
            caller = frame.f_code.co_filename
            # Imports are followed by find_spec, and list folders where builds come and go.
            if caller == __file__ or caller.startswith("<frozen importlib"):
                return
            if caller in self._sources:
                self._complete = False
            elif name != "stat":
                self._note_locals(frame, name in _LISTING_CALLS)

    def _note_locals(self, frame: FrameType, is_listing: bool) -> None:
        """A library has the path that it opens or lists in one of its variables."""
        paths = list(filter(None, map(_as_path, frame.f_locals.values())))
        self._complete &= bool(paths)
        for path in paths:
            if not is_listing:
                self._note_path(path)
            elif path not in self._listings and not _is_library(path):
                self._listings[path] = listing_state(path)

    def _note_path(self, value: object) -> None:
        if (path := _as_path(value)) and path not in self._paths:
            self._paths[path] = stamp_of(path)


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


def _syntax(source: Path) -> Iterator[ast.AST]:
    try:
        yield from ast.walk(ast.parse(source.read_bytes()))
    except (OSError, SyntaxError):  # An optional import that failed.
        return


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0]


def _names_a_native_reader(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return node.name in (*_NATIVE_READERS, "open", "stat")
    if not isinstance(node, ast.Attribute):
        return False
    of_a_module = isinstance(node.value, ast.Name) and node.value.id in ("io", "os")
    return node.attr in _NATIVE_READERS or (of_a_module and node.attr in ("open", "stat"))
