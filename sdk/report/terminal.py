"""Draws reports on the terminal. Cells are Text, so that users' names are never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from armsdk.program.lowered import TradeOff
from armsdk.report.model import Report
from armsdk.report.text import describe_failure, figures, headline, remarks
from armsdk.sizes import format_size

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "unverified": "bold yellow"}
_UNWRAPPED = 10_000


def _console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    return console if console.is_terminal else Console(width=_UNWRAPPED, highlight=False)


def print_report(report: Report, *, with_trade_offs: bool) -> None:
    console = _console()
    if with_trade_offs:
        print_trade_offs(report.trade_offs)
    print_pairs(remarks(report))
    verdict = Text(report.verdict.upper(), _VERDICT_STYLES[report.verdict])
    console.print(Text.assemble("\n", verdict, "  ", headline(report)))
    print_pairs([*figures(report), ("Build", report.build_dir)])
    if report.reasons:
        console.print(Text("\n" + describe_failure(report.reasons, report.blame, report.outputs)))


def print_trade_offs(trade_offs: Sequence[TradeOff]) -> None:
    rows = [
        (
            str(choice.memory_mode),
            choice.setting,
            f"{choice.cycles_estimate:,}",
            format_size(choice.ram_bytes),
            format_size(choice.sram_bytes),
            "chosen" if choice.chosen else "" if choice.fits else "does not fit",
        )
        for choice in trade_offs
    ]
    if rows:
        print_table(
            ("Memory mode", "Vela setting", ">Cycles (estimate)", ">RAM", ">SRAM", ""), rows
        )


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    console = _console()
    for label, text in pairs:
        console.print(Text.assemble((f"  {label:<11} ", "dim"), text))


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
