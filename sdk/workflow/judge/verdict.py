"""Decides whether the device's outputs pass, and whose fault it is when they do not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from armsdk.program.plan import Array, Program, Sample
from armsdk.reference.checks import Check, first_broken
from armsdk.reference.compare import (
    BEYOND_ANY_TOLERANCE,
    output_scales,
    steps_apart,
    worst_elements,
)
from armsdk.reference.signal import Signal
from armsdk.report.model import Blame, Histogram, OutputReport, Verdict
from armsdk.report.text import count_of
from armsdk.stages.boxes import listed
from armsdk.stages.matching import are_same
from armsdk.workflow.judge.accuracy_limits import AccuracyLimits, Findings
from armsdk.workflow.judge.evidence import Evidence

_NOT_RUN = "Nothing was run on a device. `armsdk deploy` does that."
_OUR_FAULT = "This is a fault in armsdk or in ExecuTorch, not in your model. Please report it."
_NO_BOXES = (
    "No box was found in any input, so there was nothing to compare. Give --inputs that show the "
    "objects, check --mean and --std, or lower the threshold of --detect."
)
_WORST_SHOWN = 5
_HISTOGRAM_BINS = 41

# Told of a mismatch, it says who is at fault and how it knows. Its argument checks other outputs.
Culprit = Callable[[Callable[[list[Sample]], bool]], tuple[Blame, str]]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    outputs: tuple[OutputReport, ...]
    checks: tuple[Check, ...]
    blame: Blame | None = None
    reasons: tuple[str, ...] = ()
    findings: Findings = field(default_factory=Findings)


@dataclass(frozen=True)
class Judge:
    program: Program
    max_steps: int
    limits: AccuracyLimits

    def judge(self, actual: list[Sample], evidence: Evidence, culprit: Culprit) -> Judgement:
        oracle = evidence.reference or evidence.expected
        if not oracle or not any(array.size for sample in actual for array in sample):
            reason = "There was nothing to compare the outputs with. Give --inputs and --expected."
            return self.judge_without_device(evidence, reason, actual)

        if evidence.head and not any(len(listed(answer)) for answer in (*oracle, *actual)):
            return self.judge_without_device(evidence, _NO_BOXES, actual)

        name = evidence.reference_name if evidence.reference else "the expected outputs"
        if differences := self._differences(actual, oracle, name):
            blame, why = culprit(lambda other: not self._differences(other, oracle, name))
            device = Check("device", "broken", " ".join(differences))
            return self._conclude(actual, evidence, device, blame, [*differences, why])
        within = f"is within {count_of(self.max_steps, 'step')} of" if self.max_steps else "equals"
        within = "finds the boxes of" if evidence.head else within
        samples = count_of(len(actual), "sample")
        device = Check("device", "holds", f"The device {within} {name} on {samples}.")
        if evidence.expected and (
            differences := self._differences(actual, evidence.expected, "the expected outputs")
        ):
            why = (
                f"The device agrees with {name}, so the expected outputs are wrong, "
                "or quantization moves the model further from them than --max-steps allows."
            )
            return self._conclude(actual, evidence, device, "quantization", [*differences, why])
        return self._conclude(actual, evidence, device)

    def judge_without_device(
        self, evidence: Evidence, reason: str, actual: list[Sample] | None = None
    ) -> Judgement:
        """Never a pass, but a broken link or a missed limit still fails."""
        found = self._conclude(actual or [], evidence, Check("device", "unchecked", reason))
        if found.verdict == "pass":
            return replace(found, verdict="unverified", reasons=(reason,))
        return found

    def judge_lowering(self, evidence: Evidence) -> Judgement:
        """The integer reference stands in for the device, which must equal it."""
        unrun = msgspec.structs.replace(evidence, reference=None)
        found = self.judge_without_device(unrun, _NOT_RUN, evidence.reference)
        if evidence.no_reference and found.verdict != "fail":
            shortfalls = self.limits.unmeasured(evidence.no_reference).shortfalls
            if shortfalls:
                return replace(found, verdict="fail", blame="quantization", reasons=shortfalls)
        return found

    def _conclude(
        self,
        actual: list[Sample],
        evidence: Evidence,
        device: Check,
        blame: Blame | None = None,
        reasons: Sequence[str] = (),
    ) -> Judgement:
        """The stage that went wrong first is blamed. Quantization is only if none did."""
        count = len(self.program.outputs) if actual and not evidence.head else 0
        outputs = tuple(self._describe(index, actual, evidence) for index in range(count))
        checks = (*evidence.checks, device)
        if broken := first_broken(evidence.checks):
            details = (check.detail for check in checks if check.result == "broken")
            advice = [_OUR_FAULT] * (broken.name != "export")  # That one gives its own.
            return Judgement("fail", outputs, checks, broken.name, (*details, *advice))
        findings = Findings()
        if evidence.exact and device.result != "broken":
            findings = self.limits.examine_with_stages(actual, evidence)
        elif evidence.classes is not None and actual and device.result != "broken":
            findings = self.limits.examine_answers(evidence.classes, actual)
        if blame:
            return Judgement("fail", outputs, checks, blame, tuple(reasons), findings)
        if findings.shortfalls:
            return Judgement("fail", outputs, checks, "quantization", findings.shortfalls, findings)
        return Judgement("pass", outputs, checks, findings=findings)

    def _steps(self, index: int, actual: list[Sample], oracle: list[Sample]) -> list[Array]:
        scale = output_scales(self.program)[index]
        pairs = zip(actual, oracle, strict=True)
        return [steps_apart(got[index], wanted[index], scale) for got, wanted in pairs]

    def _differences(self, actual: list[Sample], oracle: list[Sample], name: str) -> list[str]:
        if self.program.gives_boxes:
            wrong = [
                i for i, pair in enumerate(zip(actual, oracle, strict=True)) if not are_same(*pair)
            ]
            return [
                f"The boxes of {len(wrong)} of {len(actual)} samples differ from {name}. "
                f"Sample {i} has {_as_text(actual[i])} in place of {_as_text(oracle[i])}."
                for i in wrong[:1]
            ]
        found = []
        for index in range(len(self.program.outputs)):
            steps = np.stack(self._steps(index, actual, oracle))
            if beyond := np.count_nonzero(steps > self.max_steps):
                distance = (
                    "where they must be equal"
                    if steps.max() == BEYOND_ANY_TOLERANCE
                    else f"by up to {steps.max()} steps (allowed: {self.max_steps})"
                )
                share = f"{beyond} of {steps.size} values"
                found.append(f"output_{index}: {share} differ from {name}, {distance}.")
        return found

    def _describe(self, index: int, actual: list[Sample], evidence: Evidence) -> OutputReport:
        got = [sample[index] for sample in actual]
        max_steps, worst = None, []
        for oracle in filter(None, (evidence.reference, evidence.expected)):
            steps = self._steps(index, actual, oracle)
            furthest = max(int(distances.max(initial=0)) for distances in steps)
            if max_steps is None or furthest > max_steps:
                wanted = [sample[index] for sample in oracle]
                max_steps, worst = furthest, worst_elements(got, wanted, steps, _WORST_SHOWN)
        exact = [sample[index] for sample in evidence.exact or ()]
        baseline = evidence.usual.baselines[index] if evidence.usual else None
        return OutputReport(
            name=f"output_{index}",
            shape=got[0].shape,
            scale=output_scales(self.program)[index],
            max_steps=max_steps,
            sqnr_db=Signal("", got, exact, baseline).sqnr_db if exact else None,
            worst=tuple(worst),
            histogram=_histogram(got, exact) if exact else None,
        )


def _as_text(answer: Sample) -> str:
    first = listed(answer)[:_WORST_SHOWN].astype(float).round(3).tolist()
    return f"{answer[1][0]}, starting with {first}"


def _histogram(actual: list[Array], exact: list[Array]) -> Histogram:
    with np.errstate(invalid="ignore"):
        errors = np.stack(actual).astype(np.float64) - np.stack(exact)
    errors = errors[np.isfinite(errors)]
    bound = float(np.abs(errors).max(initial=0)) or 1.0
    counts, edges = np.histogram(errors, _HISTOGRAM_BINS, (-bound, bound))
    return Histogram(tuple(edges.tolist()), tuple(counts.tolist()))
