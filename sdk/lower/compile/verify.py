"""Runs a stream on the NPU model, and says how it fails if it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaError, VelaSettings, VelaTimeoutError
from armsdk.npu import NotModelledError, StreamError, run_stream
from armsdk.program.stream import Stream


class Symptom(Enum):
    REFUSED = auto()  # Vela gave no stream.
    HUNG = auto()
    WRONG = auto()
    NOT_MODELLED = auto()


@dataclass(frozen=True)
class Fault:
    symptom: Symptom
    detail: str
    case: Case | None = None
    steps: int | None = None  # The largest difference, if the stream ran to its end on every case.


def examine(variant: Variant, settings: VelaSettings, cases: Sequence[Case]) -> Fault | None:
    """Compile a graph and give the worst fault that any case shows."""
    try:
        stream = variant.compile(settings).stream
    except VelaTimeoutError as error:
        return Fault(Symptom.HUNG, error.reason)
    except VelaError as error:
        return Fault(Symptom.REFUSED, error.reason)
    return examine_stream(stream, cases)


def examine_stream(stream: Stream, cases: Sequence[Case]) -> Fault | None:
    faults = [fault for case in cases if (fault := _run_case(stream, case))]
    return max(faults, key=_severity, default=None)


def _severity(fault: Fault) -> tuple[bool, bool, int]:
    return fault.symptom is Symptom.WRONG, fault.steps is None, fault.steps or 0


def _run_case(stream: Stream, case: Case) -> Fault | None:
    if [t.size for t in stream.outputs] != [array.nbytes for array in case.expected]:
        return Fault(Symptom.WRONG, "its outputs have the wrong size", case)
    try:
        outputs = run_stream(stream, [array.tobytes() for array in case.inputs])
    except NotModelledError as error:
        return Fault(Symptom.NOT_MODELLED, str(error), case)
    except StreamError as error:
        return Fault(Symptom.WRONG, f"it faults ({str(error).rstrip('.')})", case)
    steps = differing = total = 0
    for output, expected in zip(outputs, case.expected, strict=True):
        # Bytes, not truth values: a bool that is stored as 255 is wrong.
        dtype = np.uint8 if expected.dtype == np.bool_ else expected.dtype
        difference = np.frombuffer(output, dtype).astype(np.int64) - expected.ravel()
        steps = max(steps, int(np.abs(difference).max(initial=0)))
        differing += int(np.count_nonzero(difference))
        total += difference.size
    if not differing:
        return None
    return Fault(
        Symptom.WRONG, f"{differing} of {total} values differ, by up to {steps}", case, steps
    )
