"""Tells the user which layers got 16 bits, and what they cost."""

from armsdk.program.lowered import Lowered, TradeOff, Widening
from armsdk.support.sizes import format_size


def widening_note(
    widening: Widening, mixed: Lowered | None = None, plain: Lowered | None = None
) -> str:
    """`plain` is the same model in int8, lowered the same way."""
    note = (
        f"Widened to a16w8: {', '.join(widening.modules)}. That gives {widening.mixed_db:.1f} dB "
        f"on calibration samples, where int8 gives {widening.int8_db:.1f} dB."
    )
    if not (mixed and plain and (ours := _chosen(mixed)) and (theirs := _chosen(plain))):
        return note
    note += (
        f" It costs {ours.cycles_estimate:,} NPU cycles against {theirs.cycles_estimate:,} in "
        f"int8 ({ours.cycles_estimate / max(1, theirs.cycles_estimate) - 1:+.0%}, estimated), and "
        f"{format_size(ours.ram_bytes)} of RAM against {format_size(theirs.ram_bytes)}."
    )
    if (more := len(mixed.cpu_operators) - len(plain.cpu_operators)) > 0:
        note += f" It also leaves {more} more of the operators to the CPU."
    return note


def _chosen(lowered: Lowered) -> TradeOff | None:
    return next((setting for setting in lowered.trade_offs if setting.chosen), None)
