"""What honest quantization has cost, held to the user's limits or else to the default ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from armsdk.program.lowered import Lowered
from armsdk.program.plan import Array, Sample
from armsdk.reference.baseline import Baseline
from armsdk.reference.signal import RUINED_DB, Part, Signal
from armsdk.report.text import count_of
from armsdk.stages.matching import agreement
from armsdk.workflow.judge.calibration_fit import Mismatch
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.remedies import Remedies, describe_loss
from armsdk.workflow.judge.task_accuracy import guessing, task_accuracy
from armsdk.workflow.request import Limits

_MOST_TOP1_DROP = 10.0
_FEWEST_LOST_ANSWERS = 2  # Among a handful of labels, one may be a near tie.
_MOST_LOST_BOXES = 0.25  # Of those with a clear score, on either side.
_ACCEPT = "--allow loss accepts it."


@dataclass(frozen=True)
class Findings:
    shortfalls: tuple[str, ...] = ()  # Limits that are not met.
    lost_signal: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class AccuracyLimits:
    given: Limits = field(default_factory=Limits)
    lowered: Lowered | None = None

    def examine(self, actual: Sequence[Sample], evidence: Evidence) -> Findings:
        """`actual` is empty if nothing could be run on the inputs."""
        usual = evidence.usual
        mismatch = _mismatch(evidence)
        remedies = Remedies(self.lowered, usual, mismatch)
        signals = _signals(actual, evidence.exact or (), _baselines(evidence, mismatch))
        shortfalls = [text for x in signals for text in self._shortfalls(x, remedies)]
        lost = list(self._lost_signal(actual, evidence, mismatch, signals))
        ruin = [text for text, is_held in lost if is_held]
        if drop := self._top1_drop(actual, evidence):
            is_given = self.given.max_top1_drop is not None
            (shortfalls if is_given else ruin).append(f"{drop} {remedies.advice()}")
        warnings = [text for signal in signals for text in self._warnings(signal, len(actual))]
        if evidence.after_passes and not lost:
            parts = filter(None, (signal.lost_part() for signal in signals))
            warnings += (
                f"Your passes leave {x.name} at {x.sqnr_db:.1f} dB from your model." for x in parts
            )
        if not self.given.allows_loss:
            shortfalls += (f"{text} {_ACCEPT}" for text in ruin)
        else:
            warnings += (text for text in ruin if text not in dict(lost))
        if mismatch and not (lost or shortfalls or (usual and usual.lack)):
            warnings.append(f"The calibration samples seem unrepresentative: {mismatch.sign}.")
        return Findings(tuple(shortfalls), tuple(text for text, _ in lost), tuple(warnings))

    def examine_with_stages(self, actual: Sequence[Sample], evidence: Evidence) -> Findings:
        """A device that gives boxes does not show its tensors, so the reference stands in."""
        inner = evidence.inner or evidence
        if not evidence.head:
            return self.examine(actual, inner)
        findings = self.examine(inner.reference or (), inner)
        lost = self.lost_boxes(actual, evidence)
        if self.given.allows_loss:
            return replace(findings, warnings=(*findings.warnings, *lost))
        return replace(
            findings, shortfalls=(*(f"{x} {_ACCEPT}" for x in lost), *findings.shortfalls)
        )

    def lost_boxes(self, actual: Sequence[Sample], evidence: Evidence) -> list[str]:
        if not (actual and evidence.exact and evidence.head) or evidence.are_placeholders:
            return []
        counts = agreement(actual, evidence.exact, evidence.head.rules)
        if counts.clear_unmatched <= max(_FEWEST_LOST_ANSWERS, _MOST_LOST_BOXES * counts.clear):
            return []
        advice = Remedies(self.lowered, evidence.usual, None).advice()
        return [
            f"The device finds {counts.found} of the float model's {counts.wanted} boxes, and "
            f"{counts.given - counts.found} others. {advice}"
        ]

    def examine_answers(self, labels: Array, actual: Sequence[Sample]) -> Findings:
        """Without a float model, the labels are all that can show a useless one."""
        if not (text := guessing(labels, actual)):
            return Findings()
        if self.given.allows_loss:
            return Findings(warnings=(text,))
        return Findings((f"{text} {_ACCEPT}",))

    def unmeasured(self, reason: str) -> Findings:
        """A limit that cannot be measured is not met."""
        return Findings(tuple(f"{flag} cannot be met. {reason}" for flag in self.given.flags))

    def ruin_in(self, actual: Sequence[Sample], evidence: Evidence) -> list[str]:
        """For one more sample, whose luck the user's own limits do not allow for."""
        if evidence.head:
            return [] if self.given.allows_loss else self.lost_boxes(actual, evidence)
        mismatch = _mismatch(evidence)
        signals = _signals(actual, evidence.exact or (), _baselines(evidence, mismatch))
        lost = self._lost_signal(actual, evidence, mismatch, signals)
        return [f"{x} {_ACCEPT}" for x, is_held in lost if is_held and not self.given.allows_loss]

    def _lost_signal(
        self,
        actual: Sequence[Sample],
        evidence: Evidence,
        mismatch: Mismatch | None,
        signals: list[Signal],
    ) -> Iterator[tuple[str, bool]]:
        """Each ruined output once, and whether a default limit still holds for it."""
        usual, named = evidence.usual, set()
        if evidence.after_passes:
            signals = _signals(actual, evidence.after_passes, _baselines(evidence, mismatch))
        sets = [] if evidence.are_placeholders else [(signals, "", mismatch)]
        if usual:
            more = _signals(usual.reference, usual.exact, usual.baselines)
            sets.append((more, " on the calibration samples", None))
        for found, place, cause in sets:
            for signal in found:
                if signal.name not in named and (part := signal.lost_part()):
                    named.add(signal.name)
                    advice = Remedies(self.lowered, usual, cause).advice(part)
                    yield f"{describe_loss(part, place)} {advice}", self._is_held(part)

    def _is_held(self, part: Part) -> bool:
        """A limit of the user's replaces the default one that it covers."""
        if self.given.min_channel_sqnr is not None:
            return False
        least = math.inf if self.given.min_sqnr is None else self.given.min_sqnr
        return least >= RUINED_DB and not (part.is_whole and part.sqnr_db >= least)

    def _shortfalls(self, signal: Signal, remedies: Remedies) -> Iterator[str]:
        whole, each = self.given.min_sqnr, self.given.min_channel_sqnr
        if signal.sqnr_db is None:
            reason = f"The float model gives only NaN or infinity in {signal.name}."
            yield from self.unmeasured(reason).shortfalls
            return
        if whole is not None and signal.sqnr_db < whole:
            yield (
                f"{signal.name}: {signal.sqnr_db:.2f} dB against float is below the "
                f"{whole:g} dB asked for. {remedies.advice(for_a_limit=True)}"
            )
        if each is not None and (part := signal.worst_part(each)):
            yield (
                f"{part.name}: {part.sqnr_db:.2f} dB against float is below the "
                f"{each:g} dB asked for each channel. {remedies.advice(part, for_a_limit=True)}"
            )

    def _top1_drop(self, actual: Sequence[Sample], evidence: Evidence) -> str | None:
        exact = evidence.after_passes or evidence.exact
        if evidence.classes is None or not actual or not exact:
            return None
        found, limit = task_accuracy(evidence.classes, actual, exact), self.given.max_top1_drop
        lost = round(((found.float_top1 or 0) - found.device_top1) * found.count)
        if limit is None and lost < _FEWEST_LOST_ANSWERS:
            return None
        limit = _MOST_TOP1_DROP if limit is None else limit
        if 100 * lost <= limit * found.count:
            return None
        return (
            f"The top-1 of output_0 falls from {found.float_top1:.1%} in float to "
            f"{found.device_top1:.1%}, by more than {limit:g} points."
        )

    def _warnings(self, signal: Signal, count: int) -> Iterator[str]:
        if signal.unknown_samples:
            yield (
                f"The float model gives NaN or infinity in {signal.name} for "
                f"{signal.unknown_samples} of {count_of(count, 'sample')}. Integers cannot hold "
                "these, so only the other values were judged."
            )
        if self.given.min_channel_sqnr is not None and signal.has_lone_values:
            yield (
                f"One sample gives each channel of {signal.name} one value, so "
                "--min-channel-sqnr holds only for the whole. Give more with --inputs."
            )


def _mismatch(evidence: Evidence) -> Mismatch | None:
    usual = None if evidence.are_placeholders else evidence.usual
    return usual.ranges.mismatch(evidence.inputs) if usual else None


def _baselines(evidence: Evidence, mismatch: Mismatch | None) -> Sequence[Baseline]:
    baselines = evidence.usual.baselines if evidence.usual else ()
    is_unlike = mismatch is not None and mismatch.is_gross
    return [baseline.for_unlike_inputs() for baseline in baselines] if is_unlike else baselines


def _signals(
    actual: Sequence[Sample], exact: Sequence[Sample], baselines: Sequence[Baseline]
) -> list[Signal]:
    return [
        Signal(
            f"output_{index}",
            [sample[index] for sample in actual],
            [sample[index] for sample in exact],
            baselines[index] if baselines else None,
        )
        for index in range(len(exact[0]) if actual and exact else 0)
    ]
