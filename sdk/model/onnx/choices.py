"""Inputs that only choose between branches, such as a sample rate. Firmware holds one branch."""

from collections.abc import Mapping

import numpy as np

from armsdk.data.example import possible_examples
from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.data.tensors import as_array
from armsdk.errors import InputError
from armsdk.model.onnx.file import OnnxFile, walk
from armsdk.program.plan import Array

OF_SHAPES = ("Shape", "Size")


def choosing_inputs(file: OnnxFile) -> list[int]:
    """The places of the single integers or truth values on which alone an If depends."""
    sources = {port.name: {place} for place, port in enumerate(file.inputs)}
    single = {
        place
        for place, port in enumerate(file.inputs)
        if port.dtype.kind in "biu" and set(port.shape) <= {1}
    }
    found: set[int] = set()
    for node in walk(file.model.graph):
        read = set().union(*(sources.get(name, ()) for name in node.input))
        if node.op_type == "If":
            found |= read if read <= single else set()
            read = set(range(len(file.inputs)))
        sources |= dict.fromkeys(node.output, set() if node.op_type in OF_SHAPES else read)
    return sorted(found)


def values_in_data(
    file: OnnxFile, places: list[int], data: Data, preparation: Preparation
) -> Mapping[int, Array]:
    """Those of the first sample. None if the data leaves these inputs out."""
    example = next(possible_examples(data, preparation), ()) if places and data is not None else ()
    if len(example) != len(file.inputs):
        return {}
    return {place: _as_input(file, place, as_array(example[place]).flat[0]) for place in places}


def values_in_options(file: OnnxFile, places: list[int], rate: int | None) -> Mapping[int, Array]:
    if places and (rate is None or len(places) > 1):
        raise InputError(
            f"The model branches on its input {file.inputs[places[0]].name!r}, and firmware holds "
            "one branch. Give --calibration or --inputs with a value for that input, or "
            "--sample-rate if that is what it is."
        )
    return {place: _as_input(file, place, rate) for place in places}


def _as_input(file: OnnxFile, place: int, value: object) -> Array:
    port = file.inputs[place]
    return np.full([1] * len(port.shape), value).astype(port.dtype)
