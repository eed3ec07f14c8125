"""The options as type checkers and editors see them. A test holds this to their declarations."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from armsdk.boards import Runner
from armsdk.data.items import Data
from armsdk.spec.options import Io, Layout, Objective, Precision, SigmoidForm
from armsdk.workflow.request import Allowance

PathLike: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The keyword arguments of the Python API. Most are command-line flags too."""

    board: PathLike
    npu: str
    memory_mode: str

    calibration: Data
    inputs: Data
    expected: Data
    labels: Data
    calls: Sequence[str] | str
    scale: float | str
    mean: float | Sequence[float] | str
    std: float | Sequence[float] | str
    preprocess: Callable[[Any], Any]
    sample_rate: int
    fit_length: bool
    columns: Sequence[str | int] | str
    label_column: str | int
    classes: Sequence[str | int] | str
    ignore_labels: bool

    audio: str | Mapping[str, Any] | Callable[..., Any]  # The last is a LogMel or an Mfcc.
    camera: str | Mapping[str, Any]
    detect: str | Mapping[str, Any]
    anchors: Data

    precision: Precision | Literal["auto"]
    module_precision: Mapping[str, Precision]
    tune: bool
    io: Io
    layout: Layout
    sigmoid: SigmoidForm
    optimize: Objective
    sram_budget: int | str
    flash_budget: int | str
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
