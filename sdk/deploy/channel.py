"""Requests and their replies, one at a time, over a link that may lose or damage bytes."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from armsdk.deploy.frames import MAX_READ, VERSION, Frame, FrameDecoder, FrameKind
from armsdk.deploy.links import Link
from armsdk.deploy.log import DeviceLog
from armsdk.errors import DeviceError


class Pace(NamedTuple):
    write_size: int
    read_size: int
    byte_gap: float  # For a receiver that holds one byte and is slow to take it.


# The channel moves down this list while requests fail, and back up while they succeed.
_PACES = (
    Pace(512, MAX_READ, 0),
    Pace(128, 256, 0),
    Pace(32, 32, 0),
    Pace(32, 32, 0.001),
    Pace(32, 32, 0.004),
    Pace(32, 32, 0.016),
)
_SUCCESSES_TO_SPEED_UP = 8
_FAILURES_TO_ADD_GAPS = 4
_FIRST_PATIENCE, _LAST_PATIENCE = 0.25, 2.0  # Seconds of silence before a request is repeated.
_PATIENCE_AFTER_DAMAGE = 0.05
_LOGGED_NOISE = 1 << 16


class NoReplyError(DeviceError):
    """The timeout passed."""


class Channel:
    """Accepts only a reply that carries the session and sequence number of the open request."""

    def __init__(self, link: Link, timeout: float, log: DeviceLog) -> None:
        self._link = link
        self._timeout = timeout
        self._log = log
        self._decoder = FrameDecoder()
        self._session = 0
        self._sequence = 0
        self._pace = 0
        self._successes = 0
        self.damaged_exchanges = 0  # But for hellos, which meet a booting board.
        self._noise_count = 0
        self._noise = b""  # The end of what came in place of the awaited reply.

    def open_session(self) -> Frame:
        """Say hello under a number that no earlier reply can carry."""
        self._session = 1 + secrets.randbelow(0xFFFF_FFFF)
        reply = self.exchange(FrameKind.HELLO, lambda _: b"")
        self._pace = 0  # The silence of a booting board says nothing about the link.
        return reply

    def exchange(self, kind: FrameKind, body: Callable[[Pace], bytes]) -> Frame:
        """Repeat a request until it is answered. The device acts once on each sequence number."""
        deadline = self._link.clock() + self._timeout
        patience = _FIRST_PATIENCE
        request, failures = None, 0
        self._noise = b""
        while self._link.clock() < deadline:
            content = body(_PACES[self._pace])
            if request is None or content != request.body:
                self._sequence += 1
                request = Frame(kind, self._session, self._sequence, content)
            self._send(request, deadline)
            reply, damaged = self._await(request, patience, deadline)
            if reply is not None:
                self._speed_up()
                return reply
            self.damaged_exchanges += damaged and kind is not FrameKind.HELLO
            if damaged or kind is not FrameKind.RUN:  # An inference may well be silent for long.
                failures += 1
                self._slow_down(failures)
            if not damaged:
                patience = min(2 * patience, _LAST_PATIENCE)
        noise = (self._noise + self._decoder.pending)[-80:]
        heard = f"The last bytes received were {noise!r}" if noise else "Nothing else arrived"
        raise NoReplyError(f"No reply to {kind.name} came within {self._timeout:g} s. {heard}.")

    def _slow_down(self, failures: int) -> None:
        """Gaps between bytes cost much and cure no random loss, so they take more evidence."""
        slower = min(self._pace + 1, len(_PACES) - 1)
        if not _PACES[slower].byte_gap or failures % _FAILURES_TO_ADD_GAPS == 0:
            self._pace, self._successes = slower, 0

    def _speed_up(self) -> None:
        self._successes += 1
        if self._successes == _SUCCESSES_TO_SPEED_UP:
            self._pace, self._successes = max(self._pace - 1, 0), 0

    def _send(self, request: Frame, deadline: float) -> None:
        self._log.note(f"> {_describe(request)}")
        data, gap = request.encode(), _PACES[self._pace].byte_gap
        if not gap:
            self._link.write(data)
            return
        for byte in data:
            if self._link.clock() < deadline:
                self._link.write(bytes([byte]))
                self._link.pause(gap)

    def _await(self, request: Frame, patience: float, deadline: float) -> tuple[Frame | None, bool]:
        """Wait for the reply, or until it is time to repeat. Also say if damage was seen."""
        now = self._link.clock()
        # A line that never falls silent must not hold back the repeat for ever.
        latest = deadline if self._link.lossless else min(deadline, now + _LAST_PATIENCE)
        until = latest if self._link.lossless else min(latest, now + patience)
        damaged = False
        while now < until:
            data = self._link.read(until - now)
            now = self._link.clock()
            for item in self._decoder.feed(data):
                if isinstance(item, bytes):
                    self._note_noise(item)
                    damaged |= not self._link.lossless
                elif self._answers(item, request):
                    return item, damaged
                else:
                    damaged |= item.kind == FrameKind.RESEND
            if data and (damaged or not self._link.lossless):
                until = min(latest, now + (_PATIENCE_AFTER_DAMAGE if damaged else patience))
        return None, damaged

    def _answers(self, frame: Frame, request: Frame) -> bool:
        self._log.note(f"< {_describe(frame)}")
        if (frame.session, frame.sequence) != (request.session, request.sequence):
            return False
        if frame.version != VERSION:
            raise DeviceError(
                f"The firmware speaks protocol version {frame.version}, and this armsdk version "
                f"{VERSION}. Load the new build onto the device."
            )
        return frame.kind in (
            FrameKind.REPLY,
            FrameKind.REFUSED,
            FrameKind.FAULT,
        )  # And not our own echo.

    def _note_noise(self, noise: bytes) -> None:
        self._noise = noise
        if self._noise_count < _LOGGED_NOISE:
            self._log.note(f"< not a frame: {noise!r}")
        self._noise_count += len(noise)


def _describe(frame: Frame) -> str:
    name = next((kind.name for kind in FrameKind if kind == frame.kind), f"kind {frame.kind:#x}")
    return f"{name} {frame.session:08x}:{frame.sequence}, {len(frame.body)} bytes"
