"""The ways to start firmware."""

from collections.abc import Mapping
from typing import Any

from armsdk.boards import Board, Runner
from armsdk.deploy.errors import UnnamedBoardError
from armsdk.deploy.launch import Capabilities
from armsdk.deploy.runners import attach, fvp, gdb, mps, pyocd, sim, west
from armsdk.deploy.settings import RunnerSettings
from armsdk.errors import InputError
from armsdk.spec.option import declared_in, read_options
from armsdk.support.spelling import unknown_name

RUNNERS: dict[Runner, Capabilities[Any]] = {
    "sim": sim.RUNNER,
    "fvp": fvp.RUNNER,
    "gdb": gdb.RUNNER,
    "pyocd": pyocd.RUNNER,
    "mps": mps.RUNNER,
    "west": west.RUNNER,
    "attach": attach.RUNNER,
}
RUNNER_OPTIONS = declared_in(*(runner.settings for runner in RUNNERS.values()))


def runner_settings(runner: Runner, given: Mapping[str, Any], board: Board) -> RunnerSettings:
    """Refuse, by name, an option that the runner would ignore, and ask for those that it needs."""
    if runner not in RUNNERS:
        raise unknown_name("runner", runner, RUNNERS)
    own = declared_in(RUNNERS[runner].settings)
    for name, option in RUNNER_OPTIONS.items():
        if name in given and name not in own and option.read(given[name]) != option.default:
            takers = [x for x, other in RUNNERS.items() if name in declared_in(other.settings)]
            raise InputError(
                f"The {runner} runner does not take {option.flag}. "
                f"It is for --runner {', '.join(takers)}."
            )
    settings: RunnerSettings = read_options(RUNNERS[runner].settings, given, runner=runner)
    RUNNERS[runner].check_board(board)
    if missing := [x.flag for x in own.values() if x.option.is_required and not given.get(x.name)]:
        flags = " and ".join(missing)
        raise UnnamedBoardError(f"The {runner} runner needs {flags} to find the board.")
    return settings
