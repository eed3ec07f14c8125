"""A real GDB on the simulator, while the NPU's registers still answer."""

import contextlib
import random
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from armsdk.errors import DeviceError, InputError
from armsdk.sim import run_elf
from armsdk.sim.debugger import Debugger
from armsdk.sim.gdb_remote import INTERRUPT, PacketChannel
from armsdk.sim.process import tethered
from tests.sim.helpers import (
    BOARD,
    IDLE,
    compile_program,
    free_port,
    let_each_call_take_an_hour,
    run_program,
)

CONFIG = f"REG({BOARD.npu.base + 0x28})"
SOURCE = f"""
    __attribute__((noinline, naked)) uint32_t load(uint32_t address) {{
        __asm__("ldr r0, [r0]; nop; bx lr");
    }}
    int main(void) {{
        put_word({CONFIG});
        while (REG(0x31000000) == 0) {{ (void){CONFIG}; }}
        put_word(load({BOARD.npu.base + 0x28}));
        put_word({CONFIG});
        return REG(0x31000000);
    }}"""
CONFIG_BYTES = (0x1807).to_bytes(4, "little")
RELEASE = "set *(int *)0x31000000 = 5"


def debug(tmp_path, commands, *, interrupt=False):
    """Return what GDB printed, the future of the program's status, and what the UART sent."""
    elf, port = compile_program(tmp_path, SOURCE), free_port()
    command = ["gdb-multiarch", "-nx", "-batch", elf]
    for line in ["set tcp connect-timeout 120", f"target remote 127.0.0.1:{port}", *commands]:
        command += ["-ex", line]
    output, running = bytearray(), threading.Event()

    def receive(data):
        output.extend(data)
        running.set()

    with (
        ThreadPoolExecutor(1) as pool,
        tethered(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as gdb,
    ):
        status = pool.submit(run_elf, elf, BOARD, receive, timeout=120, debug_port=port)
        if interrupt:
            assert running.wait(120)
            gdb.send_signal(signal.SIGINT)
        printed = gdb.communicate(timeout=120)[0].decode()
    return printed, status, output


def test_breaks_steps_over_an_npu_access_and_detaches(tmp_path):
    commands = [RELEASE, "break *load", "continue", "stepi", "print/x $r0", "x/i $pc", "detach"]
    printed, status, output = debug(tmp_path, commands)
    assert re.search(r"\$1 = 0x1807\n=> \S+ <load\+2>:\s+nop", printed), printed
    assert (status.result(), output) == (5, CONFIG_BYTES * 3)


def test_interrupts_a_running_program(tmp_path):
    printed, status, _ = debug(tmp_path, ["continue", RELEASE, "detach"], interrupt=True)
    assert "received signal SIGINT" in printed
    assert status.result() == 5


def test_time_spent_halted_does_not_count(tmp_path, monkeypatch):
    let_each_call_take_an_hour(monkeypatch, Debugger, "_next_packet")
    assert debug(tmp_path, [RELEASE, "break *load", "continue", "detach"])[1].result() == 5


def test_a_debugger_that_dies_leaves_no_breakpoint_behind(tmp_path):
    keep = "set breakpoint always-inserted on"
    _, status, output = debug(tmp_path, [RELEASE, keep, "break *load", "shell kill -9 $PPID"])
    assert (status.result(), output) == (5, CONFIG_BYTES * 3)


def test_kill_ends_the_simulation(tmp_path):
    with pytest.raises(DeviceError, match="The debugger ended the simulation"):
        debug(tmp_path, ["kill"])[1].result()


def test_a_port_that_cannot_be_used_is_explained(tmp_path):
    elf = compile_program(tmp_path, SOURCE)
    with pytest.raises(InputError, match="from 1 to 65535"):
        run_program(elf, debug_port=70000)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(DeviceError, match=r"Cannot listen for a debugger.*in use"),
    ):
        run_program(elf, debug_port=server.getsockname()[1])


def connect_to(port):
    for _ in range(1200):
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), 60)
        time.sleep(0.05)
    raise TimeoutError


def test_interrupts_that_race_with_traps_lose_no_access(tmp_path):
    source = f"""int main(void) {{
        while (REG(0x31000000) == 0) {{ if ({CONFIG} != 0x1807) return 1; }}
        return 5;
    }}"""
    elf, port, rng = compile_program(tmp_path, source), free_port(), random.Random(0)
    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(run_program, elf, debug_port=port)
        with connect_to(port) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = PacketChannel(connection)
            for _ in range(200):
                client.send(b"c")
                time.sleep(rng.choice([0, rng.random() / 500]))
                connection.sendall(INTERRUPT)
                assert client.receive().startswith(b"T02")
            assert client.ask(b"M31000000,1:01") == b"OK"
        assert ending.result()[0] == 5


def test_interrupts_a_sleeping_cpu(tmp_path):
    elf, port = compile_program(tmp_path, IDLE), free_port()
    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(run_program, elf, debug_port=port)
        with connect_to(port) as connection:
            client = PacketChannel(connection)
            for pause in 0.2, 0:
                client.send(b"c")
                time.sleep(pause)
                connection.sendall(INTERRUPT)
                assert client.receive().startswith(b"T02")
            client.ask(b"k")
        assert "ended the simulation" in str(ending.exception())
