"""Watches a model file run, and records the files, folders and variables that it reads.

Python reports its own file access, but not that of native code. So the record counts as complete
only for a file that keeps to the modules below. Any other is run again each time.
"""

import ast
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

from armsdk.model.dependencies import Dependencies, listing_state, path_state, variable_state
from armsdk.support.resources import PACKAGE_DIR

_WATCHABLE_MODULES = frozenset(
    "__future__ abc armsdk collections contextlib copy csv dataclasses enum functools glob io "  # noqa: SIM905
    "itertools json math numpy operator os pathlib pickle random re struct sys tomllib torch "
    "typing warnings".split()
)
_UNWATCHABLE_EVENTS = frozenset(
    {"os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect", "subprocess.Popen"}
)
# Native calls that look at files without raising an audit event, and whose arguments are hidden.
_UNWATCHABLE_CALLS = frozenset({"access", "from_file", "lstat", "readlink", "stat"})
_READ_VARIABLE = type(os.environ).__getitem__.__code__
_MAX_PATH_LENGTH = 1024

_active: list["Watch"] = []


class Watch:
    def __init__(self, script: Path) -> None:
        self._folder = script.parent
        self._sources = {str(script)}
        self._modules: set[str] = set()
        self._paths: set[str] = set()
        self._listings: set[str] = set()
        self._variables: set[str] = set()
        # What is read inside a library is not recorded. armsdk's own example reads nothing.
        self._complete = not _is_library(str(script)) or script.resolve().parent == PACKAGE_DIR

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Let the script import its neighbours afresh, and forget them afterwards."""
        search_path = list(sys.path)
        sys.path.insert(0, str(self._folder))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        PathFinder.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:] = search_path
            for name in self._modules:
                sys.modules.pop(name, None)

    @contextmanager
    def recording(self) -> Iterator[None]:
        _install_audit_hook()
        profiler = sys.getprofile()
        _active.append(self)
        if profiler is None:
            sys.setprofile(self._on_call)
        else:
            self._complete = False
        try:
            yield
        finally:
            if profiler is None:
                sys.setprofile(None)
            _active.remove(self)

    def dependencies(self) -> Dependencies:
        imported = {name for source in self._sources for name in _imports(Path(source))}
        # A new neighbour of one of these names would be imported in its place.
        shadows = {f"{self._folder / name}{end}" for name in imported for end in ("", ".py")}
        paths = {path for path in self._paths if not _is_library(path)} | self._sources | shadows
        return Dependencies(
            paths={path: path_state(path) for path in sorted(paths)},
            listings={folder: listing_state(folder) for folder in sorted(self._listings)},
            environment={name: variable_state(name) for name in sorted(self._variables)},
            complete=self._complete and imported <= _WATCHABLE_MODULES | self._modules,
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
            spec.loader = _UncachedLoader(name, spec.origin)
            self._sources.add(spec.origin)
        elif spec.origin:
            self._complete = False
            return None
        self._modules.add(name)
        return spec

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) != os.O_WRONLY:
            self._note_path(arguments[0])
        elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            # The import system lists the script's folder, where reports and builds come and go.
            importing = sys._getframe(2).f_code.co_filename.startswith("<frozen importlib")
            folder = os.path.abspath(os.fsdecode(arguments[0] or "."))  # noqa: PTH100
            if not importing and not _is_library(folder):
                self._listings.add(folder)
        elif event in _UNWATCHABLE_EVENTS:
            self._complete = False

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        code = frame.f_code
        if event == "c_call":
            if code.co_filename in self._sources and function.__name__ in _UNWATCHABLE_CALLS:
                self._complete = False
        elif event == "call" and code is _READ_VARIABLE:
            self._variables.add(os.fsdecode(frame.f_locals["key"]))
        elif event == "call" and frame.f_back and frame.f_back.f_code.co_filename in self._sources:
            # Any text handed to a library may name a file that it then reads in native code.
            for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                self._note_path(frame.f_locals.get(name))

    def _note_path(self, value: object) -> None:
        if issubclass(type(value), str | Path):
            text = str(value)
            if 0 < len(text) < _MAX_PATH_LENGTH and text.isprintable():
                self._paths.add(os.path.abspath(text))  # noqa: PTH100


class _UncachedLoader(SourceFileLoader):
    """Ignores .pyc files, which miss an edit of the same length made within one second."""

    def path_stats(self, path: str) -> dict[str, Any]:
        raise OSError("bytecode is not cached")


@cache
def _install_audit_hook() -> None:
    """Audit hooks cannot be removed, so one serves every watch."""

    def dispatch(event: str, arguments: tuple[Any, ...]) -> None:
        for watch in _active:
            watch.on_audit(event, arguments)

    sys.addaudithook(dispatch)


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


def _imports(source: Path) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes())
    except (OSError, SyntaxError):  # An optional import that failed.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
