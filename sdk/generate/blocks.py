"""Constant bytes as C arrays."""

from dataclasses import dataclass

import numpy as np

_ROW = 32
# Strings compile several times faster than lists of numbers, and need no assembler.
_ESCAPES = np.array([b"\\%03o" % byte for byte in range(256)], "S4")


@dataclass(frozen=True)
class ConstantArray:
    symbol: str
    role: str  # Of the memory that holds it.
    data: bytes

    @property
    def row_count(self) -> int:
        return -(-len(self.data) // _ROW)

    def rows(self) -> str:
        codes = np.frombuffer(self.data + bytes(-len(self.data) % _ROW), np.uint8)
        text = np.empty(self.row_count, [("head", "S1"), ("row", "S4", _ROW), ("tail", "S3")])
        text["head"], text["row"], text["tail"] = b'"', _ESCAPES[codes.reshape(-1, _ROW)], b'",\n'
        return text.tobytes().decode()
