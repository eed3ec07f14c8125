"""Loading board files, and how their mistakes are reported."""

import re

import pytest

from armsdk.boards import board_files, builtin_board_names, load_board
from armsdk.errors import InputError
from armsdk.sim.qemu import check_board
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.support.resources import BOARDS_DIR

KIB, MIB = 1 << 10, 1 << 20
BASE = 'extends = "corstone-300"\n'


def load(folder, text, name="my board.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_board(folder / name)


@pytest.mark.parametrize(
    ("name", "runner", "npu", "npu_base", "irq", "vectors", "sram"),
    [
        ("corstone-300", "sim", Npu.U55_128, 0x5810_2000, 56, 0x1000_0000, 2 * MIB),
        ("corstone-320", "sim", Npu.U85_256, 0x5000_4000, 16, 0x1100_0000, 4 * MIB),
        ("mps3-an547", "mps", Npu.U55_128, 0x5810_2000, 56, 0x1000_0000, 4 * MIB),
        ("mps3-an552", "mps", Npu.U55_128, 0x5810_2000, 56, 0x1000_0000, 2 * MIB),
        ("mps4-fi101", "mps", Npu.U85_1024, 0x5000_4000, 16, 0x1100_0000, 4 * MIB),
    ],
)
def test_built_in_boards(name, runner, npu, npu_base, irq, vectors, sram):
    board = load_board(name.upper())
    assert (board.name, board.runners[0]) == (name, runner)
    assert (board.npu.name, board.npu.base, board.npu.irq) == (npu, npu_base, irq)
    assert (board.memory[board.placement.vectors].start, board.sram.size) == (vectors, sram)
    assert name in builtin_board_names()
    check_board(board)  # Blame runs every board's image on the simulator.


def test_only_the_320_fvp_moves_the_uart():
    board = load_board("corstone-320")
    assert board.for_runner("fvp").uart.base == 0x5820_3000
    assert board.for_runner("sim").uart.base == load_board("mps4-fi101").uart.base == 0x5930_3000


def test_choices_that_a_board_lacks_are_refused_with_those_it_has():
    board = load_board("corstone-300")
    assert MemoryMode.DEDICATED_SRAM in board.with_npu(Npu.U65_256).memory_modes
    with pytest.raises(InputError, match="Its memory modes are: Shared_Sram, Sram_Only"):
        board.with_memory_mode(MemoryMode.DEDICATED_SRAM)
    with pytest.raises(InputError, match="Its NPUs are: ethos-u55-128"):
        board.with_npu(Npu.U85_256)
    with pytest.raises(InputError, match="Its runners are: sim"):
        board.for_runner("mps")
    with pytest.raises(InputError, match="Did you mean 'corstone-320'"):
        load_board("corstone320")


def test_extending_merges_tables_drops_false_ones_and_keeps_paths_with_their_file(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "uart é.c").touch()
    parent = BASE + 'sources.uart = ["uart é.c"]\nmemory.isram.size = "1M"'
    load(tmp_path / "base", parent, "parent.toml")
    child = 'extends = "base/parent.toml"\nmemory.itcm = false\n'
    board = load(tmp_path, child + 'placement = { vectors = "dtcm", code = "ddr" }')
    assert (board.name, board.description, board.status) == ("my board", "", "")
    assert (board.sram.start, board.sram.size) == (0x3100_0000, MIB)
    assert list(board.memory) == ["dtcm", "isram", "ddr"]
    assert board.sources.uart == (str(tmp_path / "base" / "uart é.c"),)
    names = [path.name for path in board_files(tmp_path / "my board.toml")]
    assert names == ["my board.toml", "parent.toml", "corstone-300.toml"]


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_file_from_windows(tmp_path, mark):
    text = (BOARDS_DIR / "corstone-320.toml").read_bytes().replace(b"\n", b"\r\n")
    assert load(tmp_path, mark + text, "corstone-320.TOML") == load_board("corstone-320")


@pytest.mark.parametrize(
    "size", ["524288", "0x8_0000", '"0x80000"', '"512K"', '"512 kb"', '"512KiB"', '"0.5MiB"']
)
def test_sizes(tmp_path, size):
    assert load(tmp_path, f"{BASE}memory.isram.size = {size}").sram.size == 512 * KIB


@pytest.mark.parametrize(
    ("line", "key", "hint"),
    [
        ("format = 2", "format", "reads format 1"),
        ("format = true", "format", "reads format 1"),
        ("uart.bauds = 9600", "uart.bauds", "Did you mean 'baud'"),
        ("uart.baud = 0", "uart.baud", ">= 1"),
        ('uart.baud = "fast"', "uart.baud", "int"),
        ("uart.rx_irq = true", "uart.rx_irq", ""),
        ("uart.base = 0x59303001", "uart.base", "multiple of 4"),
        ("uart.base = 0x31000000", "uart.base", "inside memory.isram"),
        ("npu.base = 0x70000000", "npu.base", "inside memory.ddr"),
        ("npu.irq = 480", "npu.irq", "479"),
        ('npu.name = "ethos-u55-512"', "npu.name", "Did you mean"),
        ('npu.memory_modes = ["Dedicated_Sram"]', "npu.memory_modes", "none of them works"),
        ('npu.vela_config = "absent.ini"', "npu.vela_config", "there is no file"),
        ('cpu.name = "cortex-a53"', "cpu.name", "cortex-m55"),
        ('runners = ["jlink"]', "runners", "Unknown value 'jlink'"),
        ("runners = []", "runners", "length >= 1"),
        ('runners = ["mps"]', "runners", "needs an [mps] table"),
        ('runners = ["west"]', "runners", "needs a [zephyr] table"),
        ("uart = false", "runners", "'fvp' needs a [uart] table"),
        ('zephyr.board = "--help"', "zephyr.board", ""),
        ('zephyr = { board = "x", overlays = ["absent"] }', "zephyr.overlays", "there is no file"),
        ("npu.burst_bytes = 256", "npu.burst_bytes", "at most 128"),
        ('npu.memory_type = "cached"', "npu.memory_type", "normal"),
        ("memory.ddr.npu_start = 0xFF00_0000", "memory.ddr.size", "beyond 4 GiB"),
        ('memory.isram.size = "lots"', "memory.isram.size", "not a size"),
        ("memory.isram.size = -4", "memory.isram.size", ">= 1"),
        ("memory.isram.size = 1.5", "memory.isram.size", "int"),
        ('memory.ddr.size = "3GiB"', "memory.ddr.size", "beyond 4 GiB"),
        ('memory.dtcm.size = "17MiB"', "memory.dtcm", "overlaps memory.isram"),
        ("memory.flash.start = 0", "memory.flash", "size"),
        ('memory."my ram" = { start = 0, size = 4 }', "memory", ""),
        ('memory.isram.npu_port = "axi0"', "memory.isram.npu_port", "sram"),
        ("memory.itcm.start = 0x10000010", "placement.vectors", "multiple of"),
        ("memory = 3", "memory", "Expected"),
        ('placement.code = "flash"', "placement.code", "Unknown memory 'flash'"),
        ('placement.sram = "dtcm"', "placement.sram", "has no npu_port"),
        ("memory.dtcm.writable = false", "placement.data", "not writable"),
        ('sources.uart = ["absent.c"]', "sources.uart", "there is no file"),
        ('fvp.executables.u99 = "x"', "fvp.executables", "u99"),
        ('fvp.parameters = ["quiet"]', "fvp.parameters", ""),
        ('mps = { images_dir = "../x", update = "RAM" }', "mps.images_dir", "inside the drive"),
        (
            'mps = { images_dir = "x", update = "RAM", image_ports.rom = 2 }',
            "mps.image_ports",
            "rom",
        ),
    ],
)
def test_a_mistake_is_reported_with_the_file_and_the_key(tmp_path, line, key, hint):
    place = re.escape(f"{tmp_path / 'my board.toml'}: {key}")
    with pytest.raises(InputError, match=f"^{place}.*{re.escape(hint)}"):
        load(tmp_path, BASE + line)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "missing required field"),
        ("[cpu", "not valid TOML"),
        (BASE.encode("utf-16"), "not UTF-8"),
        pytest.param("#" * (MIB + 1), "larger than 1 MiB", id="huge"),
        ('extends = "my board.toml"', "extends: the file extends itself"),
        ('extends = "corstone-310"', "extends: Unknown board"),
        ('extends = "absent.toml"', "extends: there is no file"),
    ],
)
def test_a_file_that_is_no_board(tmp_path, content, problem):
    with pytest.raises(InputError, match=rf"my board\.toml.*{problem}"):
        load(tmp_path, content)


def test_a_mistake_in_an_extended_file_names_that_file_too(tmp_path):
    (tmp_path / "parent.toml").write_text(BASE + "uart.bauds = 1")
    with pytest.raises(InputError, match=r"parent\.toml.*uart\.bauds"):
        load(tmp_path, 'extends = "parent.toml"')
