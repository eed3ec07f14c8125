"""Keeps targets running, so that a model is built and flashed once however often it is deployed."""

from collections.abc import Callable
from pathlib import Path

from armsdk.deploy import RunnerSettings, SimSettings
from armsdk.report.text import debugger_prompt
from armsdk.support.digest import digest, file_digest
from armsdk.workflow.device.build import build_image
from armsdk.workflow.device.target import Target
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request

_KEPT_SIMULATORS = 4


class DevicePool:
    def __init__(self) -> None:
        self._targets: dict[str, Target] = {}  # The one used longest ago comes first.

    def build_and_start(
        self,
        request: Request,
        settings: RunnerSettings,
        workspace: Workspace,
        prepared: Prepared,
        on_log: Callable[[Path], None],
    ) -> Target:
        """Or give the target that runs this very firmware already."""
        kernels = list(map(file_digest, request.kernels))
        stages = (
            repr((prepared.program.inputs, prepared.program.kernels))
            if prepared.evidence.stages
            else ""
        )
        key = digest(
            prepared.pte,
            stages,
            request.board,
            settings,
            request.lowering,
            request.profile,
            kernels,
        )
        target = self._targets.pop(key, None)
        if target is None or not target.is_usable:
            firmware = build_image(request, workspace, prepared)
            if request.runner != "sim":
                self.release_hardware()  # A board holds one image at a time.
            workspace.progress(f"Starting {request.board.name} with the {request.runner} runner")
            if isinstance(settings, SimSettings) and settings.debug_port:
                workspace.progress(debugger_prompt(firmware.elf, settings.debug_port))
            on_log(workspace.serial_log)
            target = Target(firmware, settings, workspace.serial_log)
        else:
            on_log(target.log)
        self._targets[key] = target
        return target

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
