"""What each NPU is built of, as far as its speed goes.

The sizes are those that Arm states in Vela and its driver. `Fitted` holds what Arm does not state.
"""

from typing import NamedTuple

from armsdk.npu.bits import field
from armsdk.npu.machine import core_count
from armsdk.spec.npu import Family, Npu


class Fitted(NamedTuple):
    """The defaults are what `python -m benchmarks.timing` finds."""

    job_start: float = 120  # Cycles from the CPU's command to the first fetch.
    pipeline: float = 71  # Cycles to drain: between two blocks, and after an operation's last.
    buffer_fill: float = 0.77  # The share of a port's buffers that is on its way at any time.
    imperfect_overlap: float = 0.29  # What computing loses to memory that is just as slow.
    u55_read_buffer: float = 82  # The beats that one reader of one core holds, on U55 and U65.


class ReadBuffers(NamedTuple):
    """The beats that each of the NPU's readers holds."""

    dma: float
    operands: float
    weights: float
    fast_weights: float
    input: float
    scales: float


_U55_DMA_BUFFER = 256  # Enough for the open requests that Arm's systems allow.
_U85_BUFFERS = {
    128: ReadBuffers(64, 64, 128, 128, 104, 16),
    256: ReadBuffers(104, 104, 128, 128, 128, 16),
    512: ReadBuffers(128, 128, 256, 256, 128, 16),
    1024: ReadBuffers(256, 256, 416, 208, 256, 16),
    2048: ReadBuffers(256, 256, 512, 256, 256, 16),
}


def read_buffers(npu: Npu, fitted: Fitted) -> ReadBuffers:
    if npu.family is Family.U85:
        return _U85_BUFFERS[npu.macs]
    each = fitted.u55_read_buffer * core_count(npu)
    return ReadBuffers(_U55_DMA_BUFFER, each, each, each, each, each)


def port_counts(npu: Npu) -> tuple[int, int]:
    """To SRAM, and to external memory."""
    if npu.family is not Family.U85:
        return 1, 1
    return 1 << field(npu.config_word, 8, 2), 1 << field(npu.config_word, 10)


def burst_bytes(npu: Npu) -> tuple[int, int]:
    """The usual longest bursts, to SRAM and to external memory."""
    return {Family.U55: (64, 64), Family.U65: (128, 128), Family.U85: (64, 128)}[npu.family]


def input_buffer_bytes(npu: Npu) -> int:
    """Of an Ethos-U85."""
    return {128: 8, 2048: 32}.get(npu.macs, 16) << 10
