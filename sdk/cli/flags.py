"""Flags, as they follow from the options' declarations. One that is not given stays None."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias, get_args

import click

from armsdk.spec.option import Declared, Heading, Phase
from armsdk.workflow.request import OPTIONS

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(dir_okay=False, path_type=Path)
_PATHS = {
    "file": FILE,
    "folder": click.Path(file_okay=False, path_type=Path),
    "any": click.Path(path_type=Path),
}


class Flag(click.Option):
    def __init__(self, *names: Any, heading: Heading, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class CommandWithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [x for x in self.get_params(ctx) if isinstance(x, click.Option)]
        for heading in Heading:
            own = (x for x in flags if getattr(x, "heading", Heading.OTHER) is heading)
            if rows := [row for flag in own if (row := flag.get_help_record(ctx))]:
                with formatter.section(heading.value):
                    formatter.write_dl(rows)


def up_to(last: Phase) -> Decorator:
    """All that a command takes which goes as far as this phase."""
    phases = get_args(Phase)[: get_args(Phase).index(last) + 1]
    return named(
        *(x.name for x in OPTIONS.values() if x.option.heading and x.option.phase in phases)
    )


def named(*names: str) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(names):
            command = _flag(OPTIONS[name])(command)
        return command

    return decorate


def given_flags(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


def output(name: str, variable: str, help: str) -> Decorator:
    return click.option(name, variable, cls=Flag, heading=Heading.EVERYDAY, type=FILE, help=help)


def _flag(declared: Declared) -> Decorator:
    option, default = declared.option, declared.default
    names: Iterable[str] = option.flags or [declared.flag]
    kind: Any = _PATHS[option.path] if option.path else None
    remarks = [option.help, *["Repeatable."] * option.repeats]
    if declared.choices:
        kind = click.Choice(declared.choices, case_sensitive=False)
    if default is True:
        names = [f"{declared.flag}/--no-{declared.flag[2:]}"]
        remarks.append(" [on]")
    elif default and isinstance(default, int | str) and "  [" not in option.help:
        remarks.append(f" [{default}]")
    return click.option(
        *names,
        declared.name,
        cls=Flag,
        heading=option.heading,
        help=" ".join(remarks),
        metavar=option.metavar,
        type=kind,
        is_flag=isinstance(default, bool) or None,
        multiple=option.repeats,
        default=None,
    )


verbose = named("verbose")
json_file = output("--json", "json_file", "Write the report as JSON.")
html_file = output("--html", "html_file", "Write the report as one page.")
# For commands that only state facts: with no FILE, JSON takes the place of the usual text.
json_facts = click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value="-",
    help="Write JSON to FILE, or without FILE print it.",
)
