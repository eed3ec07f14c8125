"""Builds real images, and runs them on the simulator."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from armsdk.boards import load_board
from armsdk.deploy import SimSettings, connect
from armsdk.errors import InputError, MissingToolError
from armsdk.generate import build_firmware
from armsdk.lower.compile import VelaSettings, run_vela
from armsdk.program.plan import DelegateCall, Storage
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.support.tools import find_tool
from armsdk.tosa import Builder, DType, constant, write_graph
from tests.generate.programs import board_for, kernel, kernel_results, one_delegate, program, tensor

FIRMWARE_TESTS = Path(__file__).parents[1] / "firmware"
MIX = FIRMWARE_TESTS / "host/mix.c"
U55 = board_for(Npu.U55_128)
SIZE = 64
TABLE = np.random.default_rng(0).permutation(256).astype(np.uint8)
FIRST_STATE = bytes(range(SIZE))


def look_up(data):
    return TABLE[np.frombuffer(data, np.uint8) ^ 0x80].tobytes()


def stateful_program(board, mode):
    """Two delegates in a row, an input that is read again, and state that a delegate reads."""
    builder = Builder()
    codes = builder.input(DType.INT8, (1, 1, 1, SIZE))
    graph = builder.finish(builder.add("TABLE", [codes, constant(TABLE.view(np.int8), DType.INT8)]))
    stream = run_vela(write_graph(graph), VelaSettings.for_board(board, mode)).stream
    x, once, twice, answer = (tensor(SIZE) for _ in range(4))
    state = tensor(SIZE, Storage.STATE, FIRST_STATE)
    steps = [
        DelegateCall(0, stream, (x,), (once,)),
        DelegateCall(1, stream, (once,), (twice,)),
        kernel([x, twice, state], state),
        DelegateCall(2, stream, (state,), (answer,)),
    ]
    return program([x], steps, [twice, answer], board.npu.name, mode)


def check_on_simulator(board, mode, tmp_path):
    made_up = stateful_program(board, mode)
    folder = tmp_path / "a földer, (with) spaces & more"
    firmware = build_firmware(made_up, board, folder, tmp_path / "log", kernel_sources=[MIX])
    x = bytes(range(100, 100 + SIZE))
    twice = look_up(look_up(x))
    with connect(firmware, SimSettings(), tmp_path / "serial.log") as connection:
        for _ in range(2):
            state = FIRST_STATE
            for _ in range(2):
                (state,) = kernel_results(made_up.steps[2], [x, twice, state])
                assert connection.infer([x]).outputs == (twice, look_up(state))
            connection.reset()
    return firmware


@pytest.mark.parametrize(
    ("npu", "mode"),
    [(Npu.U55_128, MemoryMode.SRAM_ONLY), (Npu.U85_256, MemoryMode.DEDICATED_SRAM)],
)
def test_an_image_runs_from_what_a_board_can_load(tmp_path, npu, mode):
    board = board_for(npu)
    firmware = check_on_simulator(board, mode, tmp_path)
    with firmware.elf.open("rb") as file:
        segments = [s for s in ELFFile(file).iter_segments("PT_LOAD") if s["p_filesz"]]
    loaded = {board.memory_at(s["p_paddr"], s["p_filesz"]) for s in segments}
    assert loaded == {board.placement.code, "ddr"}


def test_a_port_with_its_own_start_up_and_uart(tmp_path):
    board = load_board(FIRMWARE_TESTS / "port/board.toml")
    firmware = check_on_simulator(board, MemoryMode.SRAM_ONLY, tmp_path)
    assert "my own UART" in (tmp_path / "serial.log").read_text(errors="replace")
    ours = {path.name for path in (firmware.elf.parent / "armsdk/board").iterdir()}
    assert not ours & {"startup.c", "uart.c"}


def test_builds_are_incremental_repeatable_and_need_no_python(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-march=native")
    folder, log = tmp_path / "first", tmp_path / "log"
    first = build_firmware(one_delegate(weights=b"old weights"), U55, folder, log)
    assert 1000 < first.code_bytes <= 4096
    assert U55.sram.holds(first.input_addresses[0], 100)

    log.unlink()
    build_firmware(one_delegate(weights=b"old weights"), U55, folder, log)
    assert "Building" not in log.read_text()
    second = build_firmware(one_delegate(weights=b"new weights"), U55, folder, log)
    assert log.read_text().count("Building") == 2  # The weights, and the hash.
    whole = second.elf.read_bytes()
    assert b"new weights" in whole
    second.elf.write_bytes(whole.replace(b"new weights", b"few weights"))
    build_firmware(one_delegate(weights=b"new weights"), U55, folder, log)
    assert second.elf.read_bytes() == whole

    monkeypatch.delenv("CFLAGS")
    copy = shutil.copytree(folder, tmp_path / "second", ignore=shutil.ignore_patterns(".*"))
    for arguments in ["-S", ".", "-B", "build"], ["--build", "build"]:
        subprocess.run([find_tool("cmake"), *arguments], cwd=copy, check=True, capture_output=True)
    images = []
    for elf in second.elf, copy / "build/firmware.elf":
        with elf.open("rb") as file:
            images.append([segment.data() for segment in ELFFile(file).iter_segments("PT_LOAD")])
    assert images[0] == images[1]


def test_common_objects_are_compiled_once_for_each_board(tmp_path, monkeypatch):
    def build(board, name):
        """The image, and which of armsdk's own files the compiler read."""
        elf = build_firmware(one_delegate(), board, tmp_path / name, tmp_path / "log").elf
        asked = [find_tool("ninja"), "-C", elf.parent / ".objects", "-t", "deps"]
        read = re.findall(r"armsdk/\w+/\w+\.c$", subprocess.check_output(asked, text=True), re.M)
        with elf.open("rb") as file:
            return [segment.data() for segment in ELFFile(file).iter_segments("PT_LOAD")], read

    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path / "cache"))
    image, read = build(U55, "first")
    assert "armsdk/drivers/ethos_u.c" in read
    assert build(U55, "second") == (image, [])
    slower = replace(U55, uart=replace(U55.uart, baud=9600))
    other_image, read_again = build(slower, "second")
    assert (other_image != image, sorted(read_again)) == (True, sorted(read))


@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m33"])
def test_other_cpus_build(tmp_path, cpu):
    board = replace(U55, cpu=replace(U55.cpu, name=cpu))
    firmware = build_firmware(one_delegate(), board, tmp_path / "out", tmp_path / "log")
    attributes = subprocess.check_output(["arm-none-eabi-readelf", "-A", firmware.elf], text=True)
    assert ("v7E-M" if cpu == "cortex-m7" else "v8-M.mainline") in attributes


def test_failures_of_the_users_code_are_explained(tmp_path):
    source, x, y = tmp_path / "mix.c", tensor(16), tensor(16)
    made_up = program([x], [kernel([x], y)], [y])

    def build(text):
        source.write_text(text)
        return build_firmware(
            made_up, U55, tmp_path / "out", tmp_path / "log", kernel_sources=[source]
        )

    elf = build(MIX.read_text()).elf
    with pytest.raises(InputError, match=r"mix\.c:\d+:\d+: error: 'stat' undeclared"):
        build(MIX.read_text().replace("(uint8_t)state", "stat"))
    assert not elf.exists()

    table = "static const char table[600000] = {1};\n"
    with pytest.raises(InputError, match=r"fit itcm on corstone-300.* 60\d,\d+ bytes.* 524,288"):
        build(table + MIX.read_text().replace("(uint8_t)state", "table[state]"))


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match="arm-none-eabi-gcc"):
        build_firmware(one_delegate(), U55, tmp_path / "out", tmp_path / "log")
