"""The ways to start firmware, and the options that each takes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from armsdk.boards import Board, Runner
from armsdk.deploy.errors import UnnamedBoardError
from armsdk.deploy.launch import Job, Target
from armsdk.deploy.runners import attach, fvp, gdb, mps, pyocd, sim, west
from armsdk.deploy.settings import RunnerSettings
from armsdk.errors import InputError
from armsdk.support.spelling import unknown_name

_MAX_SECONDS = 1_000_000
_FLAGS = {"gdb_commands": "--gdb-command"}


@dataclass(frozen=True)
class Capabilities:
    start: Callable[[Job], AbstractContextManager[Target]]
    default_timeout: float
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    find_tools: Callable[[], str] = lambda: "needs no tool"  # Raises MissingToolError.
    check_board: Callable[[Board], object] = lambda _: None  # Raises InputError.


RUNNERS: dict[Runner, Capabilities] = {
    "sim": Capabilities(
        sim.start, 300, (), ("debug_port", "sim_npu"), sim.find_tools, sim.check_board
    ),
    "fvp": Capabilities(fvp.start, 600, (), ("fvp", "fvp_fast"), fvp.find_tools, fvp.fvp_table),
    "gdb": Capabilities(
        gdb.start,
        120,
        ("port", "gdb_server"),
        ("board_wait", "gdb", "gdb_commands"),
        gdb.find_tools,
    ),
    "pyocd": Capabilities(
        pyocd.start, 30, ("port",), ("board_wait", "probe", "pyocd_target"), pyocd.find_tools
    ),
    "mps": Capabilities(mps.start, 180, ("port", "drive", "console"), ("board_wait",)),
    "west": Capabilities(west.start, 180, ("port",), ("board_wait", "probe"), west.find_tools),
    "attach": Capabilities(attach.start, 30, ("port",), ("board_wait",)),
}


def check_settings(settings: RunnerSettings, board: Board) -> None:
    """Refuse, by name, an option that the runner would ignore, and ask for those that it needs."""
    if settings.runner not in RUNNERS:
        raise unknown_name("runner", settings.runner, RUNNERS)
    defaults = RunnerSettings()
    for option in settings.__struct_fields__:
        takers = [name for name, r in RUNNERS.items() if option in (*r.required, *r.optional)]
        given = getattr(settings, option) != getattr(defaults, option)
        if given and takers and settings.runner not in takers:
            raise InputError(
                f"The {settings.runner} runner does not take {_flag(option)}. "
                f"It is for --runner {', '.join(takers)}."
            )
    _check_numbers(settings)
    RUNNERS[settings.runner].check_board(board)
    missing = [name for name in RUNNERS[settings.runner].required if not getattr(settings, name)]
    if missing:
        flags = " and ".join(map(_flag, missing))
        raise UnnamedBoardError(f"The {settings.runner} runner needs {flags} to find the board.")


def _check_numbers(settings: RunnerSettings) -> None:
    if settings.timeout is not None and not 0 < settings.timeout <= _MAX_SECONDS:
        raise InputError(f"--timeout takes seconds, above 0 and up to {_MAX_SECONDS:,}.")
    if settings.board_wait is not None and not settings.board_wait >= 0:
        raise InputError("--board-wait takes seconds, from 0 up.")


def _flag(option: str) -> str:
    return _FLAGS.get(option, "--" + option.replace("_", "-"))
