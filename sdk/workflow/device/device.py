"""A deployed model: runs inputs on the target and compares what comes back."""

from types import TracebackType
from typing import Any, Self

from msgspec.structs import replace

from armsdk.data.tensors import Fitter
from armsdk.errors import InputError
from armsdk.program.interface import model_spec
from armsdk.program.plan import FORWARD, Array, MethodSample, Sample
from armsdk.report.model import Report
from armsdk.report.text import describe_failure
from armsdk.workflow.device.running import judge_outputs
from armsdk.workflow.device.target import Target
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.expectations import read_expected
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.stages import Pipeline, Stages
from armsdk.workflow.judge.verdict import Judge


class Device:
    """A model on the simulator, an FVP or a board. Tensors are in the model's own form.

    `report` holds the verdict on the inputs that the model was deployed with.
    """

    def __init__(self, prepared: Prepared, target: Target, judge: Judge, report: Report) -> None:
        self.report = report
        self._program, self._reference = prepared.program, prepared.reference
        self._target, self._judge = target, judge
        self._checks, self._name = prepared.evidence.checks, prepared.evidence.reference_name
        # Its calibration samples were judged when it was deployed.
        usual = prepared.evidence.usual
        each = prepared.evidence.usual_by_method or ({FORWARD: usual} if usual else {})
        self._usual = {name: replace(x, reference=(), exact=()) for name, x in each.items()}
        self._stages = prepared.evidence.stages
        self._float = usual and Pipeline(
            self._stages or Stages(self._program, None, None), usual.model
        )
        # For a model with state: the inputs since the last reset, and how many the reference saw.
        self._history: list[Sample] = []
        self._referenced = 0
        self.reset()

    def run(self, *inputs: Any, method: str = FORWARD) -> tuple[Array, ...]:
        """Run one inference, and give the device's outputs."""
        return self._run(self._one_sample(inputs, method))

    def assert_matches(self, *inputs: Any, expected: Any = None, method: str = FORWARD) -> None:
        """Run one inference. It must match the integer reference, and `expected` if given.

        Quantization must not have ruined it either.
        """
        __tracebackhide__ = True
        sample = self._one_sample(inputs, method)
        evidence = Evidence(inputs=[sample], checks=self._checks, reference_name=self._name)
        if expected is not None:
            evidence = replace(
                evidence, expected=read_expected(expected, self._program.only(method), 1)
            )
        outputs = self._run(sample)
        unseen = self._history[self._referenced :] or [sample]
        self._referenced = len(self._history)
        if self._reference:
            evidence = replace(evidence, reference=list(map(self._reference.run, unseen))[-1:])
        exact = self._float and list(map(self._float.run, unseen))[-1:]
        history = [self._history or [sample]]
        found = judge_outputs(self._target, self._judge, [outputs], evidence, history)
        if found.verdict != "pass":
            raise AssertionError(describe_failure(found.reasons, found.blame, found.outputs))
        given = self._float.given if self._float else sample
        evidence = replace(
            evidence,
            inputs=[given],
            exact=exact,
            usual=self._usual.get(method),
            stages=self._stages,
        )
        if ruin := self._judge.limits.ruin_in([outputs], evidence):
            raise AssertionError(describe_failure(ruin, "quantization", ()))

    def reset(self) -> None:
        """Put the model's state back to its first value."""
        self._target.reset()
        if self._reference:
            self._reference.reset()
        if self._float:
            self._float.reset()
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

    def _one_sample(self, inputs: tuple[Any, ...], method: str) -> Sample:
        methods = self._program.each_method
        if method not in methods:
            raise InputError(f"Give `method` as one of {', '.join(methods)}, not {method!r}.")
        samples, _ = Fitter(list(map(model_spec, methods[method].inputs)), "inputs").fit(inputs)
        if len(samples) != 1:
            raise InputError(f"Give one sample at a time; these inputs hold {len(samples)}.")
        return MethodSample.of(method, (array.copy() for array in samples[0]))

    def _run(self, sample: Sample) -> Sample:
        outputs = self._target.run(sample)
        if self._program.has_state:
            self._history.append(sample)
        return outputs
