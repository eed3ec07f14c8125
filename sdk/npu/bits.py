"""Bit fields and the array types that the units pass around."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from armsdk.npu.errors import ParseError

Array = NDArray[Any]
Values = NDArray[np.int64]  # Indexed [y, x, channel].
Shape = tuple[int, int, int]  # Height, width, channels.
Pair = tuple[int, int]  # Vertical, horizontal.

_T = TypeVar("_T")


def field(value: int, low: int, count: int = 1) -> int:
    """The `count` bits of `value` that start at bit `low`."""
    return (value >> low) & ((1 << count) - 1)


def signed(value: int, width: int) -> int:
    """The low `width` bits of `value` as a two's complement number."""
    half = 1 << (width - 1)
    return (value + half) % (2 * half) - half


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def decode(meanings: Mapping[int, _T], code: int, what: str) -> _T:
    """The meaning of an enumerated field. A reserved code is an error."""
    if code not in meanings:
        raise ParseError(f"{code} is not a valid {what}")
    return meanings[code]
