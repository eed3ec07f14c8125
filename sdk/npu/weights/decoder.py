"""Decompresses weight streams of the standard format and of the U85's fast format."""

import contextlib

import numpy as np

from armsdk.npu.bits import Array, field, signed
from armsdk.npu.errors import WeightError
from armsdk.support.worker import Worker, WorkerDiedError

_FAST_HEADER_BYTES = 32
_FAST_ALIGNMENT = 32

_decoder = Worker("armsdk.npu.weights.vela_decoder", "decode")


def decode_standard(stream: bytes, count: int) -> Array:
    """Exactly `count` weights, as int16."""
    for _ in range(2):  # Vela's decoder leaks memory, so only a new process's failure counts.
        with contextlib.suppress(WorkerDiedError):
            weights = np.frombuffer(_decoder.call(stream, count), np.int16)
            break
    else:
        raise WeightError("The weight stream is damaged or cut short")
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
    weights: Array = palette.take(indices.ravel())
    return weights
