"""Decides whether the device's outputs pass, and whose fault it is when they do not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.program.plan import Array, Program, Sample
from armsdk.reference.compare import (
    BEYOND_ANY_TOLERANCE,
    output_scales,
    sqnr_db,
    steps_apart,
    worst_elements,
)
from armsdk.report.model import Blame, Histogram, OutputReport, Verdict
from armsdk.workflow.evidence import Evidence

LOW_SQNR_DB = 10.0
_WORST_SHOWN = 5
_HISTOGRAM_BINS = 41

# Told of a mismatch, it says who is at fault and how it knows. Its argument checks other outputs.
Culprit = Callable[[Callable[[list[Sample]], bool]], tuple[Blame, str]]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    outputs: tuple[OutputReport, ...]
    blame: Blame | None = None
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Judge:
    program: Program
    max_steps: int
    min_sqnr: float | None

    def judge(self, actual: list[Sample], evidence: Evidence, culprit: Culprit) -> Judgement:
        outputs = tuple(
            self._describe(index, actual, evidence) for index in range(len(self.program.outputs))
        )
        notes = tuple(
            f"{output.name} is only {output.sqnr_db:.1f} dB from float, so quantization has "
            "ruined it. `armsdk analyze` shows which layer."
            for output in outputs
            if output.sqnr_db is not None and output.sqnr_db < LOW_SQNR_DB
        )

        def failed(blame: Blame, *reasons: str) -> Judgement:
            return Judgement("fail", outputs, blame, reasons, notes)

        oracle = evidence.reference or evidence.expected
        if not oracle or not any(array.size for sample in actual for array in sample):
            reason = "There was nothing to compare the outputs with. Give --inputs and --expected."
            return Judgement("unverified", outputs, reasons=(reason,))

        name = "the integer reference" if evidence.reference else "the expected outputs"
        if differences := self._differences(actual, oracle, name):
            blame, why = culprit(lambda other: not self._differences(other, oracle, name))
            return failed(blame, *differences, why)
        if evidence.expected and (
            differences := self._differences(actual, evidence.expected, "the expected outputs")
        ):
            why = (
                "The device agrees with the integer reference, so the expected outputs are wrong, "
                "or quantization moves the model further from them than --max-steps allows."
            )
            return failed("quantization", *differences, why)
        if evidence.exact and (shortfalls := self._shortfalls(outputs)):
            return failed("quantization", *shortfalls)
        return Judgement("pass", outputs, notes=notes)

    def _steps(self, index: int, actual: list[Sample], oracle: list[Sample]) -> list[Array]:
        scale = output_scales(self.program)[index]
        pairs = zip(actual, oracle, strict=True)
        return [steps_apart(got[index], wanted[index], scale) for got, wanted in pairs]

    def _differences(self, actual: list[Sample], oracle: list[Sample], name: str) -> list[str]:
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

    def _shortfalls(self, outputs: Sequence[OutputReport]) -> list[str]:
        if self.min_sqnr is None:
            return []
        return [
            f"{output.name}: the float model gives NaN or infinity, so --min-sqnr cannot be met."
            if output.sqnr_db is None
            else f"{output.name}: {output.sqnr_db:.2f} dB against float is below the "
            f"{self.min_sqnr:g} dB asked for. `armsdk analyze` shows which layer loses it."
            for output in outputs
            if output.sqnr_db is None or output.sqnr_db < self.min_sqnr
        ]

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
        return OutputReport(
            name=f"output_{index}",
            shape=got[0].shape,
            scale=output_scales(self.program)[index],
            max_steps=max_steps,
            sqnr_db=sqnr_db(got, exact) if exact else None,
            worst=tuple(worst),
            histogram=_histogram(got, exact) if exact else None,
        )


def _histogram(actual: list[Array], exact: list[Array]) -> Histogram:
    with np.errstate(invalid="ignore"):
        errors = np.stack(actual).astype(np.float64) - np.stack(exact)
    errors = errors[np.isfinite(errors)]
    bound = float(np.abs(errors).max(initial=0)) or 1.0
    counts, edges = np.histogram(errors, _HISTOGRAM_BINS, (-bound, bound))
    return Histogram(tuple(edges.tolist()), tuple(counts.tolist()))
