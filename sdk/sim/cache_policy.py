"""Which addresses the CPU's data cache holds: by the MPU, or else by the default memory map."""

from typing import Literal

from armsdk.sim.qemu import Qemu

Policy = Literal["uncached", "write-through", "write-back"]

_CONTROL, _NUMBER, _REGIONS, _ATTRIBUTES = 0xE000_ED94, 0xE000_ED98, 0xE000_ED9C, 0xE000_EDC0
_ALIASES = 4  # Regions that can be reached at once.
_TCMS = [range(start, start + (512 << 10)) for start in range(0, 0x4000_0000, 0x1000_0000)]
# By the top three bits of an address.
_DEFAULTS: dict[int, Policy] = {
    0: "write-through",
    1: "write-back",
    3: "write-back",
    4: "write-through",
}


class CachePolicy:
    """QEMU has the MPU. This follows what is written to it, since only the guest can select."""

    window = range(_CONTROL, _ATTRIBUTES + 8)

    def __init__(self, qemu: Qemu) -> None:
        self._qemu = qemu
        self._regions: dict[int, tuple[int, int]] = {}
        self._is_on, self._attributes = False, b""

    def note_write(self) -> None:
        read = self._qemu.read_register
        self._is_on, number = bool(read(_CONTROL) & 1), read(_NUMBER)
        self._attributes = b"".join(read(_ATTRIBUTES + n).to_bytes(4, "little") for n in (0, 4))
        for alias in range(_ALIASES):
            base, limit = (read(_REGIONS + 8 * alias + word) for word in (0, 4))
            self._regions[number & ~3 | alias if alias else number] = base, limit

    def at(self, address: int) -> Policy:
        if any(address in tcm for tcm in _TCMS):
            return "uncached"
        for base, limit in self._regions.values():
            if self._is_on and limit & 1 and base & ~31 <= address <= limit | 31:
                attribute, is_shareable = self._attributes[limit >> 1 & 7], base >> 3 & 3
                if is_shareable or attribute < 0x10 or attribute & 0xF == 4:
                    return "uncached"
                return "write-back" if attribute & 4 else "write-through"
        return _DEFAULTS.get(address >> 29, "uncached")
