"""What honest quantization has cost, held to the user's limits and never left unsaid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armsdk.program.plan import Sample
from armsdk.reference.signal import FEW_LEVELS, Part, Signal
from armsdk.report.text import count_of
from armsdk.spec.options import LowerOptions


@dataclass(frozen=True)
class Findings:
    shortfalls: tuple[str, ...] = ()  # Limits that are not met.
    lost_signal: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class AccuracyLimits:
    min_sqnr: float | None = None
    min_channel_sqnr: float | None = None
    lowering: LowerOptions = LowerOptions()  # noqa: RUF009  It is frozen.

    def examine(self, actual: Sequence[Sample], exact: Sequence[Sample]) -> Findings:
        shortfalls: list[str] = []
        lost, warnings = [], []
        for index in range(len(exact[0])):
            signal = Signal(
                f"output_{index}", [x[index] for x in actual], [x[index] for x in exact]
            )
            shortfalls += self._shortfalls(signal)
            if part := signal.lost_part():
                lost.append(f"{_describe_loss(part)} {self._remedy(part)}")
            if self.min_channel_sqnr is not None and signal.has_lone_values:
                warnings.append(
                    f"One sample gives each channel of {signal.name} one value, so "
                    "--min-channel-sqnr holds only for the whole. Give more with --inputs."
                )
        return Findings(tuple(shortfalls), tuple(lost), tuple(warnings))

    def unmeasured(self, reason: str) -> Findings:
        """A limit that cannot be measured is not met."""
        return Findings(tuple(f"{flag} cannot be met. {reason}" for flag in self._flags))

    @property
    def _flags(self) -> list[str]:
        limits = {"--min-sqnr": self.min_sqnr, "--min-channel-sqnr": self.min_channel_sqnr}
        return [flag for flag, limit in limits.items() if limit is not None]

    def _shortfalls(self, signal: Signal) -> Iterator[str]:
        if signal.sqnr_db is None:
            reason = f"The float model gives NaN or infinity in {signal.name}."
            yield from self.unmeasured(reason).shortfalls
            return
        if self.min_sqnr is not None and signal.sqnr_db < self.min_sqnr:
            yield (
                f"{signal.name}: {signal.sqnr_db:.2f} dB against float is below the "
                f"{self.min_sqnr:g} dB asked for. `armsdk analyze` shows which layer loses it."
            )
        if self.min_channel_sqnr is not None and (part := signal.worst_part(self.min_channel_sqnr)):
            yield (
                f"{part.name}: {part.sqnr_db:.2f} dB against float is below the "
                f"{self.min_channel_sqnr:g} dB asked for each channel. {self._remedy(part)}"
            )

    def _remedy(self, part: Part) -> str:
        ways = [] if self.lowering.tune else ["use --tune"]
        ways += [] if self.lowering.precision == "a16w8" else ["use --precision a16w8"]
        if part.is_whole:
            ways.append("see which layer loses it with `armsdk analyze`")
        else:
            ways.append("return that part as an output of its own")
        text = ", ".join(ways[:-1]) + ", or " * (len(ways) > 1) + ways[-1]
        return f"{text[0].upper()}{text[1:]}."


def _describe_loss(part: Part) -> str:
    figures = f"{part.sqnr_db:.1f} dB against float"
    if part.levels <= FEW_LEVELS:
        figures = f"only {count_of(part.levels, 'level')} left, {figures}"
    return f"Quantization has ruined {part.name}: {figures}."
