"""Judges each method of a model by itself, on its share of the calls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from armsdk.program.plan import Sample
from armsdk.report.model import Blame
from armsdk.workflow.judge.accuracy_limits import AccuracyLimits, Findings
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.verdict import Culprit, Judge, Judgement
from armsdk.workflow.request import Request

_WORST_FIRST = ("fail", "unverified", "pass")


def judge_for(request: Request, prepared: Prepared) -> Judge:
    kind = _MethodsJudge if prepared.program.methods else Judge
    limits = AccuracyLimits(request.limits, prepared.lowered)
    return kind(prepared.program, request.max_steps, limits)


@dataclass(frozen=True)
class _MethodsJudge(Judge):
    def judge(self, actual: list[Sample], evidence: Evidence, culprit: Culprit) -> Judgement:
        def judge_one(name: str) -> Judgement:
            def own(outputs: list[Sample]) -> list[Sample]:
                return [outputs[place] for place in evidence.places_of(name)]

            def own_culprit(is_right: Callable[[list[Sample]], bool]) -> tuple[Blame, str]:
                return culprit(lambda outputs: is_right(own(outputs)))

            return self._of(name).judge(own(actual), evidence.only(name), own_culprit)

        return _merged({name: judge_one(name) for name in self._called(evidence)})

    def judge_without_device(
        self, evidence: Evidence, reason: str, actual: list[Sample] | None = None
    ) -> Judgement:
        def judge_one(name: str) -> Judgement:
            own = actual and [actual[place] for place in evidence.places_of(name)]
            return self._of(name).judge_without_device(evidence.only(name), reason, own)

        return _merged({name: judge_one(name) for name in self._called(evidence)})

    def _called(self, evidence: Evidence) -> list[str]:
        names = self.program.methods
        return [name for name in names if evidence.places_of(name) or not evidence.inputs]

    def _of(self, method: str) -> Judge:
        return Judge(self.program.only(method), self.max_steps, self.limits)


def _merged(judgements: Mapping[str, Judgement]) -> Judgement:
    worst = min(judgements.values(), key=lambda each: _WORST_FIRST.index(each.verdict))

    def texts(of: Callable[[Judgement], tuple[str, ...]]) -> tuple[str, ...]:
        """What all methods have in common is said once."""
        owners: dict[str, list[str]] = {}
        for name, judgement in judgements.items():
            for text in of(judgement):
                owners.setdefault(text, []).append(name)
        return tuple(
            text if len(names) == len(judgements) > 1 else f"In {', '.join(names)}: {text}"
            for text, names in owners.items()
        )

    devices = {name: each.checks[-1] for name, each in judgements.items()}
    results = [check.result for check in devices.values()]
    device = structs.replace(
        worst.checks[-1],
        result=next(x for x in ("broken", "unchecked", "holds") if x in results),
        detail=" ".join(texts(lambda each: (each.checks[-1].detail,))),
    )
    return replace(
        worst,
        outputs=tuple(
            structs.replace(output, name=f"{name}.{output.name}")
            for name, each in judgements.items()
            for output in each.outputs
        ),
        checks=(*worst.checks[:-1], device),
        reasons=texts(lambda each: each.reasons),
        findings=Findings(
            texts(lambda each: each.findings.shortfalls),
            texts(lambda each: each.findings.lost_signal),
            texts(lambda each: each.findings.warnings),
        ),
    )
