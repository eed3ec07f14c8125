"""The functions of the Python API."""

import logging
from pathlib import Path
from typing import Unpack

from armsdk.report.model import Analysis, Report
from armsdk.workflow import steps
from armsdk.workflow.device.device import Device
from armsdk.workflow.device.pool import DevicePool
from armsdk.workflow.options import Options
from armsdk.workflow.request import ModelSource, make_request
from armsdk.workflow.sources.opened import TosaProfile


def lower_model(model: ModelSource, **options: Unpack[Options]) -> bytes:
    """Quantize and compile a model, and give the bytes of its .pte if the checks hold."""
    return steps.lower(make_request(model, options), _log_warnings)


def pack_model(model: ModelSource, **options: Unpack[Options]) -> bytes:
    """The same, but give a packed model, which firmware can load without being linked again."""
    return steps.pack(make_request(model, options), _log_warnings)


def lower_to_tosa(  # type: ignore[misc]  # Its `profile` is TOSA's, and hides the option.
    model: ModelSource, profile: TosaProfile, **options: Unpack[Options]
) -> bytes:
    """Give a model as one TOSA graph, quantized ("int") or in float ("fp")."""
    return steps.as_tosa(make_request(model, options), profile)


def analyze_model(model: ModelSource, **options: Unpack[Options]) -> Analysis:
    """Measure each layer's error and cost on the first few `inputs`. No firmware is built."""
    return steps.analyze(make_request(model, options))


def build_model(model: ModelSource, **options: Unpack[Options]) -> Path:
    """Generate and build the firmware, and give the path of its ELF file.

    For a vendor's board, it is the path of the model's static library.
    """
    return steps.build(make_request(model, options), _log_warnings)


def open_device(model: ModelSource, **options: Unpack[Options]) -> Device:
    """Deploy a model and leave it running. Close the device, or use it in a `with` block."""
    pool = DevicePool()
    try:
        return steps.deploy(make_request(model, options), pool)
    except BaseException:
        pool.close()
        raise


def deploy_model(model: ModelSource, **options: Unpack[Options]) -> Report:
    """Lower, build, run and compare. Wrong outputs give a failing report; errors are raised."""
    with open_device(model, **options) as device:
        return device.report


def _log_warnings(summary: Report) -> None:
    """For callers that get no report."""
    for warning in summary.warnings if summary.verdict != "fail" else ():
        logging.getLogger("armsdk").warning("%s: %s", summary.model, warning)
