"""A debug probe for the real pyOCD: a debug port, a memory access port and a Cortex-M's registers.

The CPU runs no code. What pyOCD leaves in memory and in the registers is there to be checked.
"""

import collections

from pyocd.probe.debug_probe import DebugProbe

ROM_TABLE, SCS = 0xE00F_F000, 0xE000_E000
CPUID, AIRCR, DHCSR, DCRSR, DCRDR = (SCS + offset for offset in (0xD00, 0xD0C, 0xDF0, 0xDF4, 0xDF8))
CSW, TAR, DRW, BASE, IDR = 0x00, 0x04, 0x0C, 0xF8, 0xFC
ENABLED = 1 << 6
HALT, REGISTER_READY, HALTED = 1 << 1, 1 << 16, 1 << 17


def _component(base, peripheral_id, component_id):
    """CoreSight spreads its identification over words, one byte in each."""
    words = {base + 0xFD0: peripheral_id >> 32}
    for index, byte in enumerate(
        ((component_id << 32) | peripheral_id % 2**32).to_bytes(8, "little")
    ):
        words[base + 0xFE0 + 4 * index] = byte
    return words


class StandInProbe(DebugProbe):
    vendor_name, product_name = "armsdk", "stand-in"
    supported_wire_protocols = (DebugProbe.Protocol.DEFAULT, DebugProbe.Protocol.SWD)
    wire_protocol = DebugProbe.Protocol.SWD
    capabilities = frozenset(
        {DebugProbe.Capability.MANAGED_AP_SELECTION, DebugProbe.Capability.MANAGED_DPBANKSEL}
    )
    unique_id = None
    is_open = False

    def __init__(self, unique_id, read_only=range(0), on_start=lambda: None):
        super().__init__()
        self.unique_id, self._read_only, self._on_start = unique_id, read_only, on_start
        self.words = collections.defaultdict(int, {CPUID: 0x410F_D221, ROM_TABLE: 0xFFF0_F003})
        self.words |= _component(ROM_TABLE, 0x4_000B_B4D2, 0xB105_100D)
        self.words |= _component(SCS, 0x4_000B_BD22, 0xB105_900D) | {SCS + 0xFBC: 0x4770_2A04}
        self.registers = collections.defaultdict(int)
        self._port = {CSW: 2 | ENABLED, TAR: 0, BASE: ROM_TABLE | 3, IDR: 0x2477_0011}
        self._halted = False

    def open(self):
        self.is_open = True

    def close(self):
        self.is_open = False

    def _ignore(self, *_):
        pass

    connect = disconnect = set_clock = write_dp = _ignore

    def read_dp(self, addr, now=True):
        value = {0x0: 0x2BA0_1477, 0x4: 0xF000_0000}.get(addr, 0)
        return value if now else lambda: value

    def read_ap(self, addr, now=True):
        value = self._load(self._advance()) if addr == DRW else self._port.get(addr, 0)
        return value if now else lambda: value

    def write_ap(self, addr, data):
        if addr == DRW:
            mask = (1 << (8 << (self._port[CSW] & 3))) - 1 << 8 * (self._port[TAR] % 4)
            address = self._advance()
            self._store(address, self.words[address] & ~mask | data & mask)
        elif addr in (CSW, TAR):
            self._port[addr] = data | ENABLED if addr == CSW else data

    def read_ap_multiple(self, addr, count=1, now=True):
        values = [self.read_ap(addr) for _ in range(count)]
        return values if now else lambda: values

    def write_ap_multiple(self, addr, values):
        for value in values:
            self.write_ap(addr, value)

    def _advance(self):
        address = self._port[TAR]
        self._port[TAR] += 1 << (self._port[CSW] & 3)
        return address & ~3

    def _load(self, address):
        if address == DHCSR:
            return self.words[DHCSR] & 0xF | REGISTER_READY | HALTED * self._halted
        return self.words[address]

    def _store(self, address, value):
        if address in self._read_only:
            return
        self.words[address] = value
        if address == DCRSR and value >> 16:
            self.registers[value & 0x7F] = self.words[DCRDR]
        elif address == DCRSR:
            self.words[DCRDR] = self.registers[value & 0x7F]
        elif address == DHCSR:
            was_halted, self._halted = self._halted, bool(value & HALT)
            if was_halted and not self._halted:
                self._on_start()

    def memory(self, start, size):
        words = (self.words[start + offset] for offset in range(0, size, 4))
        return b"".join(word.to_bytes(4, "little") for word in words)
