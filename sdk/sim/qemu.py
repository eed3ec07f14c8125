"""Stock QEMU's mps3-an547 machine, and the channels through which the host drives it.

The gdbstub traps register accesses, qtest reaches interrupt lines and on-chip memory, QMP
counts instructions, and DDR is a file that both processes map.
"""

import base64
import contextlib
import json
import mmap
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from armsdk.boards import Board
from armsdk.errors import InputError, ToolError
from armsdk.sim.gdb_remote import PacketChannel
from armsdk.sim.image import Image
from armsdk.sim.process import tethered
from armsdk.support.tools import find_tool

UART_BASE = 0x5930_3000
CLOCK_HZ = 32_000_000
# The system counter, the last of its timers, and the gate that lets qtest reach that.
_COUNTER, _TIMER, _TIMER_GATE = 0x5810_0000, 0x4800_3000, 0x5008_0070
_UART_RX_IRQ = 33
_IRQ_COUNT = 128
_CORE = "/machine/iotkit/cluster0/armv7m0"
_DDR = range(0x6000_0000, 0xE000_0000)
_ON_CHIP = {0x0000_0000: 512 << 10, 0x0100_0000: 2 << 20, 0x2000_0000: 512 << 10}
_ON_CHIP |= {0x2100_0000: 4 << 20, 0x2800_0000: 8 << 20}
_SECURE_ALIAS = 0x1000_0000
_MEMORIES = [_DDR] + [
    range(start + alias, start + alias + size)
    for start, size in _ON_CHIP.items()
    for alias in (0, _SECURE_ALIAS)
]
_WRITE_BYTES = 32 << 10  # The time that qtest takes grows with the square of a line's length.
_ANSWER_SECONDS = 120
_ALWAYS_WARNED = "has no peer"  # The machine's Ethernet, which we leave unconnected.


class Qemu:
    """A machine that is halted at its reset vector. A lost QEMU shows as an OSError."""

    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        sockets: dict[str, socket.socket],
        ddr: mmap.mmap,
        messages: IO[bytes],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.process = process
        self.uart = sockets["uart"]
        self.gdb = PacketChannel(sockets["gdb"])
        self._qtest = cleanup.enter_context(sockets["qtest"].makefile("rb"))
        self._qmp = cleanup.enter_context(sockets["qmp"].makefile("rb"))
        self._sockets = sockets
        self._ddr = ddr
        self._messages = messages

    def qtest(self, command: str) -> bytes:
        self._sockets["qtest"].sendall(command.encode() + b"\n")
        reply = self._qtest.readline()
        if not reply:
            raise ConnectionResetError
        if not reply.startswith(b"OK"):
            raise ToolError(f"QEMU refused `{command[:80]}`: {reply.decode().strip()}")
        return reply[3:]

    def qmp(self, command: str, /, **arguments: Any) -> Any:
        self._sockets["qmp"].sendall(
            json.dumps({"execute": command, "arguments": arguments}).encode()
        )
        reply = self._next_qmp(b'{"return"', b'{"error"')
        if "error" in reply:
            raise ToolError(f"QEMU refused `{command}`: {reply['error']['desc']}")
        return reply["return"]

    def _next_qmp(self, *marks: bytes) -> Any:
        for line in self._qmp:  # Every trap leaves a STOP and a RESUME event to skip.
            if any(mark in line for mark in marks):
                return json.loads(line)
        raise ConnectionResetError

    def boot_from(self, vectors: int) -> None:
        """Make this and every later reset use the board's vector table."""
        self.qmp("qmp_capabilities")
        self.qmp("qom-set", path=f"{_CORE}/cpu", property="init-svtor", value=vectors)
        self._sockets["qmp"].sendall(b'{"execute": "system_reset"}')
        self._next_qmp(b'"RESET"')
        # The reset's own reply comes before or after that event. This skips it either way.
        self._sockets["qmp"].sendall(b'{"execute": "query-status", "id": "booted"}')
        self._next_qmp(b'"booted"')

    def instructions(self) -> int:
        return int(self.qmp("query-replay")["icount"])

    def now(self) -> int:
        """The guest's time, in ticks of its system clock. It runs only after `start_clock`."""
        return int(self.qtest(f"readl {_COUNTER + 8:#x}"), 16)

    def start_clock(self) -> None:
        self.qtest(f"writel {_COUNTER:#x} 1")

    def set_alarm(self, ticks: int) -> None:
        """While the CPU sleeps, guest time only moves to the next timer. This one wakes nobody."""
        for address, value in (_TIMER_GATE, 1 << 5), (_TIMER + 0x28, ticks), (_TIMER + 0x2C, 3):
            self.qtest(f"writel {address:#x} {value:#x}")

    def read_register(self, address: int) -> int:
        """One of the halted CPU's own, which qtest would read as non-secure code does."""
        return int.from_bytes(bytes.fromhex(self.gdb.ask(b"m%x,4" % address).decode()), "little")

    def set_irq(self, number: int, level: bool) -> None:
        self.qtest(f"set_irq_in {_CORE} unnamed-gpio-in {number} {level:d}")

    def read(self, address: int, size: int) -> bytes:
        if address in _DDR:
            return self._ddr[address - _DDR.start : address - _DDR.start + size]
        return base64.b64decode(self.qtest(f"b64read {address:#x} {size}")) if size else b""

    def write(self, address: int, data: bytes) -> None:
        if address in _DDR:
            self._ddr[address - _DDR.start : address - _DDR.start + len(data)] = data
            return
        for offset in range(0, len(data), _WRITE_BYTES):
            part = data[offset : offset + _WRITE_BYTES]
            self.qtest(
                f"b64write {address + offset:#x} {len(part)} {base64.b64encode(part).decode()}"
            )

    def last_words(self) -> tuple[int | None, str]:
        """The exit status of a QEMU that was lost, or None if it hangs, and what it printed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self._messages.seek(0)
        lines = self._messages.read(1 << 16).decode(errors="replace").splitlines()
        return self.process.returncode, "\n".join(x for x in lines if _ALWAYS_WARNED not in x)


def check_board(board: Board) -> None:
    """Refuse a board whose image could not run on this machine."""
    uart = board.own_uart
    problems = [
        f"no memory at {memory.start:#010x} of the size of memory.{name}"
        for name, memory in board.memory.items()
        if not any(memory.start in ours and memory.end - 1 in ours for ours in _MEMORIES)
    ]
    if board.npu.irq >= _IRQ_COUNT:
        problems.append(f"no interrupt {board.npu.irq} for npu.irq")
    if uart.rx_irq is not False and uart.rx_irq != _UART_RX_IRQ:
        problems.append(f"its uart.rx_irq at {_UART_RX_IRQ}")
    if problems:
        raise InputError(f"The simulator cannot stand in for {board.name}: it has {problems[0]}.")


@contextlib.contextmanager
def launch(image: Image) -> Iterator[Qemu]:
    executable = find_tool("qemu-system-arm")
    with contextlib.ExitStack() as cleanup:
        # Neither file has a name, so not even a killed host leaves them behind.
        messages = cleanup.enter_context(tempfile.TemporaryFile())
        ddr_file = cleanup.enter_context(tempfile.TemporaryFile())
        ddr_file.truncate(len(_DDR))
        ddr = cleanup.enter_context(mmap.mmap(ddr_file.fileno(), len(_DDR)))
        sockets, inherited = {}, {}
        with contextlib.ExitStack() as far_ends:  # Closed here, so that a dead QEMU reads as EOF.
            for name in "gdb", "qtest", "qmp", "uart":
                near, far = socket.socketpair()
                near.settimeout(_ANSWER_SECONDS)
                sockets[name] = cleanup.enter_context(near)
                inherited[name] = far_ends.enter_context(far).fileno()
            process = cleanup.enter_context(
                tethered(
                    [executable, *_arguments(image, ddr_file.fileno(), inherited)],
                    pass_fds=[ddr_file.fileno(), *inherited.values()],
                    stdout=messages,
                    stderr=messages,
                )
            )
        yield Qemu(process, sockets, ddr, messages, cleanup)


def _arguments(image: Image, ddr_descriptor: int, sockets: dict[str, int]) -> list[str]:
    ddr = f"id=ddr,size={len(_DDR)},share=on,mem-path=/dev/fd/{ddr_descriptor}"
    options = [
        ("-machine", "mps3-an547,memory-backend=ddr,dump-guest-core=off"),
        ("-object", f"memory-backend-file,{ddr}"),
        ("-accel", "tcg,tb-size=32"),
        # Guest time follows the instruction count, and so stands still during a trap.
        ("-icount", "shift=5"),
        ("-display", "none"),
        ("-monitor", "none"),
        ("-nic", "none"),
        *(("-chardev", f"socket,id={name},fd={number}") for name, number in sockets.items()),
        ("-gdb", "chardev:gdb"),
        ("-qtest", "chardev:qtest"),
        ("-qtest-log", os.devnull),
        ("-mon", "chardev=qmp,mode=control"),
        ("-serial", "chardev:uart"),
        ("-kernel", str(image.path.absolute())),
    ]
    return ["-S", *(word for option in options for word in option)]
