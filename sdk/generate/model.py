"""Renders a program as C: a header, straight-line code and its weights."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.generate.blocks import ConstantArray
from armsdk.generate.guards import bind_guard
from armsdk.generate.jobs import Job, describe_job
from armsdk.generate.kernels import KernelBinding, bind_kernel, supplied_kernels
from armsdk.generate.kernels.c_text import string
from armsdk.generate.kernels.function import with_includes
from armsdk.generate.loader import KERNEL_FILES, Needs, render_loader
from armsdk.generate.npu_site import site_of
from armsdk.generate.started import PolledSteps
from armsdk.generate.templates import Files, render
from armsdk.memory.plan import Area, Location, MemoryPlan, plan_memory
from armsdk.program.plan import FORWARD, DelegateCall, KernelCall, Port, Program, Storage, Tensor
from armsdk.support.resources import FIRMWARE_DIR

# Their headers would hide the C library's, or their symbols meet armsdk's.
_RESERVED_NAMES = re.compile(
    r"armsdk.*|board_config|arm_mve|assert|ctype|errno|fenv|float|inttypes|limits|math|newlib"
    r"|signal|std(arg|bool|def|int|io|lib)|strings?|time",
    re.IGNORECASE,
)

_C_TYPES = {
    "bool": "bool",
    "float16": "uint16_t",  # C99 has no such type, so these are the raw bits.
    "float32": "float",
    "float64": "double",
}


@dataclass(frozen=True)
class ModelSources:
    files: Files
    kernel_files: tuple[str, ...]  # Those of firmware/kernels that it needs.
    memory: MemoryPlan


@dataclass(frozen=True)
class _Kernel:
    operator: str
    binding: KernelBinding
    statement: str


@dataclass(frozen=True)
class _EntryPoint:
    name: str  # With which its public names start.
    own: str  # And its static ones.
    program: Program
    steps: list[Job | _Kernel]
    started: PolledSteps

    @property
    def ports(self) -> dict[str, tuple[Port, ...]]:
        return {"input": self.program.inputs, "output": self.program.outputs}

    @property
    def has_jobs(self) -> bool:
        return any(isinstance(step, Job) for step in self.steps)


def entry_name(model: str, method: str) -> str:
    return model if method == FORWARD else f"{model}_{method}"


def render_model(
    program: Program, board: Board, name: str, kernel_sources: Sequence[Path]
) -> ModelSources:
    """Refuses a program that is for another target, or that does not fit."""
    check_name(name)
    check_target(program, board)
    plan = plan_memory(program, board)
    plan.check_fit()
    if program.packed:
        files = render_loader(board, name, Needs.of(program.packed), program.packed)
        needed = {file for source in KERNEL_FILES for file in with_includes(source)}
        return ModelSources(files, tuple(sorted(needed)), plan)
    supplied = supplied_kernels(kernel_sources)

    def address(location: Location) -> str:
        cast = "(const uint8_t *)" * (location.area.kind == "weights")
        return f"({cast}{name}_{location.area} + {location.offset})"

    methods = [
        _method(replace(plan, program=part), name, method, address, supplied)
        for method, part in plan.program.each_method.items()
    ]
    steps = [step for method in methods for step in method.steps]
    bindings = [step.binding for step in steps if isinstance(step, _Kernel)]
    jobs = [step for step in steps if isinstance(step, Job)]

    weights = {area: plan.image(area) for area in Area if area.kind == "weights"}
    blocks = [
        ConstantArray(f"{name}_{area}", area.role, data) for area, data in weights.items() if data
    ]
    values = {
        "name": name,
        "NAME": name.upper(),
        "board": board,
        "program": program,
        "plan": plan,
        "Area": Area,
        "address": address,
        "c_string": string,
        "c_type": lambda dtype: _C_TYPES.get(dtype.name, f"{dtype.name}_t"),
        "site": site_of(board),
        "blocks": blocks + [block for method in methods for block in method.started.blocks],
        "methods": methods,
        "steps": steps,
        "jobs": jobs,
        "npu_weights": sorted(
            {at.area for job in plan.jobs.values() for at in job.regions.values()} & weights.keys()
        ),
        "npu_state": sorted(
            {at.area for job in plan.jobs.values() for at in job.regions.values()}
            & {Area.SRAM_STATE, Area.EXTERNAL_STATE}
        ),
        "selectors": {macro: value for job in jobs for macro, value in job.selectors.items()},
        "headers": sorted({header for binding in bindings for header in binding.headers}),
        "state": [buffer for buffer in plan.buffers if buffer.storage is Storage.STATE],
    }
    files = {
        f"{name}.h": render("model.h", **values),
        f"{name}.c": render("model.c", **values),
        f"{name}_weights.c": render("weights.c", **values),
    }
    kernel_files = sorted({file for binding in bindings for file in binding.files})
    return ModelSources(files, tuple(kernel_files), plan)


def _method(
    plan: MemoryPlan, model: str, method: str, address: Callable[[Location], str], supplied: Any
) -> _EntryPoint:
    def place(tensor: Tensor) -> str:
        return address(plan.buffers[tensor.buffer])

    program, name = plan.program, entry_name(model, method)
    own = "" if method == FORWARD else f"in_{method}_"
    started = PolledSteps(plan, name, address, own)
    steps: list[Job | _Kernel] = []
    for number, step in enumerate(program.steps):
        if step.guard and step.guard.limits:
            check = bind_guard(step.guard, list(map(place, step.inputs)), f"{name}_guard{number}")
            steps.append(_Kernel("The indices of the next step", check, check.called_on(place)))
            started.add_guard(number, check)
        if isinstance(step, KernelCall):
            bound = bind_kernel(step, f"{name}_step{number}", supplied)
            steps.append(_Kernel(f"{step.operator}.{step.overload}", bound, bound.called_on(place)))
            started.add_kernel(bound)
        elif isinstance(step, DelegateCall) and program.memory_mode:
            steps.append(describe_job(step, program.memory_mode, plan))
            started.add_job(step)
    return _EntryPoint(name, own, program, steps, started)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"{name!r} cannot name a model in C. Use a letter, then up to 63 letters, digits "
            "and underscores."
        )
    if _RESERVED_NAMES.fullmatch(name) or (FIRMWARE_DIR / "kernels" / f"{name}.h").exists():
        raise InputError(f"The name {name!r} is taken by armsdk or the C library. Choose another.")


def check_target(program: Program, board: Board) -> None:
    if program.npu not in (None, board.npu.name):
        advice = "Lower it again for this board"
        if program.npu in board.npu.alternatives:
            advice = f"Pass --npu {program.npu}, or lower it again"
        raise InputError(
            f"The model was compiled for {program.npu}, and {board.name} has {board.npu.name}. "
            f"{advice}."
        )
    if program.memory_mode not in (None, *board.memory_modes):
        raise InputError(
            f"The model was compiled for {program.memory_mode}, and {board.name} with "
            f"{board.npu.name} is set up for {', '.join(board.memory_modes)}. "
            "Lower it again for this board."
        )
