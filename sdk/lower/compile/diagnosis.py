"""What the user is told, and given, when a fault cannot be repaired."""

from pathlib import Path

import numpy as np

from armsdk.errors import ArmsdkError, InputError, MiscompileError
from armsdk.lower.compile.repair import RepairResult
from armsdk.lower.compile.vela import VelaSettings
from armsdk.lower.compile.verify import Fault, Symptom
from armsdk.tosa import DType

# The default of --max-steps. A stream that is this close is shipped, but not as verified.
_TOLERATED_STEPS = 1

_ADVICE = (
    "This lies with Vela, not with the model. "
    "Another --precision, --module-precision or NPU may avoid it."
)


class VelaRefusalError(InputError):
    """Vela cannot compile a graph, and no repair helps."""


def is_shippable(outcome: RepairResult) -> bool:
    """Whether the stream may still go to a device, where its outputs are compared in any case."""
    fault = outcome.fault
    if fault is None or fault.symptom is Symptom.NOT_MODELLED:
        return True
    # Only quantized values have steps: an index or a truth value is right or wrong.
    outputs = outcome.variant.graph.outputs
    quantized = all(value.dtype in (DType.INT8, DType.INT16) for value in outputs)
    return quantized and fault.steps is not None and fault.steps <= _TOLERATED_STEPS


def unverified_reason(
    outcome: RepairResult, fault: Fault, settings: VelaSettings, stem: Path
) -> str:
    if fault.symptom is Symptom.NOT_MODELLED:
        return f"The stream could not be run at {_place(outcome)}. {fault.detail}."
    return _wrong_stream(outcome, fault, settings, stem)


def failure(outcome: RepairResult, fault: Fault, settings: VelaSettings, stem: Path) -> ArmsdkError:
    if fault.symptom is Symptom.WRONG:
        message = _wrong_stream(outcome, fault, settings, stem)
        return MiscompileError(f"{message} {_ADVICE}", stem.with_suffix(".tosa"))
    return VelaRefusalError(
        f"Vela cannot compile {_place(outcome)} for {settings.npu}: {fault.detail.rstrip('.')}. "
        f"{_save_reproducer(outcome, fault, settings, stem)} {_ADVICE}"
    )


def _place(outcome: RepairResult) -> str:
    return outcome.site.culprit.label if outcome.site else "the delegate as a whole"


def _wrong_stream(outcome: RepairResult, fault: Fault, settings: VelaSettings, stem: Path) -> str:
    return (
        f"Vela's command stream for {settings.npu} disagrees with the TOSA graph, first at "
        f"{_place(outcome)}: {fault.detail}. No repair helped. "
        f"{_save_reproducer(outcome, fault, settings, stem)}"
    )


def _save_reproducer(
    outcome: RepairResult, fault: Fault, settings: VelaSettings, stem: Path
) -> str:
    """Write the smallest failing graph, and its data in the form that `armsdk simulate` takes."""
    site = outcome.site
    variant = site.variant if site else outcome.variant
    case = next(iter(site.cases), None) if site else fault.case
    graph_file = stem.with_suffix(".tosa")
    stem.parent.mkdir(parents=True, exist_ok=True)
    graph_file.write_bytes(variant.tosa)
    saved = str(graph_file)
    if case:
        given = dict(zip(variant.graph.inputs, case.inputs, strict=True))
        arrays = {f"input_{i}": given[value] for i, value in enumerate(variant.source.inputs)}
        arrays |= {f"output_{index}": array for index, array in enumerate(case.expected)}
        np.savez(stem.with_suffix(".npz"), allow_pickle=False, **arrays)
        saved += f", with its inputs and the right outputs in {stem.name}.npz"
    flags = " ".join(settings.without(*variant.disabled).flags)
    return (
        f"The smallest failing graph, to send to Arm, is {saved}; compile it with `vela {flags}`."
    )
