"""Starts firmware on a simulator, an FVP or a board, and runs inferences over its UART."""

from armsdk.deploy.connection import Connection, Inference
from armsdk.deploy.doctor import survey
from armsdk.deploy.errors import RefusedDataError, UnavailableError
from armsdk.deploy.runners import RUNNER_OPTIONS, runner_settings
from armsdk.deploy.runners.sim import SimSettings
from armsdk.deploy.settings import RunnerSettings
from armsdk.deploy.startup import connect

__all__ = [
    "RUNNER_OPTIONS",
    "Connection",
    "Inference",
    "RefusedDataError",
    "RunnerSettings",
    "SimSettings",
    "UnavailableError",
    "connect",
    "runner_settings",
    "survey",
]
