"""Frames on the serial line: SLIP around a header, a body and a CRC-32."""

import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum

VERSION = 1
MAX_READ = 4096  # The largest body of a reply.

_HEADER = struct.Struct("<BBII")
_CRC = struct.Struct("<I")
_END, _ESCAPE = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESCAPE = b"\xdb\xdc", b"\xdb\xdd"
_MAX_ENCODED = 2 * (_HEADER.size + MAX_READ + _CRC.size)


class FrameKind(IntEnum):
    """Requests come first. The numbers are those of firmware/runner/runner.c."""

    HELLO = 0x01
    RESET = 0x02
    PREPARE = 0x03
    WRITE = 0x04
    RUN = 0x05
    READ = 0x06
    FACTS = 0x07
    PROFILE = 0x08
    TOTALS = 0x09
    REPLY = 0x80
    REFUSED = 0x81
    FAULT = 0x82
    RESEND = 0x83


@dataclass(frozen=True)
class Frame:
    kind: int
    session: int
    sequence: int
    body: bytes = b""
    version: int = VERSION

    def encode(self) -> bytes:
        data = _HEADER.pack(self.version, self.kind, self.session, self.sequence) + self.body
        data += _CRC.pack(zlib.crc32(data))
        return _END + data.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class FrameDecoder:
    """Splits a byte stream into frames, and the noise or damaged frames between them."""

    def __init__(self) -> None:
        self.pending = b""

    def feed(self, data: bytes) -> list[Frame | bytes]:
        *pieces, self.pending = (self.pending + data).split(_END)
        if len(self.pending) > _MAX_ENCODED:
            pieces.append(self.pending)
            self.pending = b""
        return [_decode(piece) or piece for piece in pieces if piece]


def _decode(piece: bytes) -> Frame | None:
    data = piece.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
    checked, crc = data[: -_CRC.size], data[-_CRC.size :]
    if len(checked) < _HEADER.size or _CRC.pack(zlib.crc32(checked)) != crc:
        return None
    version, kind, session, sequence = _HEADER.unpack_from(checked)
    return Frame(kind, session, sequence, checked[_HEADER.size :], version)
