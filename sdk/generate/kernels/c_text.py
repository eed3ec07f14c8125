"""Python values as C99 source."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

Number = bool | int | float

_INT64_MIN = -(1 << 63)


def literal(value: Number | np.generic) -> str:
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, bool):
        return "true" if number else "false"
    if isinstance(number, int):
        return "INT64_MIN" if number == _INT64_MIN else str(number)
    if math.isnan(number):
        return "NAN"
    if math.isinf(number):
        return "INFINITY" if number > 0 else "-INFINITY"
    return repr(number)


def single(value: Number) -> float:
    """Round to float32, as PyTorch does with a number that meets a float32 tensor."""
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def braces(items: Iterable[Number | np.generic | str]) -> str:
    """An initializer. Strings are C source already."""
    return "{" + ", ".join(item if isinstance(item, str) else literal(item) for item in items) + "}"


def string(text: str) -> str:
    """A string literal. Octal escapes, unlike hexadecimal ones, cannot run into what follows."""
    escaped = (
        chr(byte) if (chr(byte).isalnum() and byte < 128) or byte == ord("_") else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return '"' + "".join(escaped) + '"'


def dtype_name(dtype: np.dtype[Any]) -> str:
    return f"ARMSDK_{dtype.name.upper()}"


def type_name(dtype: np.dtype[Any]) -> str:
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(dtype.name, f"{dtype}_t")
