"""Fixes the sizes that a model leaves open, from the samples that it is given."""

from collections.abc import Sequence

import numpy as np

from armsdk.data.example import possible_examples
from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.model.onnx.file import OnnxPort
from armsdk.program.interface import TensorSpec


def open_sizes(
    ports: Sequence[OnnxPort], inputs: Data, calibration: Data, preparation: Preparation
) -> dict[str, int]:
    """An array's rows are samples with a batch of 1, but a tuple in `inputs` is one sample."""
    names = [size for port in ports for size in port.shape if isinstance(size, str)]
    data = calibration if inputs is None else inputs
    sizes = {port.shape[0]: 1 for port in ports if port.shape and isinstance(port.shape[0], str)}
    if names and data is not None and not (preparation.audio or preparation.camera):
        shapes = ([tuple(t.shape) for t in x] for x in possible_examples(data, preparation))
        found = (_sizes_of(ports, example, isinstance(inputs, tuple | list)) for example in shapes)
        sizes |= next(filter(None, found), {})
    if missing := [name for name in names if name not in sizes]:
        raise InputError(
            f"The model leaves the size {missing[0]!r} open, and firmware needs fixed ones. Give "
            "--calibration or --inputs as tensors of the shape to deploy, or export it with that."
        )
    return sizes


def input_specs(ports: Sequence[OnnxPort], sizes: dict[str, int]) -> list[TensorSpec]:
    for port in ports:
        if port.dtype.kind not in "biu" and port.dtype != np.float32:
            raise InputError(f"Input {port.name!r} is {port.dtype}. Export the model in float32.")
    return [
        TensorSpec(tuple(sizes[n] if isinstance(n, str) else n for n in port.shape), port.dtype)
        for port in ports
    ]


def _sizes_of(
    ports: Sequence[OnnxPort], shapes: Sequence[tuple[int, ...]], is_one_sample: bool
) -> dict[str, int]:
    """Nothing if the shapes cannot be those of these inputs."""
    if len(shapes) != len(ports):
        return {}
    sizes: dict[str, int] = {}
    for port, shape in zip(ports, shapes, strict=True):
        extra = len(shape) - len(port.shape)
        if extra == 0 and shape and not is_one_sample and _is_batch(port):
            shape = (1, *shape[1:])
        elif extra in (-1, 1):
            shape = shape[1:] if extra == 1 else (1, *shape)
        elif extra:
            return {}
        pairs = zip(port.shape, shape, strict=True)
        sizes |= {name: size for name, size in pairs if isinstance(name, str) and size}
    return sizes


def _is_batch(port: OnnxPort) -> bool:
    """An open first size is, unless it is the length of a signal that has no other."""
    return len(port.shape) > 1
