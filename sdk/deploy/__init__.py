"""Starts firmware on a simulator, an FVP or a board, and runs inferences over its UART."""

from armsdk.deploy.connection import Connection, Inference
from armsdk.deploy.doctor import survey
from armsdk.deploy.errors import RefusedDataError, UnavailableError
from armsdk.deploy.runners import check_settings
from armsdk.deploy.settings import RunnerSettings
from armsdk.deploy.startup import connect

__all__ = [
    "Connection",
    "Inference",
    "RefusedDataError",
    "RunnerSettings",
    "UnavailableError",
    "check_settings",
    "connect",
    "survey",
]
