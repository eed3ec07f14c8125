"""PyTorch to Arm Ethos-U firmware, with proof that the device computes the right tensors.

The names in `__all__` are the public Python API. Submodules are not part of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armsdk.errors import (
    AccuracyError,
    ArmsdkError,
    DeviceError,
    InputError,
    MiscompileError,
    MissingToolError,
    ToolError,
)

if TYPE_CHECKING:
    from armsdk.model.features import LogMel, Mfcc
    from armsdk.report.model import Analysis, Report
    from armsdk.report.terminal import print_report
    from armsdk.workflow.api import (
        analyze_model,
        build_model,
        deploy_model,
        lower_model,
        lower_to_tosa,
        open_device,
        pack_model,
    )
    from armsdk.workflow.device.device import Device
    from armsdk.workflow.options import Options

__all__ = [
    "AccuracyError",
    "Analysis",
    "ArmsdkError",
    "Device",
    "DeviceError",
    "InputError",
    "LogMel",
    "Mfcc",
    "MiscompileError",
    "MissingToolError",
    "Options",
    "Report",
    "ToolError",
    "analyze_model",
    "build_model",
    "deploy_model",
    "lower_model",
    "lower_to_tosa",
    "open_device",
    "pack_model",
    "print_report",
]

_HOMES = {"print_report": "report.terminal", "LogMel": "model.features", "Mfcc": "model.features"}


def __getattr__(name: str) -> Any:
    # Imported on first use, since the pytest plugin loads this package in every pytest run.
    if name in __all__:
        home = _HOMES.get(name, "workflow.api")
        return getattr(import_module(f"armsdk.{home}"), name)
    raise AttributeError(f"module 'armsdk' has no attribute {name!r}")
