"""Byte counts as people write and read them."""

import re

from armsdk.errors import InputError

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_HEXADECIMAL = re.compile(r"0x[0-9a-f]+")
_DECIMAL = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*(?:([kmg])(?:i?b)?|b)?")


def parse_size(size: int | str) -> int:
    """Read 262144, "0x40000", "256K", "256KB" or "256KiB". As in linker scripts, K is 1024."""
    text = str(size).strip().lower().replace("_", "")
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if match := _DECIMAL.fullmatch(text):
        count = float(match[1]) * _UNITS[match[2] or ""]
        if count.is_integer():
            return int(count)
    raise InputError(f"{size!r} is not a size in bytes. Write it like 256KiB, 256K or 0x40000.")


def format_size(count: int) -> str:
    """Give a byte count with a binary unit."""
    if count < 1 << 10:
        return f"{count} B"
    if count < 1 << 20:
        return f"{count / (1 << 10):.1f} KiB"
    return f"{count / (1 << 20):.2f} MiB"
