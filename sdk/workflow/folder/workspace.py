"""The build directory: its manifest, its log, and the progress that the user sees."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version

import msgspec

from armsdk.errors import InputError
from armsdk.generate import generated_names
from armsdk.support.digest import digest
from armsdk.support.host_files import reporting_file_faults
from armsdk.support.host_memory import reporting_out_of_memory
from armsdk.support.output_files import write_whole
from armsdk.support.process import owns_process
from armsdk.workflow.folder.build_lock import LOCK_FILE, locked
from armsdk.workflow.folder.quiet import StandardStreams, logging_to, printing_to, redirected
from armsdk.workflow.request import Request

BUILD_FORMAT = 1
MANIFEST = "armsdk-build.json"


class Manifest(msgspec.Struct, kw_only=True):
    """Marks a folder as armsdk's to write in, and says what was last built there."""

    format: int
    armsdk: str = ""
    model: str = ""
    board: str = ""
    npu: str = ""
    build_hash: str | None = None
    kept: str | None = None  # A hash of what `build` was asked for, if it was the last to build.


class Workspace:
    def __init__(self, request: Request, generated_names: frozenset[str], to_keep: bool) -> None:
        self.folder = request.build_dir.absolute()
        self.log = self.folder / "armsdk.log"
        self.serial_log = self.folder / "serial.log"
        self.pte = self.folder / "lowered.pte"
        self._request = request
        self._terminal: StandardStreams | None = None
        self._log_shown = 0
        self._names = generated_names | {self.log.name, self.serial_log.name, self.pte.name}
        self._to_keep = to_keep
        self._kept: str | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            self._claim()  # First, so that no lock is left in a folder of the user's.
        except InputError:
            if not (self.folder / LOCK_FILE).exists():
                raise
        with locked(self.folder, self._request.progress) as waited:
            manifest = self._claim()
            self._kept = manifest.kept if manifest and waited else None
            self.record(build_hash=None)
            write_whole(self.log, b"")
            yield

    def start_building(self, pte: bytes) -> None:
        """A `build` that this run waited for has only just told its user where its result is."""
        request = self._request
        wanted = digest(pte, request.board, request.runner, list(map(bytes, request.kernels)))
        if self._kept not in (None, wanted):
            raise InputError(
                f"Another run was building other firmware in {self.folder} at the same time, "
                "and this one would overwrite it. Give each its own --build-dir."
            )
        self._kept = wanted if self._to_keep else self._kept
        self.record(build_hash=None)

    def record(self, build_hash: str | None) -> None:
        manifest = Manifest(
            format=BUILD_FORMAT,
            armsdk=version("armsdk"),
            model=self._request.model_name,
            board=self._request.board.name,
            npu=self._request.board.npu.name,
            build_hash=build_hash,
            kept=self._kept,
        )
        write_whole(self.folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))

    def progress(self, message: str) -> None:
        """Tell the user what starts now, even while output is going to the log."""
        with redirected(self._terminal) if self._terminal else nullcontext():
            self.show_log()
            self._request.progress(message)

    def show_log(self) -> None:
        """With `verbose`, pass on what the log has gained."""
        if self._request.verbose:
            news = self.log.read_bytes()[self._log_shown :]
            self._log_shown += len(news)
            sys.stderr.write(news.decode(errors="replace"))

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Send what libraries say to the log. A caller's own output stays where it is."""
        try:
            divert = printing_to if owns_process() else logging_to
            with divert(self.log) as self._terminal:
                yield
        finally:
            self._terminal = None
            self.show_log()

    def _claim(self) -> Manifest | None:
        manifest = self.folder / MANIFEST
        if not manifest.is_file():
            if clashes := sorted(name for name in self._names if (self.folder / name).exists()):
                raise InputError(
                    f"{self.folder} holds {clashes[0]}, which armsdk did not make and would "
                    "overwrite. Give another --build-dir."
                )
            return None
        try:
            found = msgspec.json.decode(manifest.read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(
                f"Cannot read {manifest}: {error}. Give another --build-dir."
            ) from None
        if found.format > BUILD_FORMAT:
            raise InputError(
                f"{self.folder} was made by a newer armsdk (format {found.format}). "
                "Upgrade, or give another --build-dir."
            )
        return found


@contextmanager
def open_workspace(
    request: Request, name: str = "model", *, to_keep: bool = False
) -> Iterator[Workspace]:
    """Other runs wait meanwhile. With `to_keep`, what is built there is the run's result."""
    workspace = Workspace(request, generated_names(name), to_keep)
    with reporting_file_faults(), workspace.held(), reporting_out_of_memory():
        yield workspace
