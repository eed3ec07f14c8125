"""The Zephyr module and the west runner, as far as they go without Zephyr's source."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from armsdk.boards import builtin_board_names, load_board
from armsdk.errors import DeviceError, MissingToolError, ToolError
from armsdk.generate import build_firmware
from armsdk.generate.marks import LayerSpan, Marks
from tests.deploy.bench import board_on_pty, check_adder, open_connection, pty
from tests.generate.programs import one_delegate
from tests.helpers import ROOT

pytestmark = pytest.mark.xdist_group("adder")

MODULE = ROOT / "zephyr"
BOARD = """
extends = "corstone-300"
runners = ["west"]
zephyr = { board = "my/board", overlays = ["the npu.overlay"] }
"""
WEST = """#!{python}
import pathlib, subprocess, sys
folder, words = pathlib.Path(__file__).parent, sys.argv[1:]
print(*words, sep="|", file=(folder / "calls").open("a"))
if (folder / f"{{words[0]}} fails").exists():
    sys.exit("FATAL ERROR: it went wrong")
elf = pathlib.Path(words[words.index("-d") + 1], "zephyr/zephyr.elf")
elf.parent.mkdir(parents=True, exist_ok=True)
names = "--add-symbol=__text_region_start=16", "--add-symbol=__text_region_end=116"
subprocess.run(["arm-none-eabi-objcopy", *names, {elf!r}, elf], check=True)
"""


@pytest.fixture
def west(tmp_path, adder, monkeypatch):
    """It records its calls, and what it builds is the adder."""
    program = tmp_path / "west"
    program.write_text(WEST.format(python=sys.executable, elf=str(adder.elf)))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "the npu.overlay").write_text("&npu {};")
    (tmp_path / "board.toml").write_text(BOARD)
    return load_board(tmp_path / "board.toml").for_runner("west")


def test_west_builds_and_flashes_the_runner(west, adder, tmp_path):
    folder = tmp_path / "the app"
    firmware = build_firmware(adder.program, west, folder, tmp_path / "log")
    assert firmware.code_bytes == 100
    assert (folder / "board/user0.overlay").read_text() == "&npu {};"
    assert "CONFIG_ETHOS_U55_128=y" in (folder / "prj.conf").read_text()
    settings = {"runner": "west", "probe": "A1"}
    with board_on_pty(adder) as port:
        with pytest.raises(DeviceError, match="stale firmware"):  # west's success proves nothing.
            open_connection(firmware, tmp_path, port=port, **settings)
        same_hash = type(firmware)(**vars(firmware) | {"build_hash": adder.build_hash})
        with open_connection(same_hash, tmp_path, port=port, **settings) as connection:
            check_adder(connection, 1)
    objects = folder / ".objects"
    assert (tmp_path / "calls").read_text().splitlines()[:3] == [
        f"build|-b|my/board|-d|{objects}|{folder}|--cmake-only",
        f"build|-d|{objects}",
        f"flash|-d|{objects}|--dev-id=A1",
    ]

    (tmp_path / "flash fails").touch()
    with pty() as (_, port), pytest.raises(DeviceError, match=r"did not flash.*it went wrong"):
        open_connection(firmware, tmp_path, port=port, **settings)


def test_the_application_is_whole_and_a_failed_build_is_explained(west, tmp_path, monkeypatch):
    folder, log, marks = tmp_path / "app", tmp_path / "log", Marks([[LayerSpan(0, 0)]], 1)
    (tmp_path / "build fails").touch()
    with pytest.raises(ToolError, match="it went wrong"):
        build_firmware(one_delegate(), west, folder, log, marks=marks)
    named = re.findall(r'^  "(.*)"$', (folder / "CMakeLists.txt").read_text(), re.MULTILINE)
    assert {"marked.c", "armsdk/firmware/runner/zephyr/platform.c"} < set(named)
    assert all((folder / name).is_file() for name in [*named, "armsdk/zephyr/module.yml"])
    includes = ("-Iarmsdk/firmware/include", "-Iarmsdk/firmware/runner", "-Imodel")
    portable = [name for name in named if name.endswith(".c") and "zephyr" not in name]
    compiler = ("arm-none-eabi-gcc", "-mcpu=cortex-m55", "-fsyntax-only", "-Wall", "-Werror")
    subprocess.run(
        [*compiler, "-DARMSDK_VENDOR_DRIVER", *includes, *portable], cwd=folder, check=True
    )

    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingToolError, match="west was not found"):
        build_firmware(one_delegate(), west, folder, log)


def test_the_module_names_only_what_exists():
    module = yaml.safe_load((MODULE / "module.yml").read_text())
    build = module["build"]
    assert (ROOT / build["kconfig"]).is_file()
    files = re.findall(
        r"[\w/]+\.(?:ld|c)\b", (ROOT / build["cmake"] / "CMakeLists.txt").read_text()
    )
    assert len(files) == 5
    assert all((MODULE / name).is_file() for name in files)

    folder = ROOT / build["settings"]["snippet_root"] / "snippets/armsdk"
    snippet = yaml.safe_load((folder / "snippet.yml").read_text())
    parts = [snippet, *snippet["boards"].values()]
    appended = {name for part in parts for name in part["append"].values()}
    assert appended | {"snippet.yml"} == {path.name for path in folder.iterdir()}

    defaults = set(re.findall(r'default "(.*)" if', (MODULE / "Kconfig").read_text()))
    boards = [load_board(name) for name in builtin_board_names()]
    assert {board.name for board in boards if board.zephyr} <= defaults <= {b.name for b in boards}
    patterns = [name.strip("/") for name in snippet["boards"]]
    for board in filter(lambda board: board.zephyr, boards):
        assert any(re.fullmatch(pattern, board.zephyr.board) for pattern in patterns)
