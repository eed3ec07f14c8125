"""What the NPU's performance monitor can count. The numbers hold for all three families."""

from enum import IntEnum

from armsdk.spec.npu import Family, Npu


class Event(IntEnum):
    CYCLE = 17
    ACTIVE = 35
    MACS_ACTIVE = 48
    MACS_AWAIT_WEIGHTS = 53
    MACS_AWAIT_INPUT = 55
    OUTPUT_ACTIVE = 64
    SRAM_READ_BEAT = 130
    SRAM_WRITE_BEAT = 135
    EXTERNAL_READ_BEAT = 386
    EXTERNAL_WRITE_BEAT = 391


def beat_bytes(npu: Npu) -> int:
    """The width of the NPU's ports."""
    return 8 if npu.family is Family.U55 else 16
