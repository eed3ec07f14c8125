"""The steps of the Python API, which the command line and the pytest plugin use too."""

import logging
from pathlib import Path
from typing import Literal, Unpack, cast

from armsdk.errors import InputError
from armsdk.report.model import Analysis, Report
from armsdk.workflow.build import build_product, open_workspace
from armsdk.workflow.device import Device
from armsdk.workflow.model_files import is_tflite
from armsdk.workflow.pool import DevicePool
from armsdk.workflow.prepare import Prepared, prepare
from armsdk.workflow.request import ModelSource, Options, Request, make_request
from armsdk.workflow.shipping import log_lost_signal, prepare_to_ship, require_sound
from armsdk.workflow.stock_runner import program_warning
from armsdk.workflow.workspace import Workspace


def lower_model(model: ModelSource, **options: Unpack[Options]) -> bytes:
    """Quantize and compile a model, and give the bytes of its .pte if the checks hold."""
    request = unlowered_request(model, options)
    with open_workspace(request) as workspace:
        prepared = _sound(request, workspace)
    if warning := program_warning(prepared.program):
        logging.getLogger("armsdk").warning("%s: %s", request.model_name, warning)
    return prepared.pte


def lower_to_tosa(  # type: ignore[misc]  # Its `profile` is TOSA's, and hides the option.
    model: ModelSource, profile: Literal["int", "fp"], **options: Unpack[Options]
) -> bytes:
    """Give a model as one TOSA graph, quantized ("int") or in float ("fp")."""
    return tosa_of(model, profile, cast(Options, options))


def tosa_of(model: ModelSource, profile: Literal["int", "fp"], options: Options) -> bytes:
    request = unlowered_request(model, options)
    if is_tflite(request.model):
        raise InputError("A .tflite is compiled without TOSA. Leave out --tosa to get a .pte.")
    with open_workspace(request) as workspace, workspace.quiet():
        workspace.progress("Lowering to TOSA")
        from armsdk.workflow.tosa_file import checked_tosa

        return checked_tosa(request, workspace, profile)


def analyze_model(model: ModelSource, **options: Unpack[Options]) -> Analysis:
    """Measure each layer's error and cost on the first few `inputs`. No firmware is built."""
    request = unlowered_request(model, {**options, "analyze": True})
    with open_workspace(request) as workspace:
        return cast(Analysis, prepare(request, workspace, with_evidence=False).analysis)


def build_model(model: ModelSource, **options: Unpack[Options]) -> Path:
    """Generate and build the firmware, and give the path of its ELF file.

    For a vendor's board, it is the path of the model's static library.
    """
    request = make_request(model, options)
    with open_workspace(request, to_keep=True) as workspace:
        return build_product(request, workspace, _sound(request, workspace))


def open_device(model: ModelSource, **options: Unpack[Options]) -> Device:
    """Deploy a model and leave it running. Close the device, or use it in a `with` block."""
    pool = DevicePool()
    try:
        return pool.open(make_request(model, options))
    except BaseException:
        pool.close()
        raise


def deploy_model(model: ModelSource, **options: Unpack[Options]) -> Report:
    """Lower, build, run and compare. Wrong outputs give a failing report; errors are raised."""
    with open_device(model, **options) as device:
        return device.report


def _sound(request: Request, workspace: Workspace) -> Prepared:
    prepared, report = prepare_to_ship(request, workspace)
    require_sound(request, prepared, report)
    log_lost_signal(report)
    return prepared


def unlowered_request(model: ModelSource, options: Options) -> Request:
    request = make_request(model, options)
    # A .tflite that Vela has compiled can still be repacked as a .pte.
    if request.is_lowered and (request.analyze or not is_tflite(request.model)):
        raise InputError(
            f"{request.model_name} is lowered already. Give the model that it came from."
        )
    return request
