"""Byte streams to a device's UART."""

import contextlib
import errno
import re
import socket
import termios
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

import serial

from armsdk.deploy.errors import UnavailableError
from armsdk.errors import DeviceError, InputError

_POLL_SECONDS = 0.02
_WRITE_SECONDS = 5
_ABSENT = (errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.ECONNREFUSED, errno.EHOSTUNREACH)


class Link(ABC):
    """A link that breaks raises DeviceError."""

    lossless = False  # If so, silence is no reason to repeat a request.

    @abstractmethod
    def read(self, timeout: float) -> bytes:
        """Return as soon as there are bytes. It may return none before the timeout."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    def clock(self) -> float:
        """The seconds that timeouts are measured in."""
        return time.monotonic()

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)


class SerialLink(Link):
    def __init__(self, port: serial.SerialBase) -> None:
        self._port = port

    def read(self, timeout: float) -> bytes:
        # The port's own timeout stays fixed: over RFC 2217, each change is a slow negotiation.
        with self._explained():
            data = bytearray(self._port.read(1))
            while 0 < len(data) < 4096 and (waiting := self._port.in_waiting):  # type: ignore[attr-defined]
                data += self._port.read(waiting)
            return bytes(data)

    def write(self, data: bytes) -> None:
        with self._explained():
            self._port.write(data)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(
                f"Lost the port {self._port.port}: {error}. Check the cable and the board's power."
            ) from None


@contextlib.contextmanager
def open_port(url: str, baud: int) -> Iterator[SerialLink]:
    write_timeout = None if url.lower().startswith("rfc2217:") else _WRITE_SECONDS  # It has none.
    try:
        port = serial.serial_for_url(
            url, baud, timeout=_POLL_SECONDS, write_timeout=write_timeout, exclusive=True
        )
    except (OSError, termios.error, ValueError, KeyError, re.error) as error:
        raise _explain_failed_open(url, error) from None
    with port:
        yield SerialLink(port)


def _explain_failed_open(url: str, error: Exception) -> DeviceError | InputError:
    cause = error.__context__ or error  # pyserial wraps what the system said.
    if not isinstance(cause, OSError) or isinstance(cause, serial.SerialException):
        return InputError(f"Cannot use {url} as a serial port: {cause}.")
    problem = f"Cannot open the port {url}: {cause.strerror or cause}."
    if cause.errno in (errno.EBUSY, errno.EAGAIN):
        return DeviceError(f"The port {url} is busy. Close the program that has it open.")
    if cause.errno == errno.EACCES:
        return DeviceError(f"{problem} On Linux, join the group that owns it, usually dialout.")
    if cause.errno in _ABSENT or isinstance(cause, socket.gaierror | TimeoutError):
        return UnavailableError(f"{problem} `armsdk doctor` lists this machine's ports.")
    return DeviceError(problem)
