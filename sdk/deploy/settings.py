"""The options that runners share. Each runner adds its own to one of these."""

from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from armsdk.boards import Runner
from armsdk.spec.option import Heading, Option

RunnerOption = partial(Option, Heading.RUNNING, phase="run")


class RunnerSettings(Struct, frozen=True, kw_only=True):
    runner: Runner
    timeout: Annotated[
        Annotated[float, Meta(gt=0, le=1e6)] | None,
        RunnerOption(
            "For start-up and for each request.",
            "SECONDS",
            advice="seconds, above 0 and up to 1,000,000",
        ),
    ] = None


class BoardSettings(RunnerSettings, frozen=True, kw_only=True):
    port: Annotated[
        str,
        RunnerOption("The board's UART: a device or any pyserial URL.", "URL", is_required=True),
    ] = ""
    board_wait: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        RunnerOption(
            "Wait for a board in use.  [the timeout]", "SECONDS", advice="seconds, from 0 up"
        ),
    ] = None


class ProbeSettings(BoardSettings, frozen=True, kw_only=True):
    probe: Annotated[
        str | None, RunnerOption("pyocd, west: all or part of the probe's unique ID.", "ID")
    ] = None
