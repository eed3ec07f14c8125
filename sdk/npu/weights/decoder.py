"""Decompresses weight streams of the standard format and of the U85's fast format."""

import atexit
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import numpy as np

from armsdk.errors import ToolError
from armsdk.npu.bits import Array, field, signed
from armsdk.npu.errors import WeightError

_FAST_HEADER_BYTES = 32
_FAST_ALIGNMENT = 32


def decode_standard(stream: bytes, count: int) -> Array:
    """Exactly `count` weights, as int16."""
    weights = np.frombuffer(_decoder.decode(stream, count) if stream else b"", np.int16)
    if weights.size != count:
        amount = "fewer" if weights.size < count else "more"
        raise WeightError(f"The weight stream holds {amount} than the {count} weights needed")
    return weights


def decode_fast(stream: bytes, count: int) -> Array:
    """A header, then either 8-bit weights or 4-bit or 2-bit indices into a palette."""
    header = int.from_bytes(stream[:_FAST_HEADER_BYTES], "little")
    body = np.frombuffer(stream[_FAST_HEADER_BYTES:], np.uint8)
    bits = 8 if field(header, 0) else 2 if field(header, 1) else 4
    needed = count * bits // 8
    if not needed <= body.size <= needed + _FAST_ALIGNMENT:
        raise WeightError(f"The weight stream has {body.size} bytes where {needed} are needed")
    body = body[:needed]
    if bits == 8:
        return body.view(np.int8).astype(np.int16) - signed(field(header, 104, 8), 8)

    # Each entry is a magnitude above a sign bit.
    entries = np.array([field(header, 112 + 9 * index, 9) for index in range(16)], np.int16)
    palette: Array = np.where(entries & 1, -(entries >> 1), entries >> 1)
    indices = body[:, None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return palette.take(indices.ravel())


class _Decoder:
    """Vela's decoder in a child process, which starts on first use and again after it dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def decode(self, stream: bytes, count: int) -> bytes:
        with self._lock:
            try:
                connection = self._connect()
                connection.send((count, stream))
                return connection.recv_bytes()
            except (EOFError, ConnectionError) as error:
                self.stop()
                raise WeightError("The weight stream is damaged or cut short") from error
            except BaseException:
                self.stop()  # Otherwise its reply would answer the next request.
                raise

    def stop(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.kill()
            process.wait()

    def disown(self) -> None:
        """After a fork, leave the child to the process that started it."""
        self._lock = threading.Lock()
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.returncode = 0

    def _connect(self) -> Connection:
        if self._child and self._child[0].poll() is None:
            return self._child[1]
        self.stop()
        connection, far_end = Pipe()
        with far_end:
            process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("decoder_process.py")],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        self._child = process, connection
        try:
            connection.recv_bytes()
        except EOFError as error:
            raise ToolError(
                "Vela's weight decoder did not start. Check that ethos-u-vela is installed: "
                f"{sys.executable} -c 'import ethosu.mlw_codec'"
            ) from error
        return connection


_decoder = _Decoder()
atexit.register(_decoder.stop)
os.register_at_fork(after_in_child=_decoder.disown)
