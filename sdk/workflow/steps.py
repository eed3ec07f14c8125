"""Each thing that armsdk does with a model, as its steps in their order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from msgspec import structs

from armsdk.errors import InputError
from armsdk.generate import pack_program
from armsdk.program.stock_runner import stock_warnings
from armsdk.reference.compare import output_scales
from armsdk.report.model import Analysis, Report
from armsdk.workflow.device.build import (
    build_layer,
    build_product,
    check_flash,
    check_limits,
    generate_sources,
)
from armsdk.workflow.device.device import Device
from armsdk.workflow.device.pool import DevicePool
from armsdk.workflow.device.running import run_and_judge
from armsdk.workflow.folder.workspace import Workspace, open_workspace
from armsdk.workflow.judge.methods import judge_for
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.shipping import require_sound
from armsdk.workflow.judge.trials import make_trials
from armsdk.workflow.reporting import make_report, make_summary
from armsdk.workflow.request import Request
from armsdk.workflow.sources import COMPILED, accept, open_model
from armsdk.workflow.sources.opened import TosaProfile

Show: TypeAlias = Callable[[Report], None]  # Is given the summary, also of a model that fails.

_WITHOUT_STAGES = (
    "A .pte holds the model alone, from tensor to tensor. To have its front end or its boxes, "
    "give --audio, --camera or --detect again when you build it."
)
_WITHOUT_TRIALS = (
    "The file holds no results to compare with, so `armsdk deploy` needs --inputs and --expected."
)


def deploy(
    request: Request, pool: DevicePool, on_log: Callable[[Path], None] = lambda _: None
) -> Device:
    """`on_log` is told where the serial log is, before anything can fail on the target."""
    found, settings = accept(request), request.runner_settings()
    with open_workspace(request) as workspace:
        with open_model(found, request, workspace) as model:
            lowered = model.lower()
            checked = model.check(lowered).for_firmware()
        target = pool.build_and_start(request, settings, workspace, checked, on_log)
        judge = judge_for(request, checked)
        outputs, judgement = run_and_judge(target, judge, checked.evidence, workspace.progress)
        report = make_report(request, checked, target, outputs, judgement)
    return Device(checked, target, judge, report)


def lower(request: Request, show: Show) -> bytes:
    found = accept(request, to_lower=True)
    with open_workspace(request) as workspace, open_model(found, request, workspace) as model:
        checked = model.check_to_ship(model.lower())
    check_flash(request, checked)
    warnings = stock_warnings(checked.program)
    warnings += (_WITHOUT_STAGES,) * bool(checked.evidence.stages)
    return _sound(request, checked.for_firmware().noting(warnings=warnings), show).pte


def pack(request: Request, show: Show) -> bytes:
    found = accept(request)
    if found not in COMPILED:
        request = structs.replace(request, board=request.board.with_weights_in_place())
    with open_workspace(request) as workspace, open_model(found, request, workspace) as model:
        checked = model.check_to_ship(model.lower())
        if checked.program.packed:
            raise InputError(f"{request.model_name} is packed already.")
        if checked.program.methods:
            raise InputError("A packed model has one method. Build several into the firmware.")
        program, reference, inputs = checked.program, checked.reference, checked.evidence.inputs
        trials = make_trials(program, reference, inputs[0]) if reference and inputs else []
    check_limits(request, checked)
    file = pack_program(program, request.board, trials, output_scales(program))
    _sound(request, checked if trials else checked.noting(_WITHOUT_TRIALS), show)
    return file


def build(request: Request, show: Show, *, as_cmsis_layer: bool = False) -> Path:
    with _building(request, "model", show) as (workspace, sound):
        return (build_layer if as_cmsis_layer else build_product)(request, workspace, sound)


def generate(request: Request, name: str, show: Show) -> Prepared:
    """Write the sources of the model alone, for the user's own CMake build."""
    with _building(request, name, show) as (workspace, sound):
        generate_sources(request, workspace, sound, name)
    return sound


def analyze(request: Request) -> Analysis:
    found = accept(request, to_lower=True)
    with open_workspace(request) as workspace, open_model(found, request, workspace) as model:
        return model.analyze(model.lower())


def as_tosa(request: Request, profile: TosaProfile) -> bytes:
    found = accept(request, to_lower=True)
    with open_workspace(request) as workspace, open_model(found, request, workspace) as model:
        return model.as_tosa(profile)


def summarize(request: Request, checked: Prepared) -> Report:
    """The integer reference stands in for the device."""
    judgement = judge_for(request, checked).judge_lowering(checked.evidence)
    return make_summary(request, checked, judgement)


@contextmanager
def _building(request: Request, name: str, show: Show) -> Iterator[tuple[Workspace, Prepared]]:
    found = accept(request)
    with open_workspace(request, name, to_keep=True) as workspace:
        with open_model(found, request, workspace) as model:
            checked = model.check_to_ship(model.lower()).for_firmware()
        yield workspace, _sound(request, checked, show)


def _sound(request: Request, checked: Prepared, show: Show) -> Prepared:
    summary = summarize(request, checked)
    show(summary)
    require_sound(request, checked, summary)
    return checked
