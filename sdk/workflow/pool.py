"""Keeps targets running, so that a model is built and flashed once however often it is deployed."""

from collections.abc import Callable
from pathlib import Path

from armsdk.deploy import check_settings
from armsdk.errors import InputError
from armsdk.report.text import count_of, debugger_prompt
from armsdk.support.digest import digest, file_digest
from armsdk.workflow.build import build, open_workspace
from armsdk.workflow.device import Device
from armsdk.workflow.prepare import prepare
from armsdk.workflow.request import Request
from armsdk.workflow.running import Target
from armsdk.workflow.workspace import Workspace

_KEPT_SIMULATORS = 4


class DevicePool:
    def __init__(self) -> None:
        self._targets: dict[str, Target] = {}  # The one used longest ago comes first.

    def open(self, request: Request, on_log: Callable[[Path], None] = lambda _: None) -> Device:
        """Lower, build, start and check a model, skipping what is done already.

        `on_log` is told where the serial log is, before anything can fail on the target.
        """
        check_settings(request.runner, request.board)
        with open_workspace(request) as workspace:
            return self._open(request, workspace, on_log)

    def _open(
        self, request: Request, workspace: Workspace, on_log: Callable[[Path], None]
    ) -> Device:
        prepared = prepare(request, workspace, with_evidence=True)
        if prepared.evidence.no_reference:
            raise InputError(prepared.evidence.no_reference)
        kernels = list(map(file_digest, request.kernels))
        settings = request.board, request.runner, request.lowering, request.profile
        key = digest(prepared.pte, settings, kernels)
        target = self._targets.pop(key, None)
        if target is None or not target.is_usable:
            firmware = build(request, workspace, prepared)
            if request.runner.runner != "sim":
                self.release_hardware()  # A board holds one image at a time.
            workspace.progress(
                f"Starting {request.board.name} with the {request.runner.runner} runner"
            )
            if request.runner.debug_port:
                workspace.progress(debugger_prompt(firmware.elf, request.runner.debug_port))
            on_log(workspace.serial_log)
            target = Target(firmware, request.runner, workspace.serial_log)
        else:
            on_log(target.log)
        self._targets[key] = target
        workspace.progress(f"Running {count_of(len(prepared.evidence.inputs), 'sample')}")
        return Device(request, prepared, target)

    def release_hardware(self) -> None:
        for key, target in list(self._targets.items()):
            if target.settings.runner != "sim":
                self._targets.pop(key).close()

    def stop_oldest(self) -> None:
        """Bound the number of simulators. Call it only when no device is in use."""
        for key in list(self._targets)[:-_KEPT_SIMULATORS]:
            self._targets.pop(key).close()

    def close(self) -> None:
        while self._targets:
            self._targets.popitem()[1].close()
