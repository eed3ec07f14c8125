"""Registers that QEMU lacks, and that the host answers for."""

from collections.abc import Callable
from typing import Protocol

from armsdk.sim.qemu import UART_BASE, Qemu

_TRACE_ENABLED = 1 << 24


class Peripheral(Protocol):
    """A window of 32-bit registers."""

    window: range

    def read(self, offset: int) -> int: ...

    def write(self, offset: int, value: int) -> None: ...


class PlainRegisters:
    """Registers that keep what is written to them, and do nothing."""

    def __init__(self, start: int, size: int, values: dict[int, int]) -> None:
        self.window = range(start, start + size)
        self.values = values  # By offset.

    def read(self, offset: int) -> int:
        return self.values.get(offset, 0)

    def write(self, offset: int, value: int) -> None:
        self.values[offset] = value


def timing_adapter(base: int) -> PlainRegisters:
    """It tells its version, and slows nothing."""
    return PlainRegisters(base, 0x40, {0x38: 0x1117})


class InstructionCounter:
    """The CPU's cycle counter, DWT CYCCNT, which here counts instructions exactly."""

    window = range(0xE000_1004, 0xE000_1008)

    def __init__(self, qemu: Qemu, waiting: Callable[[], int] = int) -> None:
        """`waiting` counts the instructions that only waited for the NPU."""
        # DEMCR, without whose TRCENA the counter stands still. It starts as under a debugger.
        self.control = PlainRegisters(0xE000_EDFC, 4, {0: _TRACE_ENABLED})
        self._qemu = qemu
        self._origin = 0
        self._last_reading = 0
        self._waiting, self._last_waiting = waiting, 0
        # Between the last two readings, without waiting. Unlike the register, it cannot wrap.
        self.interval = 0

    def read(self, offset: int) -> int:
        now = self._last_reading
        if self.control.read(0) & _TRACE_ENABLED:
            now = self._qemu.instructions()
        self.interval = max(0, now - self._last_reading - self._waiting() + self._last_waiting)
        self._last_reading, self._last_waiting = now, self._waiting()
        return (now - self._origin) & 0xFFFF_FFFF

    def write(self, offset: int, value: int) -> None:
        self._origin = self._qemu.instructions() - value


class UartAlias:
    """QEMU's CMSDK UART at another address, as on the Corstone-320 FVP. Every access is a trap."""

    def __init__(self, qemu: Qemu, base: int) -> None:
        self.window = range(base, base + 0x1000)
        self._qemu = qemu

    def read(self, offset: int) -> int:
        self._open_gate()
        return int(self._qemu.qtest(f"readl {UART_BASE + offset:#x}"), 16)

    def write(self, offset: int, value: int) -> None:
        self._open_gate()
        self._qemu.qtest(f"writel {UART_BASE + offset:#x} {value:#x}")

    def _open_gate(self) -> None:
        """qtest counts as non-secure, which the UART's gate refuses again after each reset."""
        self._qemu.qtest("writel 0x50080088 8")
