"""Names the likely cause of a loss of accuracy, and what to do about it."""

from dataclasses import dataclass

from armsdk.program.lowered import Lowered
from armsdk.reference.signal import FEW_LEVELS, Part
from armsdk.report.text import count_of
from armsdk.spec.options import DEFAULT_GOAL, LowerOptions
from armsdk.workflow.judge.calibration_fit import MORE_SAMPLES, Mismatch
from armsdk.workflow.judge.evidence import Usual

_FEW_SAMPLES = 16


def describe_loss(part: Part, place: str) -> str:
    figures = f"{part.sqnr_db:.1f} dB against float"
    if part.levels <= FEW_LEVELS:
        figures = f"only {count_of(part.levels, 'level')} left, {figures}"
    return f"Quantization has ruined {part.name}{place}: {figures}."


@dataclass(frozen=True)
class Remedies:
    lowered: Lowered | None
    usual: Usual | None
    mismatch: Mismatch | None

    def advice(self, part: Part | None = None, *, for_a_limit: bool = False) -> str:
        """A limit of the user's may be missed with nothing wrong, so no cause is guessed."""
        lack = self.usual and self.usual.lack
        if self.mismatch:
            remedy = "Calibrate on samples from real use, prepared as the inputs are."
            sign = self.mismatch.sign + (f". It was calibrated on {lack}" if lack else "")
            return f"The likely cause: {sign}. {MORE_SAMPLES if lack else remedy}"
        if lack and not for_a_limit:
            return f"The likely cause: it was calibrated on {lack}. {MORE_SAMPLES}"
        if self.lowered and self.lowered.widening and (why := self.lowered.widening.failure):
            return f"It needs 16 bits in some layers, and cannot be lowered with them here. {why}"
        options = self.lowered.options if self.lowered else LowerOptions()
        ways = [] if options.tune else ["leave out --no-tune"]
        if self.usual and self.usual.ranges.count < _FEW_SAMPLES:
            ways.append("give 64 or more calibration samples")
        cause = "its rounding errors are too large beside its signal"
        if options.precision == "int8" and options.goal is None:
            cause = "8 bits are too few for it"
            ways.insert(0, "use --precision auto" if for_a_limit else "leave out --precision int8")
        elif options.goal == DEFAULT_GOAL:
            ways.append("use --precision auto" if for_a_limit else "use --precision a16w8")
        if part and not part.is_whole:
            ways.append("return that part as an output of its own")
        ways.append("see which layer loses it with `armsdk analyze`")
        text = ", ".join(ways[:-1]) + ", or " * (len(ways) > 1) + ways[-1]
        return f"The likely cause: {cause}. " * (not for_a_limit) + f"{text[0].upper()}{text[1:]}."
