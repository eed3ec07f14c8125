"""A board made of QEMU and the devices that the host models."""

import contextlib
import math
import re
import selectors
import time
from collections.abc import Callable, Iterator, Sequence

from armsdk.boards import Board
from armsdk.errors import ArmsdkError, DeviceError, ToolError
from armsdk.sim import thumb
from armsdk.sim.coherence import Coherence
from armsdk.sim.data_cache import DataCache, has_data_cache
from armsdk.sim.debugger import CONTINUE, Debugger
from armsdk.sim.devices import InstructionCounter, Peripheral, UartAlias, timing_adapter
from armsdk.sim.image import Image
from armsdk.sim.npu_device import NpuDevice
from armsdk.sim.qemu import CLOCK_HZ, UART_BASE, Qemu, check_board, launch
from armsdk.spec.npu import Npu

_WATCHPOINT = re.compile(rb"([ra]?)watch:([0-9a-f]+)")
_WRITES, _ACCESSES = 2, 4  # Kinds of watchpoint.
_MOST_SPEED = 4
_SHORTEST_POLL = 1e-3
_LOCKUP = re.compile(r"Lockup.*?R15=([0-9a-f]{8})", re.DOTALL)


class Simulator:
    """The host's devices answer only while `read` waits, so there is no thread to manage."""

    def __init__(
        self, qemu: Qemu, image: Image, board: Board, npu: Npu, devices: Sequence[Peripheral]
    ) -> None:
        self.npu = NpuDevice(qemu, board, npu)
        self.counter = InstructionCounter(qemu, lambda: self.npu.waiting_instructions)
        adapters = board.npu.timing_adapters
        bases = (adapters.sram, adapters.external) if adapters else ()
        self.timing_adapters = [timing_adapter(base) for base in bases]
        self._devices: list[Peripheral] = [self.npu, self.counter, self.counter.control]
        self._devices += [*self.timing_adapters, *devices]
        if board.own_uart.base != UART_BASE:
            self._devices.append(UartAlias(qemu, board.own_uart.base))
        self._cache = DataCache(qemu, image, board) if has_data_cache(board) else None
        if self._cache:
            self._devices += [self._cache, self._cache.control, self._cache.identity]
        self._coherence = Coherence(qemu, image, self._cache)
        self._npus = [device for device in self._devices if isinstance(device, NpuDevice)]
        for device in self._npus:
            device.bus.coherence = self._coherence
        self._qemu = qemu
        self._image = image
        self._debugger: Debugger | None = None
        self._failure: ArmsdkError | None = None

    def clock(self) -> float:
        """Monotonic seconds, without those spent in the NPU model or halted in a debugger."""
        halted = self._debugger.halted_seconds if self._debugger else 0
        return time.monotonic() - halted - self.npu.busy_seconds

    def write(self, data: bytes) -> None:
        """Send bytes to the UART."""
        with self._running():
            self._qemu.uart.sendall(data)

    def read(self, timeout: float) -> bytes:
        """Run until the UART has sent something, or for `timeout` on `clock`."""
        deadline = self.clock() + timeout
        uart, stub = self._qemu.uart, self._qemu.gdb
        with self._running():
            while True:
                ready = self._wait(min(deadline - self.clock(), self._advance_jobs()))
                if uart in ready:
                    if data := uart.recv(1 << 16):
                        return data
                    raise ConnectionResetError
                if stub.socket in ready:
                    stub.fill()  # Perhaps only an acknowledgement.
                    if stub.has_packet:
                        self._handle_stop(stub.receive())
                elif self._debugger and ready:
                    self._debugger.poll()
                if self.clock() >= deadline:
                    return b""

    def write_memory(self, address: int, data: bytes) -> None:
        with self._running():
            self._qemu.write(address, data)

    def locate_cpu(self) -> str:
        """Say which function the CPU is in, for the report of a timeout."""
        with self._running():
            registers = self._qemu.qmp(
                "human-monitor-command", **{"command-line": "info registers"}
            )
        return self._image.locate(int(registers.partition("R15=")[2][:8], 16))

    def start(self, debug_port: int | None, cleanup: contextlib.ExitStack) -> None:
        stub = self._qemu.gdb
        with self._running():
            self._qemu.boot_from(self._image.vectors)
            # Asking for the description selects the register layout that `thumb` expects.
            stub.send(b"qXfer:features:read:target.xml:0,7ff")
            while not stub.receive().startswith((b"l", b"m")):
                pass
            for device in self._devices:
                stub.ask(b"Z" + _watchpoint(device.window))
            if self._cache:
                stub.ask(b"Z" + _watchpoint(self._cache.policy.window, _WRITES))
            if debug_port is not None:
                self._debugger = Debugger(stub, debug_port)
                cleanup.enter_context(self._debugger.socket)
            stub.send(self._debugger.hold(None) if self._debugger else CONTINUE)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """Explain the loss of QEMU. Any failure is final, as it may leave a trap half done."""
        if self._failure:
            raise self._failure
        self._failure = DeviceError("The simulator was interrupted, and cannot continue.")
        try:
            yield
        except OSError:
            self._failure = self._explain_loss()
            raise self._failure from None
        except ArmsdkError as error:
            self._failure = error
            raise
        self._failure = None

    def _explain_loss(self) -> ArmsdkError:
        status, messages = self._qemu.last_words()
        if lockup := _LOCKUP.search(messages):
            place = self._image.locate(int(lockup[1], 16))
            return DeviceError(f"The CPU locked up in {place}: it could not handle a fault.")
        ending = "stopped answering" if status is None else f"ended with status {status}"
        return ToolError(f"QEMU {ending}. {messages[:600]}".strip())

    def _advance_jobs(self) -> float:
        """Gives the seconds after which to look again. A busy guest outruns the host's clock."""
        ticks = [left for npu in self._npus if (left := npu.advance()) is not None]
        return min(ticks) / CLOCK_HZ / _MOST_SPEED if ticks else math.inf

    def _wait(self, seconds: float) -> list[object]:
        if seconds < _SHORTEST_POLL:
            time.sleep(max(0, seconds))
            seconds = 0
        with selectors.PollSelector() as selector:
            selector.register(self._qemu.uart, selectors.EVENT_READ)
            selector.register(self._qemu.gdb.socket, selectors.EVENT_READ)
            if self._debugger and self._debugger.attached:
                selector.register(self._debugger.socket, selectors.EVENT_READ)
            return [key.fileobj for key, _ in selector.select(min(seconds, 3600))]

    def _handle_stop(self, reply: bytes) -> None:
        stub = self._qemu.gdb
        watched = _WATCHPOINT.search(reply)
        if watched and self._handle_access(int(watched[2], 16), is_read=watched[1] == b"r"):
            stub.send(self._debugger.after_trap() if self._debugger else CONTINUE)
        elif self._debugger and reply.startswith(b"T"):
            stub.send(self._debugger.after_stop(reply))
        else:
            raise ConnectionResetError  # QEMU is saying goodbye.

    def _handle_access(self, address: int, *, is_read: bool) -> bool:
        """False if the watchpoint is a debugger's."""
        if device := self._device_at(address):
            self._run_trapped_instruction(device)
        elif self._cache and address == self._cache.policy.window.start:
            self._step_over(_watchpoint(self._cache.policy.window, _WRITES))
            self._cache.policy.note_write()
        elif self._coherence.watches(address):
            self._advance_jobs()
            self._coherence.note_access(address, is_read, self._locate_halted_cpu)
        else:
            return False
        return True

    def _step_over(self, watchpoint: bytes) -> None:
        for packet in b"z" + watchpoint, b"s", b"Z" + watchpoint:
            self._qemu.gdb.ask(packet)

    def _run_trapped_instruction(self, device: Peripheral) -> None:
        registers = thumb.CoreRegisters.fetch(self._qemu.gdb)
        pc = registers[thumb.PC]
        # Each question to QEMU counts, and only a debugger would change the code.
        code = (not self._debugger and self._image.code_at(pc, 4)) or self._qemu.read(pc, 4)
        access = thumb.decode(code)
        if access is None:
            raise DeviceError(
                f"The simulator cannot run the instruction {code.hex(' ', 2)} in "
                f"{self._image.locate(pc)} on device registers. Use plain loads and stores."
            )
        access.execute(registers, self._load, self._store)
        if self._cache and device is self._cache.control and not access.load:
            self._step_over(_watchpoint(device.window))
        else:
            self._qemu.gdb.ask(registers.packet())

    def _locate_halted_cpu(self) -> str:
        return self._image.locate(thumb.CoreRegisters.fetch(self._qemu.gdb)[thumb.PC])

    def _device_at(self, address: int) -> Peripheral | None:
        return next((device for device in self._devices if address in device.window), None)

    def _register_at(self, address: int, size: int) -> tuple[Peripheral, int]:
        device = self._device_at(address)
        if device is None or address % 4 or (size < 4 and device is self.npu):
            raise DeviceError(f"The {size}-byte access at {address:#010x} is not to one register.")
        return device, address - device.window.start

    def _load(self, address: int, size: int) -> int:
        device, offset = self._register_at(address, size)
        return device.read(offset) % (1 << 8 * size)

    def _store(self, address: int, size: int, value: int) -> None:
        device, offset = self._register_at(address, size)
        device.write(offset, value)


def _watchpoint(window: range, kind: int = _ACCESSES) -> bytes:
    return b"%d,%x,%x" % (kind, window.start, len(window))


@contextlib.contextmanager
def simulate(
    image: Image,
    board: Board,
    *,
    npu: Npu | None = None,
    debug_port: int | None = None,
    devices: Callable[[Qemu], Sequence[Peripheral]] = lambda _: (),
) -> Iterator[Simulator]:
    """Boot an image. `npu` fits another NPU than the board's; `debug_port` waits for a debugger.

    `devices` makes more registers for the host to answer.
    """
    check_board(board)
    with contextlib.ExitStack() as cleanup:
        qemu = cleanup.enter_context(launch(image))
        simulator = Simulator(qemu, image, board, npu or board.npu.name, devices(qemu))
        simulator.start(debug_port, cleanup)
        yield simulator
