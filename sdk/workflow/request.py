"""The checked request that the steps work from, and the options that belong to no one stage."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, structs

from armsdk.boards import Board, Runner, ZephyrBoard, load_board
from armsdk.data.calls import method_names
from armsdk.data.items import Data, rewindable
from armsdk.data.preparation import Preparation
from armsdk.deploy import RUNNER_OPTIONS, RunnerSettings, runner_settings
from armsdk.errors import InputError
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.spec.option import Heading, Option, declared_in, read_options
from armsdk.spec.options import AUTO_GOAL, DEFAULT_GOAL, DEFAULT_LEAST_DB, Goal, LowerOptions
from armsdk.support.host_files import reporting_file_faults
from armsdk.support.names import as_file_name, as_text
from armsdk.support.spelling import unknown_name

# A model file, a torch.nn.Module or an ExportedProgram. Naming the last two would import torch.
ModelSource: TypeAlias = Any
Allowance: TypeAlias = Literal["loss", "uncalibrated", "unverified"]
_Decibels: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]

_MARGIN_DB = 1.5  # Other inputs do not measure quite like the few held-out samples.


def _allowances(given: Iterable[object]) -> list[str]:
    return [name.strip().lower() for names in given for name in str(names).split(",")]


def _kernel_files(given: Iterable[Any]) -> list[Path]:
    paths = list(map(Path, given))
    for path in paths:
        if not path.is_file():
            raise InputError(f"There is no kernel source {path}.")
    return [path.absolute() for path in paths]


class BoardChoice(Struct, frozen=True, kw_only=True):
    board: Annotated[
        str,
        Option(
            Heading.EVERYDAY,
            "A name from `armsdk boards`, or a TOML file.",
            "BOARD",
            parse=os.fspath,
        ),
    ] = "corstone-320"
    npu: Annotated[
        str | None,
        Option(Heading.FIRMWARE, "Another NPU than the board's, such as ethos-u65-256.", "NPU"),
    ] = None
    memory_mode: Annotated[
        str | None,
        Option(Heading.FIRMWARE, "Shared_Sram, Sram_Only or Dedicated_Sram.  [the best]", "MODE"),
    ] = None

    def load(self) -> Board:
        board = load_board(self.board)
        board = board if self.npu is None else board.with_npu(Npu.parse(self.npu))
        mode = self.memory_mode
        return board if mode is None else board.with_memory_mode(MemoryMode.parse(mode))


class Limits(Struct, frozen=True):
    """On accuracy against float. Where one is None, the default holds."""

    min_sqnr: Annotated[
        _Decibels | None, Option(Heading.ACCURACY, "The least accuracy against float.", "DB")
    ] = None
    min_channel_sqnr: Annotated[
        _Decibels | None, Option(Heading.ACCURACY, "The same for each slice of an output.", "DB")
    ] = None
    max_top1_drop: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None,
        Option(Heading.ACCURACY, "The most that top-1 may fall.  [10]", "POINTS"),
    ] = None
    allow: Annotated[
        tuple[Allowance, ...],
        Option(
            Heading.ACCURACY,
            "Accept a ruined output, a lack of calibration or an unverified stream.",
            repeats=True,
            parse=_allowances,
        ),
    ] = ()

    @property
    def allows_loss(self) -> bool:
        return "loss" in self.allow

    @property
    def flags(self) -> list[str]:
        """Of the limits that were given."""
        limits = declared_in(Limits).values()
        return [x.flag for x in limits if isinstance(getattr(self, x.name), int | float)]


class Request(Struct, frozen=True, kw_only=True):
    model: ModelSource
    given: Mapping[str, Any]  # The options as they came.
    board: Board
    lowering: LowerOptions
    preparation: Preparation
    limits: Limits

    calibration: Annotated[
        Data,
        Option(
            Heading.EVERYDAY,
            "Samples to calibrate on: .npy, .npz, .pt, CSV, or a folder of images or WAV files.",
            path="any",
            parse=rewindable,
            last_form="quantized",
        ),
    ] = None
    inputs: Annotated[
        Data,
        Option(
            Heading.EVERYDAY,
            "Samples to test on.  [the model's example]",
            path="any",
            parse=rewindable,
        ),
    ] = None
    labels: Annotated[
        Data, Option(Heading.EVERYDAY, "Their class indices, for top-1 accuracy.", path="file")
    ] = None
    calls: Annotated[
        tuple[str, ...],
        Option(
            Heading.ACCURACY,
            "The order in which several methods are called.  [in turn]",
            "NAMES",
            repeats=True,
            parse=method_names,
        ),
    ] = ()
    anchors: Annotated[
        Data,
        Option(
            Heading.STAGES, "An SSD's priors: rows of centre and size, from 0 to 1.", path="file"
        ),
    ] = None
    expected: Annotated[
        Data,
        Option(Heading.ACCURACY, "Outputs that the device must match.", phase="run", path="any"),
    ] = None
    max_steps: Annotated[
        int,
        Meta(ge=0, le=65535),
        Option(
            Heading.ACCURACY, "How far the device may be from its reference.", "STEPS", phase="run"
        ),
    ] = 1
    passes: Annotated[
        tuple[Callable[[Any], Any], ...], Option(parse=tuple, is_code=True, last_form="float")
    ] = ()
    kernels: Annotated[
        tuple[Path, ...],
        Option(
            Heading.FIRMWARE,
            "A C file with kernels of your own.",
            phase="build",
            flags=("--kernel",),
            path="file",
            repeats=True,
            parse=_kernel_files,
        ),
    ] = ()
    runner: Annotated[
        Runner,
        Option(Heading.RUNNING, "What starts the firmware.  [the board's first]", phase="build"),
    ]
    profile: Annotated[
        bool,
        Option(
            Heading.FIRMWARE,
            "Report the NPU's cycles by layer, measured where the target can.",
            phase="build",
        ),
    ] = False
    analyze: Annotated[bool, Option()] = False
    build_dir: Annotated[
        Path,
        Option(
            Heading.OTHER, "Where to work.  [armsdk-build/MODEL-BOARD]", path="folder", parse=Path
        ),
    ]
    progress: Annotated[Callable[[str], None], Option(is_code=True)]
    verbose: Annotated[
        bool,
        Option(Heading.OTHER, "Show the log, and where an error arose.", flags=("-v", "--verbose")),
    ] = False

    @property
    def model_name(self) -> str:
        return (
            as_text(self.model.name) if isinstance(self.model, Path) else type(self.model).__name__
        )

    def runner_settings(self) -> RunnerSettings:
        """Only a step that runs firmware needs them to be whole."""
        return runner_settings(self.runner, self.given, self.board)


OPTIONS = {**declared_in(BoardChoice, Request, Preparation, LowerOptions, Limits), **RUNNER_OPTIONS}


@reporting_file_faults()
def make_request(model: ModelSource, options: Mapping[str, Any]) -> Request:
    """Check the options before any slow work starts. None stands for an option's default."""
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - OPTIONS.keys():
        raise unknown_name("option", key, OPTIONS)
    model = Path(model) if isinstance(model, str | os.PathLike) else model
    board, limits = read_options(BoardChoice, given).load(), read_options(Limits, given)
    stem = model.stem if isinstance(model, Path) else type(model).__name__
    defaults = {
        "runner": board.runners[0],
        "build_dir": Path("armsdk-build", f"{stem}-{as_file_name(Path(board.name).name)}"),
        "progress": lambda stage: None,
    }
    request = read_options(
        Request,
        defaults | given,
        model=model,
        given=given,
        board=board,
        lowering=read_options(
            LowerOptions,
            given,
            goal=_goal(given.get("precision"), limits),
            least_db=_least_db(given, limits),
        ),
        preparation=read_options(Preparation, given),
        limits=limits,
    )
    is_zephyr = isinstance(board.for_runner(request.runner), ZephyrBoard)  # Or it is refused.
    return structs.replace(request, board=board.under_zephyr()) if is_zephyr else request


def _goal(precision: object, limits: Limits) -> Goal | None:
    """Only `auto` goes by --min-sqnr: otherwise a test's limit would change what it tests."""
    if precision != "auto":
        return None if precision else DEFAULT_GOAL
    if limits.min_sqnr is None:
        return AUTO_GOAL
    aim = limits.min_sqnr + _MARGIN_DB
    return Goal(least_db=aim, aim_db=aim, slack_db=0)


def _least_db(given: Mapping[str, Any], limits: Limits) -> float | None:
    """Without a budget the limits have no say, so that they do not keep a lowering from reuse."""
    if "flash_budget" not in given:
        return DEFAULT_LEAST_DB
    if limits.min_sqnr is not None:
        return limits.min_sqnr
    return None if limits.allows_loss else DEFAULT_LEAST_DB
