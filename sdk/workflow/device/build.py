"""Turns a prepared model into firmware, or into a library for the user's own CMake build."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armsdk.errors import InputError
from armsdk.generate import (
    Firmware,
    build_archive,
    build_firmware,
    write_cmsis_layer,
    write_library,
)
from armsdk.generate.kernels import MissingKernelError
from armsdk.memory import plan_memory
from armsdk.support.output_files import write_whole
from armsdk.support.sizes import format_size
from armsdk.workflow.device.profile import marks_for
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request


def build_image(request: Request, workspace: Workspace, prepared: Prepared) -> Firmware:
    check_limits(request, prepared)
    workspace.start_building(prepared.pte)
    if prepared.lowered:
        write_whole(workspace.pte, prepared.pte)
    workspace.progress("Building the firmware")
    with _locating_missing_kernels(prepared):
        firmware = build_firmware(
            prepared.program,
            request.board.for_runner(request.runner),
            workspace.folder,
            workspace.log,
            kernel_sources=request.kernels,
            marks=marks_for(request, prepared),
        )
    workspace.record(firmware.build_hash)
    return firmware


def build_product(request: Request, workspace: Workspace, prepared: Prepared) -> Path:
    """Firmware, but for a profile its library: the simulator's image is of no use on that board."""
    if not request.board.is_profile or request.runner != "sim":
        return build_image(request, workspace, prepared).elf
    check_limits(request, prepared)
    workspace.start_building(prepared.pte)
    if prepared.lowered:
        write_whole(workspace.pte, prepared.pte)
    workspace.progress("Building the library")
    folder, log = workspace.folder, workspace.log
    with _locating_missing_kernels(prepared):
        return build_archive(
            prepared.program, request.board, folder, log, kernel_sources=request.kernels
        )


def build_layer(request: Request, workspace: Workspace, prepared: Prepared) -> Path:
    check_limits(request, prepared)
    workspace.start_building(prepared.pte)
    with _locating_missing_kernels(prepared):
        return write_cmsis_layer(prepared.program, request.board, workspace.folder, request.kernels)


def generate_sources(request: Request, workspace: Workspace, prepared: Prepared, name: str) -> None:
    """Write the sources of the model alone, without start-up code, UART or main."""
    check_limits(request, prepared)
    workspace.start_building(prepared.pte)
    with _locating_missing_kernels(prepared):
        write_library(
            prepared.program, request.board, workspace.folder, name, kernel_sources=request.kernels
        )


@contextmanager
def _locating_missing_kernels(prepared: Prepared) -> Iterator[None]:
    """A .pte does not tell where in the model an operator is, but its lowering does."""
    try:
        yield
    except MissingKernelError as error:
        on_cpu = prepared.lowered.cpu_operators if prepared.lowered else ()
        places = dict.fromkeys(
            f"It is in {op.module or 'the model'} ({op.source or 'no source line'}). {op.reason}"
            for op in on_cpu
            if op.name == error.operator
        )
        error.args = ("\n  ".join([str(error), *places]),)
        raise


def check_limits(request: Request, prepared: Prepared) -> None:
    """Lowering meets these limits itself. A .pte from elsewhere can only be held to them."""
    if request.lowering.require_npu and (names := prepared.model_operators):
        raise InputError(f"--require-npu: these operators run on the CPU: {', '.join(names)}.")
    check_flash(request, prepared)
    budget = request.lowering.sram_budget
    if budget is not None:
        needed = plan_memory(prepared.program, request.board).sram_bytes
        if needed > budget:
            raise InputError(
                f"{request.model_name} needs {format_size(needed)} ({needed} bytes) of SRAM, "
                f"which is more than the --sram-budget of {format_size(budget)}."
            )


def check_flash(request: Request, prepared: Prepared) -> None:
    """Only the weights of a float model can be made coarser."""
    budget = request.lowering.flash_budget
    if budget is not None:
        needed = plan_memory(prepared.program, request.board).flash_bytes
        if needed > budget:
            raise InputError(
                f"The weights and streams cannot fit {budget:,} bytes. The least is {needed:,} "
                f"bytes ({format_size(needed)}): armsdk makes only a float model's layers "
                "coarser, and not those that come quantized, or a front end's constants."
            )
