"""The links of the chain from the user's model to the device, and what was found of each."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from armsdk.program.lowered import Lowered

# Each names the stage whose result is held against what went into it.
LinkName = Literal["sensor", "export", "rewrite", "quantizer", "tosa", "compiler", "device"]


class Check(Struct, frozen=True):
    name: LinkName
    result: Literal["holds", "broken", "unchecked"]
    detail: str  # What was compared, what differs, or why nothing was.
    layer: str | None = None  # The module of the first operator that differs; "" for the model.
    source: str | None = None  # Its file:line.


def first_broken(checks: Iterable[Check]) -> Check | None:
    return next((check for check in checks if check.result == "broken"), None)


def compiler_check(lowered: Lowered) -> Check:
    if lowered.unverified:
        return Check("compiler", "unchecked", " ".join(lowered.unverified))
    if not lowered.delegates:
        return Check("compiler", "holds", "There is no command stream.")
    return Check("compiler", "holds", "Each command stream equals its TOSA graph on the NPU model.")
