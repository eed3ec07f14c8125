"""Runs of standard CPU operators that our firmware does with one kernel.

The .pte holds the standard calls, so any runtime can run it, and they define the reference. A
constant method lists the runs, and other runtimes never look at it.
"""

from collections.abc import Sequence

import msgspec

from armsdk.program.flatbuffer import DamagedFileError

FUSED_METHOD = "armsdk_fused_kernels"
FUSED_NAMESPACE = "armsdk::"


class FusedRun(msgspec.Struct, frozen=True, array_like=True):
    start: int  # Among the instructions of the forward method.
    count: int
    operator: str
    arguments: tuple[int, ...]  # Among its values.
    outputs: tuple[int, ...]


def runs_to_text(runs: Sequence[FusedRun]) -> str:
    return msgspec.json.encode(runs).decode()


def runs_from_text(text: object) -> list[FusedRun]:
    try:
        runs = msgspec.json.decode(str(text or "[]"), type=list[FusedRun])
    except msgspec.DecodeError:
        raise DamagedFileError("its list of fused kernels cannot be read") from None
    if not all(
        run.count > 0 and run.operator.removeprefix(FUSED_NAMESPACE).isidentifier() for run in runs
    ):
        raise DamagedFileError("a fused kernel is empty or has no proper name")
    return runs
