"""Loads and starts the image through a debug probe, with pyOCD as a library.

pyOCD is an optional extra and slow to import, so each function imports what it needs.
"""

import contextlib
import importlib.metadata
import importlib.util
import io
import logging
from collections.abc import Iterator
from typing import Annotated, Any

from armsdk.boards import Board
from armsdk.deploy.errors import UnavailableError
from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.log import DeviceLog
from armsdk.deploy.runners import attach
from armsdk.deploy.settings import ProbeSettings, RunnerOption
from armsdk.errors import DeviceError, InputError, MissingToolError
from armsdk.sim.image import Image

_GENERIC_TARGET = "cortex_m"
_THUMB = 1 << 24


class PyocdSettings(ProbeSettings, frozen=True, kw_only=True):
    pyocd_target: Annotated[str | None, RunnerOption("pyocd: the target type.", "NAME")] = None


def find_tools() -> str:
    if importlib.util.find_spec("pyocd") is None:
        raise MissingToolError("pyOCD", "Install it with `pip install 'armsdk[pyocd]'`.")
    return f"pyOCD {importlib.metadata.version('pyocd')}"


@contextlib.contextmanager
def start(launch: Launch[PyocdSettings]) -> Iterator[Started]:
    find_tools()
    from pyocd.core.exceptions import Error

    with attach.start(launch) as target:
        try:
            with _logging_to(launch.log), _new_session(launch) as session:
                _load(session, launch.image)  # Closing the session leaves the CPU running.
        except (Error, OSError) as error:
            raise DeviceError(
                f"pyOCD could not start the image: {str(error).rstrip('.!')}."
            ) from None
        yield target


@contextlib.contextmanager
def _logging_to(log: DeviceLog) -> Iterator[None]:
    handler = logging.StreamHandler(io.StringIO())
    logging.getLogger("pyocd").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("pyocd").removeHandler(handler)
        log.note(f"pyOCD printed:\n{handler.stream.getvalue()}")


def _choose_probe(unique_id: str | None) -> Any:
    from pyocd.core.helpers import ConnectHelper

    probes = ConnectHelper.get_all_connected_probes(blocking=False, unique_id=unique_id)
    if not probes:
        which = f" with the ID {unique_id}" if unique_id else ""
        raise UnavailableError(f"pyOCD finds no debug probe{which}. `pyocd list` shows them.")
    if len(probes) > 1:
        ids = ", ".join(probe.unique_id for probe in probes)
        raise InputError(f"There are several debug probes. Choose one with --probe: {ids}.")
    return probes[0]


def _new_session(launch: Launch[PyocdSettings]) -> Any:
    from pyocd.core.exceptions import TargetSupportError
    from pyocd.core.session import Session

    probe, target_type = _choose_probe(launch.settings.probe), launch.settings.pyocd_target
    try:
        session = Session(probe, target_override=target_type or _GENERIC_TARGET)
    except TargetSupportError as error:
        raise InputError(f"--pyocd-target: {error}") from None
    if target_type is None:  # A named target has a map of its own, with its flash algorithms.
        session.target.memory_map = _memory_map(launch.firmware.board)
    return session


def _memory_map(board: Board) -> Any:
    """An FPGA's ROM is RAM to a debugger."""
    from pyocd.core.memory_map import DeviceRegion, MemoryMap, RamRegion

    regions = [RamRegion(m.start, length=m.size, name=name) for name, m in board.memory.items()]
    return MemoryMap(*regions, DeviceRegion(0xE000_0000, length=0x10_0000, name="PPB"))


def _load(session: Any, image: Image) -> None:
    from pyocd.flash.loader import MemoryLoader

    target = session.target
    target.reset_and_halt()
    loader = MemoryLoader(session, progress=lambda _: None)
    for segment in image.segments:
        try:
            loader.add_data(segment.address, segment.data)
        except ValueError as error:
            raise InputError(f"--pyocd-target does not match the board file: {error}.") from None
    loader.commit()
    for segment in image.segments:
        if bytes(target.read_memory_block8(segment.address, len(segment.data))) != segment.data:
            raise DeviceError(
                f"Memory {segment.memory} did not read back as pyOCD wrote it. If it is flash, "
                "name the chip with --pyocd-target."
            )
    # Arm's subsystems can mask a software reset, so the start does not rely on one.
    target.write_core_register("sp", image.stack_pointer)
    target.write_core_register("pc", image.entry)
    target.write_core_register("xpsr", _THUMB)
    target.resume()


RUNNER = Capabilities(PyocdSettings, start, default_timeout=30, find_tools=find_tools)
