"""The options that users give, and the checked request that the stages work from."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

from msgspec import structs

from armsdk.boards import Board, Runner, load_board
from armsdk.data.items import Data, rewindable
from armsdk.data.preparation import Preparation
from armsdk.deploy import RunnerSettings
from armsdk.errors import InputError
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.spec.options import (
    AUTO_GOAL,
    DEFAULT_GOAL,
    Allowance,
    Goal,
    Io,
    Layout,
    LowerOptions,
    Objective,
    Precision,
    SigmoidForm,
)
from armsdk.support.names import as_file_name, as_text
from armsdk.support.sizes import parse_size
from armsdk.support.spelling import unknown_name
from armsdk.support.toml_files import convert_table
from armsdk.workflow.model_files import is_compiled, is_tflite

DEFAULT_BOARD = "corstone-320"
MAX_MODEL_FILE_BYTES = 1 << 30

PathLike: TypeAlias = str | os.PathLike[str]
# A model file, a torch.nn.Module or an ExportedProgram. Naming the last two would import torch.
ModelSource: TypeAlias = Any
T = TypeVar("T")


class Options(TypedDict, total=False):
    """The keyword arguments of the Python API. Most are command-line flags too."""

    board: PathLike
    npu: str
    memory_mode: str

    calibration: Data
    inputs: Data
    expected: Data
    labels: Data
    scale: float | str
    mean: float | Sequence[float] | str
    std: float | Sequence[float] | str
    preprocess: Callable[[Any], Any]
    sample_rate: int
    fit_length: bool
    label_column: str | int
    classes: Sequence[str] | str

    precision: Precision | Literal["auto"]
    module_precision: Mapping[str, Precision]
    tune: bool
    io: Io
    layout: Layout
    sigmoid: SigmoidForm
    optimize: Objective
    sram_budget: int | str
    require_npu: bool
    fast_kernels: bool
    passes: Sequence[Callable[[Any], Any]]
    kernels: Sequence[PathLike]

    runner: Runner
    port: str
    timeout: float
    board_wait: float
    debug_port: int
    fvp: PathLike
    fvp_fast: bool
    gdb: PathLike
    gdb_server: str
    gdb_commands: Sequence[str]
    probe: str
    pyocd_target: str
    drive: PathLike
    console: str

    max_steps: int
    min_sqnr: float
    min_channel_sqnr: float
    max_top1_drop: float
    allow: Sequence[Allowance] | str
    analyze: bool
    profile: bool
    build_dir: PathLike
    progress: Callable[[str], None]
    verbose: bool


_MODEL_SUFFIXES = (".py", ".pt2", ".onnx", ".tflite", ".pte", ".bpte")
_QUANTIZING_ONLY = ("fast_kernels", "module_precision", "passes", "precision", "sigmoid", "tune")
_LOWERING_ONLY = ("calibration", "io", "layout", "optimize", *_QUANTIZING_ONLY)

# These ask for nothing that a quantized or lowered model does not have already.
_HARMLESS = {
    "precision": "int8",
    "tune": False,
    "fast_kernels": False,
    "sigmoid": "auto",
    "io": "float",
    "layout": "nchw",
    "optimize": "speed",
}
_MARGIN_DB = 1.5  # Other inputs do not measure quite like the few held-out samples.


@dataclass(frozen=True)
class Limits:
    """On accuracy against float. Where one is None, the default holds."""

    min_sqnr: float | None = None
    min_channel_sqnr: float | None = None
    max_top1_drop: float | None = None
    allows_loss: bool = False

    @property
    def flags(self) -> list[str]:
        """Those that were given."""
        names = "min_sqnr", "min_channel_sqnr", "max_top1_drop"
        return [flag(name) for name in names if getattr(self, name) is not None]


@dataclass(frozen=True, kw_only=True)
class Request:
    model: ModelSource
    board: Board
    lowering: LowerOptions
    runner: RunnerSettings
    calibration: Data
    inputs: Data
    expected: Data
    labels: Data
    preparation: Preparation
    passes: tuple[Callable[[Any], Any], ...]
    kernels: tuple[Path, ...]
    max_steps: int
    limits: Limits
    allowed: frozenset[str]
    analyze: bool
    profile: bool
    build_dir: Path
    progress: Callable[[str], None]
    verbose: bool

    @property
    def model_name(self) -> str:
        return (
            as_text(self.model.name) if isinstance(self.model, Path) else type(self.model).__name__
        )

    @cached_property
    def is_lowered(self) -> bool:
        return is_compiled(self.model)


def make_request(model: ModelSource, options: Options) -> Request:
    """Check every option before any slow work starts. None stands for an option's default."""
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key in given:
        if key not in Options.__annotations__:
            raise unknown_name("option", key, Options.__annotations__)
    if isinstance(model, str | os.PathLike):
        model = check_model_file(Path(model))
    board = choose_board(given.get("board"), given.get("npu"), given.get("memory_mode"))
    stem = model.stem if isinstance(model, Path) else type(model).__name__
    allowed = _allowances(given.get("allow", ()))
    limits = Limits(
        _checked(given, "min_sqnr", None, math.isfinite),
        _checked(given, "min_channel_sqnr", None, math.isfinite),
        _checked(given, "max_top1_drop", None, lambda points: 0 <= points <= 100),
        allows_loss="loss" in allowed,
    )
    request = Request(
        model=model,
        board=board,
        lowering=_lower_options(given),
        runner=_runner_settings(given, board),
        calibration=rewindable(given.get("calibration")),
        inputs=rewindable(given.get("inputs")),
        expected=given.get("expected"),
        labels=given.get("labels"),
        preparation=Preparation.from_options(given),
        passes=tuple(given.get("passes", ())),
        kernels=tuple(map(_kernel_file, given.get("kernels", ()))),
        max_steps=_checked(given, "max_steps", 1, lambda v: isinstance(v, int) and 0 <= v < 65536),
        limits=limits,
        allowed=allowed,
        build_dir=Path(
            given.get(
                "build_dir", Path("armsdk-build", f"{stem}-{as_file_name(Path(board.name).name)}")
            )
        ),
        analyze=given.get("analyze", False),
        profile=given.get("profile", False),
        progress=given.get("progress", lambda _: None),
        verbose=given.get("verbose", False),
    )
    _check_combination(request, given)
    return request


def choose_board(board: PathLike | None, npu: str | None, memory_mode: str | None) -> Board:
    chosen = load_board(board or DEFAULT_BOARD)
    if npu is not None:
        chosen = chosen.with_npu(Npu.parse(npu))
    if memory_mode is not None:
        chosen = chosen.with_memory_mode(MemoryMode.parse(memory_mode))
    return chosen


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def check_model_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth", ".ckpt", ".safetensors", ".bin"):
        raise InputError(
            f"{path} is a state dict or a pickled module, not a model that armsdk can load. "
            "Write a .py file that builds the module as `model`, calls "
            "model.load_state_dict(...) and defines `inputs`; or use torch.export.save."
        )
    if suffix not in _MODEL_SUFFIXES:
        raise InputError(f"{path} is not a model file. armsdk takes {', '.join(_MODEL_SUFFIXES)}.")
    if path.stat().st_size > MAX_MODEL_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 GiB, the limit for a model file.")
    return path


def _kernel_file(path: PathLike) -> Path:
    if not Path(path).is_file():
        raise InputError(f"There is no kernel source {path}.")
    return Path(path).absolute()


def _checked(given: dict[str, Any], key: str, default: T, is_valid: Callable[[Any], bool]) -> T:
    if key in given and not (isinstance(given[key], int | float) and is_valid(given[key])):
        raise InputError(f"{flag(key)} cannot be {given[key]!r}.")
    return given.get(key, default)  # type: ignore[no-any-return]


def _lower_options(given: dict[str, Any]) -> LowerOptions:
    table = {key: given[key] for key in LowerOptions.__struct_fields__ if key in given}
    if table.get("precision") == "auto":
        del table["precision"]
    if "sram_budget" in table:
        table["sram_budget"] = parse_size(table["sram_budget"])
    if isinstance(table.get("module_precision"), Mapping):
        table["module_precision"] = sorted(table["module_precision"].items())
    return structs.replace(convert_table(table, LowerOptions), goal=_goal(given))


def _goal(given: dict[str, Any]) -> Goal | None:
    """Only `auto` goes by --min-sqnr: otherwise a test's limit would change what it tests."""
    if given.get("precision") != "auto":
        return None if "precision" in given else DEFAULT_GOAL
    if "min_sqnr" not in given:
        return AUTO_GOAL
    aim = given["min_sqnr"] + _MARGIN_DB
    return Goal(least_db=aim, aim_db=aim, slack_db=0)


def _allowances(given: object) -> frozenset[str]:
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, Iterable):
        raise InputError(f"--allow cannot be {given!r}.")
    allowed = frozenset(str(name).strip().lower() for name in names)
    for name in sorted(allowed - set(get_args(Allowance))):
        raise unknown_name("value of --allow", name, get_args(Allowance))
    return allowed


def _runner_settings(given: dict[str, Any], board: Board) -> RunnerSettings:
    _checked(given, "timeout", None, lambda seconds: 0 < seconds < 1e6)
    table = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in given.items()
        if key in RunnerSettings.__struct_fields__
    }
    return convert_table({"runner": board.runners[0], **table}, RunnerSettings)


def _check_combination(request: Request, given: dict[str, Any]) -> None:
    request.board.for_runner(request.runner.runner)  # Refuses a runner that the board lacks.
    if not request.is_lowered and not is_tflite(request.model):
        return
    state = "lowered" if request.is_lowered else "quantized"
    for key in _LOWERING_ONLY if request.is_lowered else _QUANTIZING_ONLY:
        if key in given and not (
            isinstance(given[key], str | bool) and given[key] == _HARMLESS.get(key)
        ):
            raise InputError(
                f"{flag(key)} cannot apply: {request.model_name} is {state} already. "
                "Leave it out, or start from the .py or .pt2 model."
            )
    refuse_limits(request)


def refuse_limits(request: Request) -> None:
    """For a model that comes without its float form."""
    for name in request.limits.flags:
        raise InputError(
            f"{name} needs the float model, which {request.model_name} does not hold: it is "
            "quantized already. Use --expected, or start from the float model."
        )
