"""Holds a model that is lowered or built, but not run, to all that needs no device."""

from armsdk.errors import AccuracyError, InputError, MiscompileError
from armsdk.report.model import Report
from armsdk.report.text import describe_failure
from armsdk.workflow.judge.calibration_fit import MORE_SAMPLES
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request


def require_sound(request: Request, prepared: Prepared, report: Report) -> None:
    if report.verdict == "fail":
        kind = AccuracyError if report.blame == "quantization" else MiscompileError
        raise kind(describe_failure(report.reasons, report.blame, ()))
    require_calibrated(request, prepared.evidence)
    doubts = [*report.unverified_streams, *filter(None, [prepared.evidence.no_reference])]
    if doubts and "unverified" not in request.limits.allow:
        raise InputError(
            f"{request.model_name} could not be verified. {' '.join(dict.fromkeys(doubts))} "
            "To ship it all the same, add --allow unverified."
        )


def require_calibrated(request: Request, evidence: Evidence) -> None:
    lack = evidence.usual and evidence.usual.lack
    if lack and "uncalibrated" not in request.limits.allow:
        raise InputError(
            f"{request.model_name} was calibrated on {lack}, so real inputs would lose accuracy. "
            f"{MORE_SAMPLES} To ship it all the same, add --allow uncalibrated."
        )
