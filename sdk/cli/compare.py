"""The command that holds a report to an earlier one."""

import json
from pathlib import Path
from typing import Any

import click
import msgspec

from armsdk.cli import flags
from armsdk.errors import InputError
from armsdk.report.changes import Change, Figures, Kind, changes, unlike
from armsdk.report.terminal import print_pairs, print_table

_MOST_BYTES = 64 << 20
_HEADINGS = ("Figure", ">Old", ">New", ">Change", "")


class _Limit(click.ParamType[float]):
    name = "number"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text: Any = value.lower().removesuffix("%").removesuffix("db")
        number = click.FLOAT.convert(text, param, ctx)
        if not 0 <= number < 1e9:
            self.fail(f"{value} is not a number from 0 up.", param, ctx)
        return float(number)


def _limit(flag: str, kind: Kind, metavar: str, help: str) -> flags.Decorator:
    return click.option(flag, kind, type=_Limit(), metavar=metavar, help=help)


@click.command()
@click.argument("old", type=flags.FILE)
@click.argument("new", type=flags.FILE)
@_limit("--max-sqnr-drop", "sqnr", "DB", "Of any output.")
@_limit("--max-top1-drop", "top1", "POINTS", "Or of the share of boxes that a detector finds.")
@_limit("--max-cycles-growth", "cycles", "PERCENT", "Of NPU cycles and CPU instructions.")
@_limit("--max-ram-growth", "ram", "PERCENT", "Of RAM, and of SRAM with weights.")
@_limit("--max-flash-growth", "flash", "PERCENT", "Of weights, streams and code.")
def compare(old: Path, new: Path, **given: float | None) -> int:
    """Show what changed between two reports of `deploy --json`.

    The exit status is 1 past a limit, or if NEW is no PASS.
    """
    before, after = _read(old), _read(new)
    found = changes(before, after)
    limits = {kind: limit for kind, limit in given.items() if limit is not None}
    for kind in limits.keys() - {x.kind for x in found if x.old is not None}:
        raise InputError(f"{old} has no figure for {kind}, so that limit cannot be checked.")
    past = [x for x in found if x.kind in limits and x.exceeds(limits[x.kind])]
    verdicts = ("Verdict", before.verdict, after.verdict, "", "NO PASS" * (after.verdict != "pass"))
    print_table(
        _HEADINGS, [verdicts, *(_row(x, limits[x.kind] if x in past else None) for x in found)]
    )
    print_pairs(("Warning", text) for text in unlike(before, after))
    return 1 if past or after.verdict != "pass" else 0


def _row(change: Change, missed: float | None) -> tuple[str, ...]:
    digits = 0 if change.unit == "%" else 1
    old, new = ("-" if x is None else f"{x:,.{digits}f}" for x in (change.old, change.new))
    difference = "" if change.difference is None else f"{change.difference:+.1f}{change.unit}"
    remark = "" if missed is None else f"PAST the limit of {missed:g}{change.unit}"
    return change.name, old, new, difference, remark


def _read(path: Path) -> Figures:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is larger than 64 MiB, the limit for a report.")
        return msgspec.convert(json.loads(path.read_bytes()), Figures)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is no report of `armsdk deploy --json`: {error}.") from None
