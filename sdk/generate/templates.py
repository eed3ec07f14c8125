"""Renders the templates of firmware/templates, and quotes users' text for them."""

import re
from functools import cache

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from armsdk.support.resources import FIRMWARE_DIR

Files = dict[str, bytes]  # Contents by path, relative to the folder that is generated.


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(f"{template}.jinja").render(values).encode()


def comment_text(text: object) -> str:
    """Text that cannot end a comment or a line in C, CMake or a linker script."""
    return re.sub(r"[^\w .,:()+-]", "_", str(text))


def cmake_string(text: object) -> str:
    return '"' + re.sub(r'([\\"$;])', r"\\\1", str(text)) + '"'


def c_float(value: float) -> str:
    """The shortest literal that gives the same float32."""
    return f"{np.format_float_scientific(np.float32(value), trim='0')}f"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FIRMWARE_DIR / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=comment_text, cmake=cmake_string, c_float=c_float, hex="0x{:08X}".format
    )
    return environment
