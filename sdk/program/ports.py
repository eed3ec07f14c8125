"""What the constant methods of a .pte say about its inputs and outputs."""

import math
from typing import Literal

import numpy as np

from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.plan import FORWARD, Port, Quantization, Tensor
from armsdk.program.pte import MethodField, PteFile, StoredValue, ValueTable


def read_constant(file: PteFile, owner: str, name: str) -> StoredValue:
    """`owner` is the method that it describes."""
    method = file.methods.get(f"{owner}_{name}")
    if not method and (owner == FORWARD or FORWARD not in file.methods):
        method = file.methods.get(name)
    outputs = method.numbers(MethodField.OUTPUTS, "i") if method else ()
    return ValueTable(file, method)[outputs[0]] if method and outputs else None


def read_port(
    file: PteFile, owner: str, side: Literal["input", "output"], index: int, tensor: Tensor
) -> Port:
    def setting(key: str) -> StoredValue:
        return read_constant(file, owner, f"{side}{index}_{key}")

    quantization = None
    match [setting(key) for key in ("scale", "zp", "quant_min", "quant_max")]:
        case [None, None, None, None]:
            pass
        case [float(scale), int(zero_point), int(minimum), int(maximum)] if (
            0 < scale < math.inf and _holds(tensor, minimum, zero_point, maximum)
        ):
            quantization = Quantization(scale, zero_point, minimum, maximum)
        case _:
            raise DamagedFileError(f"the quantization of {side} {index} does not suit its tensor")

    layout = setting("layout")
    if layout in (None, "nchw"):
        return Port(tensor, quantization, in_codes=setting("in_codes") is True)
    if layout == "nhwc" and len(tensor.shape) == 4:
        return Port(tensor, quantization, "nhwc")
    raise DamagedFileError(f"the layout of {side} {index} does not suit its tensor")


def _holds(tensor: Tensor, minimum: int, zero_point: int, maximum: int) -> bool:
    if tensor.dtype.kind not in "iu":
        return False
    limits = np.iinfo(tensor.dtype)
    return limits.min <= minimum <= maximum <= limits.max and limits.min <= zero_point <= limits.max
