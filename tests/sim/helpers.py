"""Small programs for the simulator, and a way to see what is left running."""

import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import psutil

from armsdk.boards import load_board
from armsdk.sim import run_elf

BOARD = load_board("corstone-300")
IDLE = 'int main(void) { for (;;) __asm__ volatile("wfi"); }'


def compile_program(folder, source, board=BOARD, *flags):
    elf, start = folder / "program.elf", board.memory[board.placement.vectors].start
    command = [
        *("arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-O1", "-g", "-nostdlib"),
        *("-include", Path(__file__).with_name("program.h"), "-xc", "-", "-o", elf, *flags),
        f"-Wl,-n,-estart,--section-start=.vectors={start:#x},-Ttext={start + 0x100:#x}",
    ]
    subprocess.run(command, input=source.encode(), check=True)
    return elf


def run_program(elf, board=BOARD, timeout=120, **options):
    pieces = []
    status = run_elf(elf, board, pieces.append, timeout=timeout, **options)
    return status, b"".join(pieces)


def survivors(processes):
    """Those that have not ended after a generous wait. A zombie has ended."""

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def descendants():
    """All but Python workers, which the NPU model and others keep for later use."""
    children = psutil.Process().children(recursive=True)
    return {child for child in children if not child.name().startswith("python")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def let_each_call_take_an_hour(monkeypatch, owner, name):
    """Move the monotonic clock on, in place of waiting."""
    calls, function, clock = [], getattr(owner, name), time.monotonic

    def slow(*arguments):
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(owner, name, slow)
    fake_time = SimpleNamespace(monotonic=lambda: clock() + 3600 * len(calls), sleep=time.sleep)
    for module in "simulator", "debugger", "npu_device":
        monkeypatch.setattr(f"armsdk.sim.{module}.time", fake_time)
