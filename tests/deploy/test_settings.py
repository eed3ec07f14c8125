"""Which runner takes which option, and what `armsdk doctor` is told."""

import math
import subprocess
import sys

import pytest
from serial.tools.list_ports_common import ListPortInfo

from armsdk.boards import load_board
from armsdk.deploy import UnavailableError, runner_settings, survey
from armsdk.errors import InputError

BOARD = load_board("corstone-300")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"port": "COM1"}, "sim runner does not take --port. It is for --runner gdb, pyocd, mps,"),
        ({"fvp_fast": True}, "sim runner does not take --fvp-fast. It is for --runner fvp"),
        ({"runner": "fvp", "debug_port": 0}, "fvp runner does not take --debug-port"),
        ({"runner": "attach", "probe": "A1"}, "attach runner does not take --probe"),
        ({"runner": "pyocd", "gdb_commands": ("x",)}, "does not take --gdb-command\\."),
        ({"runner": "gdb", "drive": "d"}, "gdb runner does not take --drive"),
        ({"runner": "jlink"}, "Unknown runner 'jlink'"),
        *(({"timeout": value}, "--timeout cannot be") for value in (0, -1, math.inf, math.nan)),
        ({"runner": "attach", "port": "p", "board_wait": -1}, "--board-wait cannot be"),
    ],
)
def test_a_wrong_option_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        runner_settings(settings.get("runner", "sim"), settings, BOARD)


def test_a_board_that_no_option_names_can_be_skipped_on():
    with pytest.raises(UnavailableError, match="mps runner needs --drive and --console") as failure:
        runner_settings("mps", {"port": "p"}, BOARD)
    assert failure.value.exit_status == 2


def test_a_board_without_an_fvp():
    with pytest.raises(InputError, match="mps3-an547 names no FVP"):
        runner_settings("fvp", {}, load_board("mps3-an547"))


def test_the_survey_follows_path_and_lists_ports(tmp_path, monkeypatch):
    for name in "FVP_Corstone_SSE-320", "arm-none-eabi-gdb":
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("armsdk.deploy.doctor.comports", lambda: [ListPortInfo("/dev/ttyUSB1")])
    found = survey()
    runners = {status.runner: status for status in found.runners}
    assert [name for name, status in runners.items() if not status.ready] == ["sim", "west"]
    assert "apt install qemu-system-arm" in runners["sim"].detail
    assert runners["fvp"].detail == str(tmp_path / "FVP_Corstone_SSE-320")
    assert [port.device for port in found.ports] == ["/dev/ttyUSB1"]


def test_the_survey_imports_nothing_heavy():
    code = (
        "import sys, armsdk.deploy as d; d.survey(); print({'torch', 'pyocd'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
