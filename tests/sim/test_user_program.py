"""Running a user's own ELF file."""

import pytest
from msgspec.structs import replace

from armsdk.boards import Memory, load_board
from armsdk.errors import DeviceError, InputError, MissingToolError, ToolError
from armsdk.sim import run_elf
from tests.sim.helpers import BOARD, IDLE, compile_program, run_program


@pytest.mark.parametrize("name", ["corstone-300", "corstone-320"])
def test_streams_the_uart_and_returns_the_status(tmp_path, name):
    board, folder = load_board(name), tmp_path / "a, b=é"
    folder.mkdir()
    source = r'int main(void) { print("hello\004ex\004\004 exit\n"); put(0); put(4); return 7; }'
    elf = compile_program(folder, source, board)
    assert run_program(elf, board) == (7, b"hello\x04ex\x04\x04 exit\n\x00\x04")


def test_the_fvp_uart_works_at_its_own_address(tmp_path):
    board = load_board("corstone-320").for_runner("fvp")
    source = 'int main(void) { print("alias"); return 0; }'
    elf = compile_program(tmp_path, source, board, f"-DUART={board.uart.base}")
    assert run_program(elf, board) == (0, b"alias")


def test_a_reset_boots_from_the_boards_vector_table_again(tmp_path):
    board = load_board("corstone-320")
    source = """int main(void) {
        put_word(REG(0xE000ED08));
        if (REG(0x31000000)++ == 0) { REG(0xE000ED0C) = 0x05FA0004; for (;;) {} }
        return REG(0x50004028) >> 28;
    }"""
    vectors = (0x1100_0000).to_bytes(4, "little")
    assert run_program(compile_program(tmp_path, source, board), board) == (2, vectors * 2)


def test_a_program_that_prints_pass_and_never_ends_times_out(tmp_path):
    elf = compile_program(tmp_path, 'int main(void) { for (;;) print("PASS\\n"); }')
    with pytest.raises(
        DeviceError, match=r"did not end within 0\.5 s\. The CPU is in \w+ \(0x1000"
    ):
        run_elf(elf, BOARD, len, timeout=0.5)


def test_a_lockup_is_a_device_error(tmp_path):
    elf = compile_program(tmp_path, "int main(void) { __builtin_trap(); }")
    with pytest.raises(DeviceError, match="The CPU locked up"):
        run_program(elf)


def test_refuses_files_that_the_board_cannot_boot(tmp_path):
    elf = compile_program(tmp_path, IDLE)
    data = elf.read_bytes()
    for content, problem in [
        (b"", "not a whole ELF file"),
        (b"#!/bin/sh\n" * 20, "not a whole ELF file"),
        (data[:150], "cut short|not a whole ELF file"),
        (data[:18] + b"\x3e" + data[19:], "not a linked program for a 32-bit Arm"),
    ]:
        (tmp_path / "bad.elf").write_bytes(content)
        with pytest.raises(InputError, match=problem):
            run_program(tmp_path / "bad.elf")
    with pytest.raises(InputError, match="Cannot read"):
        run_program(tmp_path / "absent.elf")
    with pytest.raises(InputError, match="0x10000000, where corstone-320 has no memory"):
        run_program(elf, load_board("corstone-320"))
    with pytest.raises(InputError, match="no vector table at 0x31000000"):
        run_program(elf, replace(BOARD, placement=replace(BOARD.placement, vectors="isram")))


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"memory": BOARD.memory | {"bram": Memory(start=0x1200_0000, size=64)}}, "memory.bram"),
        ({"npu": replace(BOARD.npu, irq=200)}, "npu.irq"),
        ({"uart": replace(BOARD.uart, rx_irq=0)}, "uart.rx_irq"),
    ],
)
def test_refuses_a_board_that_qemu_cannot_be(tmp_path, changes, problem):
    with pytest.raises(InputError, match=f"cannot stand in for corstone-300.*{problem}"):
        run_program(compile_program(tmp_path, IDLE), replace(BOARD, **changes))


def test_a_missing_or_failing_qemu_is_explained(tmp_path, monkeypatch):
    elf = compile_program(tmp_path, IDLE)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match="apt install qemu-system-arm"):
        run_program(elf)
    qemu = tmp_path / "qemu-system-arm"
    qemu.write_text("#!/bin/sh\necho unsupported machine type >&2\nexit 1\n")
    qemu.chmod(0o755)
    with pytest.raises(ToolError, match=r"QEMU ended with status 1\. unsupported machine type"):
        run_program(elf)
