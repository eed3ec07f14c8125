"""Shares QEMU's one gdbstub, which the NPU's traps occupy, with a user's debugger."""

import contextlib
import os
import re
import socket
import time

from armsdk.errors import DeviceError, InputError
from armsdk.sim.gdb_remote import INTERRUPT, PacketChannel
from armsdk.sim.thumb import PC, CoreRegisters

CONTINUE = b"c"
_HALT = re.compile(rb"T02thread:([^;]+)")
_STEPS = (b"s", b"S", b"vCont;s", b"vCont;S")
_RESUMES = (b"c", b"C", b"vCont;", *_STEPS)


class Debugger:
    """A GDB server that forwards to QEMU all that does not disturb the simulator's traps."""

    def __init__(self, stub: PacketChannel, port: int) -> None:
        """Wait for a debugger to connect."""
        if not 0 < port <= 0xFFFF:
            raise InputError(f"--debug-port takes a TCP port from 1 to 65535, not {port}.")
        try:
            with socket.create_server(("127.0.0.1", port)) as server:
                self.socket = server.accept()[0]
        except OSError as error:
            raise DeviceError(
                f"Cannot listen for a debugger on port {port}: {os.strerror(error.errno or 0)}."
            ) from None
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.attached = True
        self.halted_seconds = 0.0
        self._client = PacketChannel(self.socket)
        self._stub = stub
        self._interrupted = False
        self._resume = CONTINUE
        self._breakpoints: set[bytes] = set()

    def poll(self) -> None:
        """While the CPU runs, a debugger can only interrupt it or go away."""
        try:
            self._client.fill()
            wants_halt = self._client.take_interrupt()
        except OSError:
            self.attached = False
            wants_halt = True  # Its breakpoints can only be removed from a halted CPU.
        if wants_halt:
            self._interrupted = True
            self._stub.socket.sendall(INTERRUPT)

    def after_trap(self) -> bytes:
        """Return the packet that resumes the CPU after the host has run an instruction for it."""
        if self._interrupted:  # QEMU ignored the request, being stopped already.
            return self.hold(b"T02")
        return self.hold(b"T05") if self._resume.startswith(_STEPS) else self._resume

    def after_stop(self, stop_reply: bytes) -> bytes:
        """The same for any other stop."""
        if halt := _HALT.match(stop_reply):
            self._clear_lost_trap(halt[1])
        return self.hold(stop_reply)

    def _clear_lost_trap(self, thread: bytes) -> None:
        """A halt can overtake a trap. QEMU then keeps the unreported hit, and aborts on the next.

        Only a debug stop clears it, so make one on the spot. A sleeping CPU has no hit.
        """
        state = bytes.fromhex(self._stub.ask(b"qThreadExtraInfo," + thread).decode())
        if b"halted" not in state:
            place = b"0,%x,2" % CoreRegisters.fetch(self._stub)[PC]
            for packet in b"Z" + place, CONTINUE, b"z" + place:
                self._stub.ask(packet)

    def hold(self, stop_reply: bytes | None) -> bytes:
        """Serve the debugger while the CPU is halted, and return the packet that resumes it."""
        self._interrupted = False
        if stop_reply is not None:
            self._tell(stop_reply)
        while self.attached:
            start = time.monotonic()
            packet = self._next_packet()
            self.halted_seconds += time.monotonic() - start
            if not packet.startswith(_RESUMES):
                self._answer(packet, stop_reply or b"T05")
            elif self._client.take_interrupt():  # It came hard on the packet's heels.
                self._tell(b"T02")
            else:
                self._resume = packet
                return packet
        while self._breakpoints:
            self._stub.ask(b"z" + self._breakpoints.pop())
        self._resume = CONTINUE
        return CONTINUE

    def _answer(self, packet: bytes, stop_reply: bytes) -> None:
        # On "?" and "D", QEMU would drop every watchpoint, ours included.
        if packet == b"?":
            self._tell(stop_reply)
        elif packet.startswith(b"D"):
            self._tell(b"OK")
            self.attached = False
        elif packet.startswith((b"k", b"vKill")):
            self._tell(b"OK")
            raise DeviceError("The debugger ended the simulation.")
        else:
            self._forward(packet)

    def _forward(self, packet: bytes) -> None:
        if packet.startswith(b"Z"):
            self._breakpoints.add(packet[1:])
        elif packet.startswith(b"z"):
            self._breakpoints.discard(packet[1:])
        reply = self._stub.ask(packet)
        while reply.startswith(b"O") and reply != b"OK":  # The output of a monitor command.
            self._tell(reply)
            reply = self._stub.receive()
        self._tell(reply)

    def _next_packet(self) -> bytes:
        try:
            packet = self._client.receive()
            self.socket.sendall(b"+")
        except OSError:
            return b"D"  # Going away is detaching.
        return packet

    def _tell(self, packet: bytes) -> None:
        with contextlib.suppress(OSError):  # The next read notices.
            self._client.send(packet)
