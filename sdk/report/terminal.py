"""Draws reports on the terminal. Cells are Text, so that users' names are never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from armsdk.program.lowered import TradeOff
from armsdk.report import profile, text
from armsdk.report.model import Analysis, Report

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "unverified": "bold yellow"}
_UNWRAPPED = 10_000


def _console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    return console if console.is_terminal else Console(width=_UNWRAPPED, highlight=False)


def print_report(report: Report, *, with_trade_offs: bool = False) -> None:
    """Print the summary that `armsdk deploy` ends with."""
    style = _VERDICT_STYLES["unverified" if report.lost_signal else report.verdict]
    verdict = Text(report.verdict.upper(), _VERDICT_STYLES["fail"] if report.blame else style)
    if source := report.layers_source:
        print_table(profile.headings(source), map(profile.row, report.layers))
        print_pairs([("Profile", profile.EXPLANATIONS[source])])
    _print_summary(report, Text.assemble(verdict, "  ", text.headline(report)), with_trade_offs)
    print_pairs([("Build", report.build_dir)])
    if report.reasons:
        failure = text.describe_failure(report.reasons, report.blame, report.outputs)
        _console().print(Text(f"\n{failure}"))


def print_lowering(report: Report, *, with_trade_offs: bool) -> None:
    """The same summary for a model that was not run, and so has no PASS."""
    word = Text("FAIL", _VERDICT_STYLES["fail"]) if report.blame else Text("LOWERED", "bold")
    headline = text.headline(report, was_run=False)
    _print_summary(report, Text.assemble(word, "  ", headline), with_trade_offs)


def _print_summary(report: Report, headline: Text, with_trade_offs: bool) -> None:
    if with_trade_offs:
        print_trade_offs(report.trade_offs)
    print_pairs(text.remarks(report))
    _console().print(Text.assemble("\n", headline))
    print_pairs(text.figures(report))


def print_trade_offs(trade_offs: Sequence[TradeOff]) -> None:
    if trade_offs:
        print_table(text.TRADE_OFF_HEADINGS, map(text.trade_off_row, trade_offs))


def print_analysis(analysis: Analysis) -> None:
    print_table(text.LAYER_HEADINGS, map(text.layer_row, analysis.layers))
    samples = text.count_of(analysis.samples, "sample")
    _console().print()
    print_pairs([("Output", f"{text.format_db(analysis.sqnr_db)} dB against float, on {samples}")])
    print_pairs(("Advice", advice) for advice in analysis.advice)


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    console = _console()
    for label, value in pairs:
        console.print(Text.assemble((f"  {label:<11} ", "dim"), value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with > marks a column of numbers."""
    table = Table(box=None, header_style="bold")
    for heading in headings:
        justify_right = heading.startswith(">")
        table.add_column(
            heading.removeprefix(">"), justify="right" if justify_right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(Text, row))
    _console().print(table)
