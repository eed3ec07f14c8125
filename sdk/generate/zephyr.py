"""Renders the test runner as a Zephyr application, with its own copy of armsdk's module."""

from pathlib import Path

from armsdk.boards import ZephyrBoard
from armsdk.errors import InputError
from armsdk.generate.templates import Files, render
from armsdk.memory.plan import STACK_BYTES
from armsdk.support.resources import FIRMWARE_DIR

_MODULE_DIR = FIRMWARE_DIR.parent
_MODULE_FILES = (
    "cmake/armsdk-config.cmake",
    "cmake/modules/*",
    "firmware/include/armsdk/*",
    "firmware/drivers/*",
    "firmware/kernels/*",
    "firmware/loader/*",
    "firmware/runtime/*",
    "firmware/runner/**/*",
    "zephyr/*",
    "zephyr/linker/*",
    "zephyr/snippets/**/*",
)


def render_application(
    board: ZephyrBoard, name: str, user_kernel_sources: list[str], *, profiled: bool
) -> Files:
    """All but the model's own sources, the marked streams and image.c."""
    paths = (path for pattern in _MODULE_FILES for path in _MODULE_DIR.glob(pattern))
    files = {
        f"armsdk/{path.relative_to(_MODULE_DIR).as_posix()}": path.read_bytes()
        for path in paths
        if path.is_file()
    }
    overlays = _numbered(board.zephyr_settings.overlays, ".overlay")
    configs = _numbered(board.zephyr_settings.configs, ".conf")
    parts = ["runner", "frame", "zephyr/platform", *["profile"] * profiled]
    sources = [f"armsdk/firmware/runner/{part}.c" for part in parts] + ["marked.c"] * profiled
    files["prj.conf"] = render("zephyr/prj.conf", board=board, stack_bytes=STACK_BYTES)
    files["CMakeLists.txt"] = render(
        "zephyr/CMakeLists.txt",
        name=name,
        board=board,
        overlays=list(overlays),
        configs=list(configs),
        runner_sources=sources,
        user_kernel_sources=user_kernel_sources,
        profiled=profiled,
    )
    return files | overlays | configs


def _numbered(paths: tuple[str, ...], suffix: str) -> Files:
    """Copies under plain names, because Zephyr splits its lists of files at spaces."""
    try:
        return {f"board/user{n}{suffix}": Path(path).read_bytes() for n, path in enumerate(paths)}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
