"""Runs inputs on a target, and has what comes back judged."""

from collections.abc import Callable, Sequence

from armsdk.npu import NotModelledError
from armsdk.program.plan import Sample
from armsdk.report.text import count_of
from armsdk.workflow.device.blame import find_culprit
from armsdk.workflow.device.target import Target
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.verdict import Judge, Judgement


def run_and_judge(
    target: Target, judge: Judge, evidence: Evidence, progress: Callable[[str], None]
) -> tuple[list[Sample], Judgement]:
    progress(f"Running {count_of(len(evidence.inputs), 'sample')}")
    try:
        outputs = target.run_all(evidence.recordings)
    except NotModelledError as error:
        reason = f"The simulator cannot run this model, though an FVP or a board may: {error}"
        return [], judge.judge_without_device(evidence, reason)
    return outputs, judge_outputs(target, judge, outputs, evidence, evidence.recordings)


def judge_outputs(
    target: Target,
    judge: Judge,
    outputs: list[Sample],
    evidence: Evidence,
    history: Sequence[Sequence[Sample]],
) -> Judgement:
    """`outputs` are the last that the target gave for the recordings in `history`."""
    return judge.judge(
        outputs,
        evidence,
        lambda is_right: find_culprit(
            target, history, lambda replayed: is_right(replayed[-len(outputs) :])
        ),
    )
