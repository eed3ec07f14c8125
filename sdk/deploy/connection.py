"""Inferences on firmware that has proved to be this very build."""

import contextlib
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from armsdk.deploy.channel import Channel, NoReplyError, Pace
from armsdk.deploy.errors import RefusedDataError
from armsdk.deploy.frames import Frame, FrameKind
from armsdk.deploy.launch import Launch, Started
from armsdk.deploy.replies import Facts, Refusal, RunReply, Status, describe_fault
from armsdk.deploy.settings import RunnerSettings
from armsdk.errors import DeviceError, InputError
from armsdk.program.indices import refusal_keeps_state
from armsdk.program.plan import FORWARD

T = TypeVar("T")

_ATTEMPTS = 3  # For one inference, on a device that restarts.
_DIRECT_BYTES = 64  # On the simulator, larger inputs go straight into memory.
_NPU_SHARE = 0.8  # Of the timeout, so that the firmware reports a hung NPU before we give up.


@dataclass(frozen=True)
class Inference:
    outputs: tuple[bytes, ...]
    npu_cycles: int | None = None  # From the NPU's own counter.
    cpu_cycles: int | None = None  # From a real CPU's counter, which wraps at 32 bits.
    cpu_instructions: int | None = None  # On the simulator.
    # If events were given: for each layer its cycles, then the count of each event.
    layer_counts: tuple[tuple[int, ...], ...] | None = None  # None too if marks were lost.


class _RestartedError(Exception):
    """The device no longer knows our session."""


@contextlib.contextmanager
def naming_log(log: Path) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise type(error)(f"{error} The log is {log}") from None


class Connection:
    """A running device. Use it from one thread at a time."""

    def __init__(
        self,
        launch: Launch[RunnerSettings],
        target: Started,
        log: Path,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._job = launch
        self._firmware = launch.firmware
        self._build_hash = bytes.fromhex(launch.firmware.build_hash)
        self._target = target
        self._channel = Channel(target.link, launch.timeout, launch.log)
        self._log_path = log
        self._cleanup = cleanup
        self._closed = False
        self._in_session = False
        self._state_advanced = False  # By an inference since the last reset.
        self._state_known = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def reset(self) -> None:
        """Give the model's state its first value again."""
        self._in_session = self._state_advanced = False
        self._state_known = True
        self._across_restarts(lambda: None)

    @property
    def counts_npu_cycles(self) -> bool:
        return self._target.counts_npu_cycles

    @property
    def repeats(self) -> int:
        """How many requests had to be sent again because bytes were lost or damaged."""
        return self._channel.damaged_exchanges

    def facts(self) -> Facts | None:
        """None from a Zephyr application."""
        body = self._across_restarts(lambda: self._request(FrameKind.FACTS, lambda _: b""))
        return Facts.unpack(body) if body else None

    def infer(
        self, inputs: Sequence[bytes], events: Sequence[int] = (), method: str = FORWARD
    ) -> Inference:
        """Run the model once, on one byte string for each of the firmware's inputs.

        With four `events`, firmware that has marks runs the marked streams, and counts by layer.
        """
        sizes = [port.tensor.size for port in self._firmware.program.only(method).inputs]
        given = [len(data) for data in inputs]
        if given != sizes:
            raise InputError(f"The firmware takes inputs of {sizes} bytes, not {given}.")
        if not self._state_known:
            raise DeviceError("A failed inference left the model's state unknown. Reset it first.")
        has_state = self._firmware.program.has_state
        self._state_known = not has_state
        try:
            inference = self._across_restarts(lambda: self._infer(inputs, events, method))
        except RefusedDataError:
            self._state_known = refusal_keeps_state(self._firmware.program)
            raise
        self._state_known, self._state_advanced = True, has_state
        return inference

    def _across_restarts(self, action: Callable[[], T]) -> T:
        if self._closed:
            raise DeviceError("The connection to the device is closed.")
        with naming_log(self._log_path):
            for _ in range(_ATTEMPTS):
                try:
                    if not self._in_session:
                        self._start_session()
                    return action()
                except _RestartedError:
                    self._job.log.note("The device has restarted.")
                    self._in_session = False
                    if self._state_advanced:
                        raise DeviceError(
                            "The device restarted in mid-run, and lost the model's state."
                        ) from None
            raise DeviceError("The device keeps restarting. Check its power and its watchdog.")

    def _start_session(self) -> None:
        try:
            found = self._accept(self._channel.open_session())
        except NoReplyError as error:
            raise DeviceError(
                f"The firmware never answered. {error} {self._target.advise()}"
            ) from None
        if found != self._build_hash:
            raise DeviceError(
                f"The device runs stale firmware: build {found.hex()[:12]}, where this one is "
                f"{self._firmware.build_hash[:12]}. Load {self._firmware.elf} onto it."
            )
        npu_milliseconds = min(round(1000 * _NPU_SHARE * self._job.timeout), 0x7FFF_FFFF)
        self._run(FrameKind.RESET, npu_milliseconds)
        self._in_session = True

    def _infer(self, inputs: Sequence[bytes], events: Sequence[int], method: str) -> Inference:
        whole = self._firmware.program
        program = whole.only(method)
        number = struct.pack("<I", whole.methods.index(method)) if whole.methods else b""
        self._request(FrameKind.PREPARE, lambda _: number)
        first = next((at for at, port in enumerate(whole.inputs) if port.method == method), 0)
        for index, data in enumerate(inputs):
            self._write_input(index, data, first + index)
        if events:
            self._request(FrameKind.PROFILE, lambda _: struct.pack("<4I", *events))
        outcome = self._run(FrameKind.RUN, zlib.crc32(b"".join(inputs)))
        ports = program.outputs
        outputs = tuple(
            self._read(FrameKind.READ, i, port.tensor.size) for i, port in enumerate(ports)
        )
        if zlib.crc32(b"".join(outputs)) != outcome.outputs_crc:
            raise DeviceError("The outputs changed in the device's memory after the inference.")
        target = self._target
        has_npu_cycles = target.counts_npu_cycles and program.delegates
        return Inference(
            outputs,
            npu_cycles=outcome.npu_cycles if has_npu_cycles else None,
            cpu_cycles=outcome.cpu_cycles if target.counts_cpu_cycles else None,
            cpu_instructions=target.simulator.counter.interval if target.simulator else None,
            layer_counts=self._read_totals(1 + len(events)) if events else None,
        )

    def _read_totals(self, width: int) -> tuple[tuple[int, ...], ...] | None:
        marks = self._firmware.marks
        if marks is None:
            return None
        data = self._read(FrameKind.TOTALS, 0, 4 * (1 + width * marks.layer_count))
        if int.from_bytes(data[:4], "little") != len(marks.layers):
            return None
        return tuple(struct.iter_unpack(f"<{width}I", data[4:]))

    def _write_input(self, index: int, data: bytes, place: int) -> None:
        """`place` counts the inputs of all methods."""
        if self._target.simulator and len(data) > _DIRECT_BYTES:
            self._target.simulator.write_memory(self._firmware.input_addresses[place], data)
            return
        start = end = 0

        def piece(pace: Pace) -> bytes:
            nonlocal end
            end = min(start + pace.write_size, len(data))
            return struct.pack("<2I", index, start) + data[start:end]

        while start < len(data):
            self._request(FrameKind.WRITE, piece)
            start = end

    def _read(self, kind: FrameKind, index: int, size: int) -> bytes:
        data = bytearray()

        def piece(pace: Pace) -> bytes:
            return struct.pack("<3I", index, len(data), min(pace.read_size, size - len(data)))

        while len(data) < size:
            received = self._request(kind, piece)
            if not 0 < len(received) <= size - len(data):
                raise DeviceError(f"The firmware sent output {index} with the wrong length.")
            data += received
        return bytes(data)

    def _run(self, kind: FrameKind, argument: int) -> RunReply:
        outcome = RunReply.unpack(self._request(kind, lambda _: struct.pack("<I", argument)))
        if outcome.status == Status.OK:
            return outcome
        message = outcome.describe_failure(self._firmware.board.npu.name)
        if outcome.status == Status.NPU_FAULT and self._target.simulator:
            message += f" The NPU model says: {self._target.simulator.npu.failure}"
        raise (RefusedDataError if outcome.status == Status.KERNEL else DeviceError)(message)

    def _request(self, kind: FrameKind, body: Callable[[Pace], bytes]) -> bytes:
        try:
            return self._accept(self._channel.exchange(kind, body))
        except NoReplyError as error:
            slow = " If the model is just slow, raise --timeout." if kind is FrameKind.RUN else ""
            raise DeviceError(f"{error} {self._target.advise()}{slow}") from None

    def _accept(self, reply: Frame) -> bytes:
        if reply.kind == FrameKind.REPLY:
            return reply.body
        if reply.kind == FrameKind.FAULT:
            raise DeviceError(describe_fault(reply.body, self._job.image, self._build_hash))
        reason = int.from_bytes(reply.body, "little")
        if reason == Refusal.NO_SESSION:
            raise _RestartedError
        if reason == Refusal.INPUTS_DIFFER:
            raise DeviceError(
                "The inputs in the device's memory fail their CRC, so the model was not run. "
                "Check the memory table of the board file."
            )
        raise DeviceError(f"The firmware refused a request, with reason {reason}.")
