"""From a model that PyTorch can export to its .pte, its references and its checks."""

import torch
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.workflow.calibration_fit import unrepresentative
from armsdk.workflow.checking import gather_evidence
from armsdk.workflow.evidence import Evidence, Outcome
from armsdk.workflow.job import Job
from armsdk.workflow.request import Request
from armsdk.workflow.workspace import Workspace


@torch.random.fork_rng(devices=[])  # ExecuTorch draws random numbers, which are the caller's.
def lower_and_evaluate(request: Request, workspace: Workspace, with_evidence: bool) -> Outcome:
    """Imports are late where they bring in ExecuTorch, which a cached lowering does without."""
    job = Job.load(request, workspace)
    if request.auto_precision:
        from armsdk.workflow.auto_precision import lower_to_target

        lowered = lower_to_target(job, request.min_sqnr)
    else:
        lowered = job.lower(request.lowering)
    data = job.calibration_data, job.input_data
    notes = [*job.model.notes, *data[0].notes, *data[1].notes, *lowered.notes]
    evidence, analysis = Evidence(), None
    if with_evidence:
        workspace.progress("Checking each stage against the one before it")
        evidence, more = gather_evidence(job.model, lowered, job.inputs.sequences, job.calibration)
        evidence = replace(evidence, labels=job.input_data.labels)
        notes += more
    if request.analyze:
        from armsdk.workflow.analysis import analyze

        try:
            analysis = analyze(job, lowered)
        except InputError as error:
            if not with_evidence:
                raise
            notes.append(f"There is no layer analysis. {error}")  # The verdict does not need it.
    unfit = unrepresentative(job.calibration, lowered, evidence)
    return Outcome(
        lowered=replace(
            lowered,
            notes=tuple(notes),
            warnings=(*job.model.warnings, *lowered.warnings, *unfit),
            trail=b"",
        ),
        evidence=evidence,
        analysis=analysis,
        dependencies=job.model.dependencies,
    )
