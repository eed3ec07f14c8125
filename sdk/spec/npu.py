"""The NPUs and memory modes that a command stream can be compiled for."""

from enum import StrEnum
from typing import Self

from armsdk.support.spelling import unknown_name


class _Named(StrEnum):
    @classmethod
    def parse(cls, name: str) -> Self:
        """Find the member that a user means, in any letter case."""
        for member in cls:
            if member.lower() == name.strip().lower():
                return member
        raise unknown_name("NPU" if cls is Npu else "memory mode", name, map(str, cls))


class Family(StrEnum):
    U55 = "u55"
    U65 = "u65"
    U85 = "u85"


class Npu(_Named):
    """An Ethos-U configuration, by Vela's name for it."""

    U55_32 = "ethos-u55-32"
    U55_64 = "ethos-u55-64"
    U55_128 = "ethos-u55-128"
    U55_256 = "ethos-u55-256"
    U65_256 = "ethos-u65-256"
    U65_512 = "ethos-u65-512"
    U85_128 = "ethos-u85-128"
    U85_256 = "ethos-u85-256"
    U85_512 = "ethos-u85-512"
    U85_1024 = "ethos-u85-1024"
    U85_2048 = "ethos-u85-2048"

    @property
    def family(self) -> Family:
        return Family(self.split("-")[1])

    @property
    def macs(self) -> int:
        return int(self.split("-")[2])

    @property
    def config_word(self) -> int:
        """The CONFIG register of this NPU, which Vela also writes into the driver payload."""
        return _CONFIG_WORDS[self]

    @classmethod
    def from_config_word(cls, word: int) -> "Npu | None":
        """Identify an NPU by the product and MAC count fields of its CONFIG register."""
        fields = 0xF000000F
        return next((npu for npu in cls if npu.config_word & fields == word & fields), None)


_CONFIG_WORDS = {
    Npu.U55_32: 0x00001005,
    Npu.U55_64: 0x00001006,
    Npu.U55_128: 0x00001807,
    Npu.U55_256: 0x00003008,
    Npu.U65_256: 0x10003008,
    Npu.U65_512: 0x10006009,
    Npu.U85_128: 0x20000117,
    Npu.U85_256: 0x20000118,
    Npu.U85_512: 0x20001119,
    Npu.U85_1024: 0x2000251A,
    Npu.U85_2048: 0x2000261B,
}


class MemoryMode(_Named):
    """Where weights and scratch live, by Vela's name for the arrangement."""

    SHARED_SRAM = "Shared_Sram"  # Scratch in SRAM, weights outside.
    SRAM_ONLY = "Sram_Only"  # Both in SRAM.
    DEDICATED_SRAM = "Dedicated_Sram"  # Both outside, with fast scratch in SRAM as a cache.

    def works_on(self, npu: Npu) -> bool:
        """The external port of an Ethos-U55 cannot write, so its scratch must be in SRAM."""
        return self is not MemoryMode.DEDICATED_SRAM or npu.family is not Family.U55
