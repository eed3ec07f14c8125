"""A deployed model: runs inputs on the target and compares what comes back."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from msgspec.structs import replace

from armsdk.data.tensors import Fitter
from armsdk.errors import InputError
from armsdk.npu import NotModelledError
from armsdk.program.interface import model_spec
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Array, Program, Sample
from armsdk.reference.litert import LitertReference
from armsdk.reference.program import ModelReference
from armsdk.report.model import Report
from armsdk.report.text import describe_failure
from armsdk.workflow.blame import find_culprit
from armsdk.workflow.device_notes import with_device_notes
from armsdk.workflow.evidence import Evidence
from armsdk.workflow.prepare import Prepared, read_expected
from armsdk.workflow.profile import with_profile
from armsdk.workflow.reporting import make_report
from armsdk.workflow.request import Request
from armsdk.workflow.running import Target
from armsdk.workflow.verdict import Judge, Judgement


class Device:
    """A model on the simulator, an FVP or a board. Tensors are in the model's own form.

    `report` holds the verdict on the inputs that the model was deployed with.
    """

    def __init__(self, request: Request, prepared: Prepared, target: Target) -> None:
        self._program = prepared.program
        self._target = target
        self._checks, self._name = prepared.evidence.checks, prepared.evidence.reference_name
        self._reference = prepared.lowered and _reference_for(prepared.program, prepared.lowered)
        # Its calibration samples were judged when it was deployed.
        usual = prepared.evidence.usual
        self._usual = usual and replace(usual, reference=(), exact=())
        self._judge = Judge(prepared.program, request.max_steps, prepared.limits(request))
        # For a model with state: the inputs since the last reset, and how many the reference saw.
        self._history: list[Sample] = []
        self._referenced = 0
        outputs, judgement = self._check_deployment(prepared.evidence)
        report = make_report(request, prepared, target, outputs, judgement)
        report = with_device_notes(report, target)
        self.report: Report = with_profile(report, prepared, target) if request.profile else report
        self.reset()

    def run(self, *inputs: Any) -> tuple[Array, ...]:
        """Run one inference, and give the device's outputs."""
        return self._run(self._one_sample(inputs))

    def assert_matches(self, *inputs: Any, expected: Any = None) -> None:
        """Run one inference. It must match the integer reference, and `expected` if given.

        Quantization must not have ruined it either.
        """
        __tracebackhide__ = True
        sample = self._one_sample(inputs)
        evidence = Evidence(inputs=[sample], checks=self._checks, reference_name=self._name)
        if expected is not None:
            evidence = replace(evidence, expected=read_expected(expected, self._program, 1))
        outputs = self._run(sample)
        unseen = self._history[self._referenced :] or [sample]
        self._referenced = len(self._history)
        if self._reference:
            evidence = replace(evidence, reference=list(map(self._reference.run, unseen))[-1:])
        exact = self._usual and list(map(self._usual.model.run, unseen))[-1:]
        found = self._compare([outputs], evidence, [self._history or [sample]])
        if found.verdict != "pass":
            raise AssertionError(describe_failure(found.reasons, found.blame, found.outputs))
        evidence = replace(evidence, exact=exact, usual=self._usual)
        if ruin := self._judge.limits.ruin_in([outputs], evidence):
            raise AssertionError(describe_failure(ruin, "quantization", ()))

    def reset(self) -> None:
        """Put the model's state back to its first value."""
        if self._program.has_state and self._target.is_usable:
            self._target.reset()
        if self._reference:
            self._reference.reset()
        if self._usual:
            self._usual.model.reset()
        self._history, self._referenced = [], 0

    def close(self) -> None:
        """Stop the simulator or FVP, or let go of the board."""
        self._target.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def _one_sample(self, inputs: tuple[Any, ...]) -> Sample:
        samples, _ = Fitter(list(map(model_spec, self._program.inputs)), "inputs").fit(inputs)
        if len(samples) != 1:
            raise InputError(f"Give one sample at a time; these inputs hold {len(samples)}.")
        return tuple(array.copy() for array in samples[0])

    def _run(self, sample: Sample) -> Sample:
        outputs = self._target.run(sample)
        if self._program.has_state:
            self._history.append(sample)
        return outputs

    def _check_deployment(self, evidence: Evidence) -> tuple[list[Sample], Judgement]:
        outputs: list[Sample] = []
        try:
            for recording in evidence.recordings:
                self.reset()
                outputs += map(self._target.run, recording)
        except NotModelledError as error:
            reason = f"The simulator cannot run this model, though an FVP or a board may: {error}"
            return [], self._judge.judge_without_device(evidence, reason)
        return outputs, self._compare(outputs, evidence, evidence.recordings)

    def _compare(
        self, outputs: list[Sample], evidence: Evidence, replay: Sequence[Sequence[Sample]]
    ) -> Judgement:
        return self._judge.judge(
            outputs,
            evidence,
            lambda is_right: find_culprit(
                self._target, replay, lambda replayed: is_right(replayed[-len(outputs) :])
            ),
        )


def _reference_for(program: Program, lowered: Lowered) -> ModelReference | LitertReference:
    if lowered.tflite:
        return LitertReference(lowered.tflite, program)
    return ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
