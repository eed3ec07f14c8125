"""From a .onnx file to an exported program, which lowering takes like any other."""

from pathlib import Path

import numpy as np
import torch

from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.model.export import users_code
from armsdk.model.exported import Model
from armsdk.model.onnx.file import read_onnx
from armsdk.model.onnx.module import OnnxModule
from armsdk.model.onnx.nodes import read_nodes, refuse_unknown_operators
from armsdk.model.onnx.patterns import with_layers_restored
from armsdk.model.onnx.runtime import OnnxRuntime
from armsdk.model.onnx.shapes import input_specs, open_sizes
from armsdk.program.interface import random_tensor


def load_onnx(path: Path, inputs: Data, calibration: Data, preparation: Preparation) -> Model:
    """The data is only looked at, for the sizes that the model leaves open."""
    file = read_onnx(path)
    refuse_unknown_operators(file)
    sizes = open_sizes(file.inputs, inputs, calibration, preparation)
    specs = input_specs(file.inputs, sizes)
    original = OnnxRuntime(file)
    module = OnnxModule(with_layers_restored(read_nodes(file, specs))).eval()
    random = np.random.default_rng(0)
    example = tuple(random_tensor(spec, random) for spec in specs)
    with users_code(f"{path} cannot be converted"):
        program = torch.export.export(module, tuple(map(torch.tensor, example)))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # These are lines of armsdk, not of the user's model.

    has_data = inputs is not None or calibration is not None
    fixed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    return Model(
        program,
        example=None if has_data else example,
        notes=(f"The model's open sizes were fixed: {fixed}.",) if sizes else (),
        is_example_seeded=not has_data,
        original=original,
        dependencies=file.dependencies,
    )
