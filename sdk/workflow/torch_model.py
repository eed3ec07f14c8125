"""From a model that PyTorch can export to its .pte, its references and its checks."""

from collections.abc import Iterator

import torch
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.workflow.calibration_fit import MORE_SAMPLES, are_nearly_alike
from armsdk.workflow.checking import gather_evidence
from armsdk.workflow.evidence import Evidence, Outcome
from armsdk.workflow.job import Job
from armsdk.workflow.request import Request
from armsdk.workflow.workspace import Workspace

_PLACEHOLDER_NOTE = (
    "The model's example is placeholder data, so the default limits of accuracy were checked on "
    "calibration samples. Give real test data with --inputs."
)


@torch.random.fork_rng(devices=[])  # ExecuTorch draws random numbers, which are the caller's.
def lower_and_evaluate(request: Request, workspace: Workspace, with_evidence: bool) -> Outcome:
    """Imports are late where they bring in ExecuTorch, which a cached lowering does without."""
    job = Job.load(request, workspace)
    lowered = job.lower()
    data = job.calibration_data, job.input_data
    notes = [*job.model.notes, *data[0].notes, *data[1].notes, *lowered.notes]
    evidence, analysis = Evidence(), None
    if with_evidence:
        workspace.progress("Checking each stage against the one before it")
        evidence, more = gather_evidence(job.model, lowered, job.inputs.sequences, job.calibration)
        evidence = job.with_its_data(evidence)
        notes += [_PLACEHOLDER_NOTE] * evidence.are_placeholders
        notes += more
    if request.analyze:
        from armsdk.workflow.analysis import analyze

        try:
            analysis = analyze(job, lowered)
        except InputError as error:
            if not with_evidence:
                raise
            notes.append(f"There is no layer analysis. {error}")  # The verdict does not need it.
    return Outcome(
        lowered=replace(
            lowered,
            notes=tuple(notes),
            warnings=(
                *job.model.warnings,
                *lowered.warnings,
                *_calibration_warnings(job, evidence),
            ),
            trail=b"",
        ),
        evidence=evidence,
        analysis=analysis,
        dependencies=job.model.dependencies,
    )


def _calibration_warnings(job: Job, evidence: Evidence) -> Iterator[str]:
    if evidence.usual and evidence.usual.lack:
        yield f"Calibrated on {evidence.usual.lack}, so other inputs may clip. {MORE_SAMPLES}"
    elif evidence.usual and are_nearly_alike(job.calibration):
        yield f"The calibration samples are nearly all alike. {MORE_SAMPLES}"
