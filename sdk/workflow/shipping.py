"""Holds a model that is lowered or built, but not run, to all that needs no device."""

import logging
from dataclasses import replace

from armsdk.errors import AccuracyError, MiscompileError
from armsdk.report.model import Report
from armsdk.report.text import describe_failure
from armsdk.workflow.prepare import Prepared, prepare
from armsdk.workflow.reporting import make_summary
from armsdk.workflow.request import Request
from armsdk.workflow.verdict import Judge
from armsdk.workflow.workspace import Workspace


def prepare_to_ship(request: Request, workspace: Workspace) -> tuple[Prepared, Report]:
    """Pass the report to `require_sound` before anything is written."""
    request = replace(request, expected=None, labels=None)
    prepared = prepare(request, workspace, with_evidence=not request.is_lowered)
    judge = Judge(prepared.program, request.max_steps, prepared.limits(request))
    return prepared, make_summary(request, prepared, judge.judge_lowering(prepared.evidence))


def require_sound(report: Report) -> None:
    if report.verdict == "fail":
        kind = AccuracyError if report.blame == "quantization" else MiscompileError
        raise kind(describe_failure(report.reasons, report.blame, ()))


def log_lost_signal(report: Report) -> None:
    """For callers that get no report."""
    for loss in report.lost_signal:
        logging.getLogger("armsdk").warning("%s: %s", report.model, loss)
