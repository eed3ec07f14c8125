"""Checks the tools, versions and ports that armsdk works with."""

import subprocess
from collections.abc import Iterator
from importlib import metadata

from msgspec import Struct
from packaging.requirements import Requirement

from armsdk.deploy import survey
from armsdk.errors import MissingToolError
from armsdk.support.tools import ADVICE, find_tool
from armsdk.workflow.folder.cache import TOOL_PACKAGES

_PROGRAMS = ("arm-none-eabi-gcc", "qemu-system-arm", "cmake", "ninja")
_VERSION_SECONDS = 30


class ToolStatus(Struct, frozen=True, kw_only=True):
    name: str
    ok: bool
    required: bool  # Whether a deployment on the simulator needs it.
    detail: str


def run_checks() -> list[ToolStatus]:
    found = survey()
    runners = [
        ToolStatus(name=f"{s.runner} runner", ok=s.ready, required=False, detail=s.detail)
        for s in found.runners
    ]
    listed = ", ".join(f"{port.device} ({port.description})" for port in found.ports)
    ports = ToolStatus(
        name="serial ports", ok=bool(listed), required=False, detail=listed or "None found."
    )
    return [*_packages(), *map(_program, _PROGRAMS), *_c_library(), *runners, ports]


def _packages() -> Iterator[ToolStatus]:
    for requirement in map(Requirement, metadata.requires("armsdk") or ()):
        if requirement.name not in TOOL_PACKAGES:
            continue
        try:
            installed = metadata.version(requirement.name)
            ok = requirement.specifier.contains(installed, prereleases=True)
        except metadata.PackageNotFoundError:
            installed, ok = "Not installed", False
        detail = installed if ok else f"{installed}. Run `pip install '{requirement}'`."
        yield ToolStatus(name=requirement.name, ok=ok, required=True, detail=detail)


def _program(name: str) -> ToolStatus:
    try:
        detail, ok = _ask(name, "--version").partition("\n")[0], True
    except MissingToolError as error:
        detail, ok = str(error), False
    except (OSError, subprocess.SubprocessError) as error:
        detail, ok = f"It does not run: {error} {ADVICE[name]}", False
    return ToolStatus(name=name, ok=ok, required=True, detail=detail)


def _c_library() -> Iterator[ToolStatus]:
    compiler = "arm-none-eabi-gcc"
    if _program(compiler).ok:
        # GCC gives the name back unchanged when it has no such file.
        ok = _ask(compiler, "-print-file-name=libc.a").strip() != "libc.a"
        detail = "Found." if ok else f"The Arm compiler has no C library. {ADVICE[compiler]}"
        yield ToolStatus(name="newlib", ok=ok, required=True, detail=detail)


def _ask(program: str, argument: str) -> str:
    return subprocess.check_output(
        [find_tool(program), argument], text=True, errors="replace", timeout=_VERSION_SECONDS
    )
