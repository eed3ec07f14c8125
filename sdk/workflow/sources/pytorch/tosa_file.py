"""Lowers a model to one TOSA graph, and holds it to the checks and limits that a .pte gets."""

from msgspec.structs import replace

from armsdk.data.noise import is_trial
from armsdk.errors import AccuracyError, InputError, MiscompileError, ToolError
from armsdk.lower.analysis.tosa_reference import TosaReference
from armsdk.lower.check import Lowering
from armsdk.lower.pipeline import lower_to_tosa
from armsdk.program.lowered import Lowered
from armsdk.reference.checks import first_broken
from armsdk.reference.program import outputs_of
from armsdk.report.text import describe_checks, describe_failure
from armsdk.workflow.judge.accuracy_limits import AccuracyLimits
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.shipping import require_calibrated
from armsdk.workflow.sources.opened import TosaProfile
from armsdk.workflow.sources.pytorch.checking import check_export, with_float_model
from armsdk.workflow.sources.pytorch.loaded import Loaded
from armsdk.workflow.sources.pytorch.usual import ENOUGH_TO_JUDGE, measure_usual

_APPROXIMATED = "In float, the Arm backend approximates some functions, with no stated tolerance."


def checked_tosa(loaded: Loaded, profile: TosaProfile) -> bytes:
    request, workspace = loaded.request, loaded.workspace
    if request.limits.max_top1_drop is not None:
        raise InputError("--max-top1-drop does not apply to a TOSA file. Use it with a board.")
    recordings = loaded.inputs.sequences
    # The graph is the same for both interfaces, and this one keeps its conversions.
    options = replace(request.lowering, io="float")
    file = lower_to_tosa(
        loaded.model.program, loaded.calibration, profile, options, passes=loaded.passes
    )
    chain, export, exact = check_export(loaded.model, recordings)

    reference, outputs = TosaReference(file), None
    try:
        outputs = outputs_of(reference, recordings)
        tosa = _APPROXIMATED if profile == "fp" else Lowering(reference, None)
    except (InputError, ToolError) as error:
        tosa = str(error)
    checks = [export, *chain.check_lowering(file.trail, loaded.calibration.sequences[0], tosa)]
    workspace.progress(f"Checks: {describe_checks(checks)}")
    if broken := first_broken(checks):
        raise MiscompileError(describe_failure([broken.detail], broken.name, ()))
    for check in checks:
        if check.result == "unchecked":
            workspace.progress(f"Unchecked: {check.detail}")

    evidence = Evidence(inputs=loaded.inputs, lengths=tuple(map(len, recordings)))
    if not loaded.model.is_quantized:
        evidence = with_float_model(evidence, chain, exact)
    if outputs and evidence.exact and profile == "int":
        has_state = loaded.model.intake.has_state
        usual = measure_usual(
            chain.model,
            reference,
            loaded.calibration,
            evidence,
            ENOUGH_TO_JUDGE,
            has_state=has_state,
            is_trial=is_trial(loaded.calibration, loaded.model.program.parameters()),
        )
        evidence = loaded.with_its_data(replace(evidence, usual=usual))
    limits = AccuracyLimits(request.limits, Lowered(pte=b"", delegates=(), options=options))
    findings = limits.examine(outputs, evidence) if outputs else limits.unmeasured(str(tosa))
    if findings.shortfalls:
        raise AccuracyError(describe_failure(findings.shortfalls, "quantization", ()))
    require_calibrated(request, evidence)
    for note in file.notes:
        workspace.progress(note)
    for warning in (*findings.lost_signal, *findings.warnings):
        workspace.progress(f"Warning: {warning}")
    return file.graph
