"""Lowers a model to one TOSA graph, and holds it to the checks and limits that a .pte gets."""

from typing import Literal

import torch
from msgspec.structs import replace

from armsdk.errors import AccuracyError, InputError, MiscompileError, ToolError
from armsdk.lower.check import Lowering, outputs_of
from armsdk.program.lowered import Lowered
from armsdk.reference.checks import first_broken
from armsdk.report.text import describe_checks, describe_failure
from armsdk.workflow.accuracy_limits import AccuracyLimits
from armsdk.workflow.checking import check_export, with_float_model
from armsdk.workflow.evidence import Evidence
from armsdk.workflow.job import Job
from armsdk.workflow.request import Request
from armsdk.workflow.shipping import require_calibrated
from armsdk.workflow.usual import ENOUGH_TO_JUDGE, measure_usual
from armsdk.workflow.workspace import Workspace

_APPROXIMATED = "In float, the Arm backend approximates some functions, with no stated tolerance."


@torch.random.fork_rng(devices=[])  # Importing ExecuTorch draws random numbers too.
def checked_tosa(request: Request, workspace: Workspace, profile: Literal["int", "fp"]) -> bytes:
    from armsdk.lower.analysis.tosa_reference import TosaReference
    from armsdk.lower.pipeline import lower_to_tosa

    if request.limits.max_top1_drop is not None:
        raise InputError("--max-top1-drop does not apply to a TOSA file. Use it with a board.")
    job = Job.load(request, workspace, for_board=False)
    recordings = job.inputs.sequences
    # The graph is the same for both interfaces, and this one keeps its conversions.
    options = replace(request.lowering, io="float")
    file = lower_to_tosa(job.model.program, job.calibration, profile, options, passes=job.passes)
    chain, export, exact = check_export(job.model, recordings)

    reference, outputs = TosaReference(file), None
    try:
        outputs = outputs_of(reference, recordings)
        tosa = _APPROXIMATED if profile == "fp" else Lowering(reference, None)
    except (InputError, ToolError) as error:
        tosa = str(error)
    checks = [export, *chain.check_lowering(file.trail, job.calibration.sequences[0], tosa)]
    workspace.progress(f"Checks: {describe_checks(checks)}")
    if broken := first_broken(checks):
        raise MiscompileError(describe_failure([broken.detail], broken.name, ()))
    for check in checks:
        if check.result == "unchecked":
            workspace.progress(f"Unchecked: {check.detail}")

    evidence = Evidence(inputs=job.inputs, lengths=tuple(map(len, recordings)))
    if not job.model.is_quantized:
        evidence = with_float_model(evidence, chain, exact)
    if outputs and evidence.exact and profile == "int":
        has_state = job.model.intake.has_state
        usual = measure_usual(
            chain.model, reference, job.calibration, evidence, ENOUGH_TO_JUDGE, has_state
        )
        evidence = job.with_its_data(replace(evidence, usual=usual))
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
