"""From a .onnx file to an exported program, which lowering takes like any other."""

from pathlib import Path

import numpy as np

from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.model.exported import Model
from armsdk.model.onnx.choices import choosing_inputs, values_in_data, values_in_options
from armsdk.model.onnx.file import read_onnx
from armsdk.model.onnx.module import OnnxModule
from armsdk.model.onnx.nodes import read_nodes, refuse_unknown_operators
from armsdk.model.onnx.patterns import with_layers_restored
from armsdk.model.onnx.quantized import with_coded_constants
from armsdk.model.onnx.runtime import OnnxRuntime
from armsdk.model.onnx.shapes import input_specs, open_sizes
from armsdk.model.rebuilt import export_rebuilt
from armsdk.program.interface import random_tensor


def load_onnx(path: Path, inputs: Data, calibration: Data, preparation: Preparation) -> Model:
    """The data is only looked at, for the sizes and the branches that the model leaves open."""
    file = read_onnx(path)
    refuse_unknown_operators(file)
    places, data = choosing_inputs(file), calibration if inputs is None else inputs
    given = values_in_data(file, places, data, preparation)
    chosen = given or values_in_options(file, places, preparation.sample_rate)
    ports = [port for place, port in enumerate(file.inputs) if place not in chosen]
    sizes = open_sizes(file.inputs if given else ports, inputs, calibration, preparation)
    specs = input_specs(ports, sizes)
    settings = {file.inputs[place].name: value for place, value in chosen.items()}
    nodes = read_nodes(file, specs, settings)
    original = OnnxRuntime(file, settings, nodes.flat)
    module = OnnxModule(with_coded_constants(with_layers_restored(nodes)))
    random = np.random.default_rng(0)
    example = tuple(random_tensor(spec, random) for spec in specs)
    program = export_rebuilt(module, example, path)

    has_data = inputs is not None or calibration is not None
    fixed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    notes = [f"The model's open sizes were fixed: {fixed}."] * bool(sizes)
    notes += [
        f"The model branches on {name!r}, so that was fixed at {value.item()} and is no input of "
        "the firmware."
        for name, value in settings.items()
    ]
    return Model(
        program,
        example=None if has_data else example,
        notes=tuple(notes),
        fixed_inputs=given,
        is_example_seeded=not has_data,
        original=original,
        runtime="ONNX Runtime",
        suppression=file.suppression,
        dependencies=file.dependencies,
    )
