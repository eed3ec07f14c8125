"""Holds a model that is lowered or built, but not run, to all that needs no device."""

import logging
from dataclasses import replace

from armsdk.errors import AccuracyError, InputError, MiscompileError
from armsdk.report.model import Report
from armsdk.report.text import describe_failure
from armsdk.workflow.calibration_fit import MORE_SAMPLES
from armsdk.workflow.evidence import Evidence
from armsdk.workflow.prepare import Prepared, prepare
from armsdk.workflow.reporting import make_summary
from armsdk.workflow.request import Request
from armsdk.workflow.verdict import Judge
from armsdk.workflow.workspace import Workspace


def prepare_to_ship(request: Request, workspace: Workspace) -> tuple[Prepared, Report]:
    """Pass both to `require_sound` before anything is written."""
    request = replace(request, expected=None)
    prepared = prepare(request, workspace, with_evidence=not request.is_lowered)
    judge = Judge(prepared.program, request.max_steps, prepared.limits(request))
    return prepared, make_summary(request, prepared, judge.judge_lowering(prepared.evidence))


def require_sound(request: Request, prepared: Prepared, report: Report) -> None:
    if report.verdict == "fail":
        kind = AccuracyError if report.blame == "quantization" else MiscompileError
        raise kind(describe_failure(report.reasons, report.blame, ()))
    require_calibrated(request, prepared.evidence)
    doubts = [*report.unverified_streams, *filter(None, [prepared.evidence.no_reference])]
    if doubts and "unverified" not in request.allowed:
        raise InputError(
            f"{request.model_name} could not be verified. {' '.join(dict.fromkeys(doubts))} "
            "To ship it all the same, add --allow unverified."
        )


def require_calibrated(request: Request, evidence: Evidence) -> None:
    lack = evidence.usual and evidence.usual.lack
    if lack and "uncalibrated" not in request.allowed:
        raise InputError(
            f"{request.model_name} was calibrated on {lack}, so real inputs would lose accuracy. "
            f"{MORE_SAMPLES} To ship it all the same, add --allow uncalibrated."
        )


def log_lost_signal(report: Report) -> None:
    """For callers that get no report."""
    for loss in report.lost_signal:
        logging.getLogger("armsdk").warning("%s: %s", report.model, loss)
