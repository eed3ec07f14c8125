"""What a board asks of the NPU's bus registers, which the driver writes after each reset."""

from typing import NamedTuple

from armsdk.boards import Board
from armsdk.spec.npu import Family

# No round of a waiting loop is shorter, so a time limit that counts rounds never ends early.
CYCLES_PER_POLL = 16

# Arm's driver gives the U65 64 bytes, but Vela assumes 128 and Arm's ML evaluation kit sets it.
_BURST_BYTES = {Family.U55: 64, Family.U65: 128, Family.U85: 256}
_BURST_CODES = {64: 0, 128: 1, 256: 2}
_MEMORY_TYPES = {"device": 0, "normal": 2 << 4}
_EXTERNAL_PORT = 1 << 2
_HIGH_WORDS = {0x14: "QBASE", **{0x84 + 8 * region: f"BASEP{region}" for region in range(4)}}


class Setting(NamedTuple):
    offset: int
    value: int
    name: str


def npu_settings(board: Board) -> list[Setting]:
    """Selectors 0 and 1 use the SRAM port, 2 and 3 the external one.

    The limits on pending reads and writes are those of Arm's driver.
    """
    family = board.npu.name.family
    burst = _BURST_CODES[board.npu.burst_bytes or _BURST_BYTES[family]]
    memory_type = _MEMORY_TYPES[board.npu.memory_type]
    if family is Family.U85:
        ports = (0, 0, _EXTERNAL_PORT, _EXTERNAL_PORT)
        settings = [
            *(Setting(0x40 + 4 * n, memory_type | ports[n], f"MEM_ATTR{n}") for n in range(4)),
            Setting(0x50, burst << 16 | 0x0F0B, "AXI_SRAM"),
            Setting(0x54, burst << 16 | 0x1F3F, "AXI_EXT"),
            Setting(0x38, 0, "POWER_CTRL"),
        ]
    else:
        limit = (0x0F1F_0000 if family is Family.U55 else 0x1F3F_0000) | memory_type | burst
        settings = [Setting(0x40 + 4 * n, limit, f"AXI_LIMIT{n}") for n in range(4)]
    if family is not Family.U55:
        settings += [Setting(at, 0, f"{name}, high word") for at, name in _HIGH_WORDS.items()]
    return settings
