"""Loads a model from each form that users give it in."""

import hashlib
import io
import random
import runpy
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # A quantized .pt2 names these operators.
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from armsdk.data.samples import Data, as_array, is_tensor, load_if_file, read_samples
from armsdk.errors import InputError
from armsdk.model.attributes import Probe
from armsdk.model.dependencies import Dependencies
from armsdk.model.export import (
    TRAINING_NOTE,
    example_sample,
    inference_copy,
    leave_training_mode,
    users_code,
)
from armsdk.model.exported import Model, input_specs
from armsdk.model.original import CalledModule
from armsdk.model.state import export_with_state
from armsdk.model.watch import Watch
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Sample

_STILL_TRAINING = (
    "The module applies dropout or batch statistics even in evaluation mode, and armsdk turned "
    "them off in the exported program."
)


def load_model(source: object, inputs: Data = None) -> Model:
    """Load a .py or .pt2 file, an ExportedProgram, or a module whose example is in `inputs`."""
    if isinstance(source, Path):
        return _load_script(source) if source.suffix.lower() == ".py" else _load_archive(source)
    if isinstance(source, ExportedProgram):
        return _from_program(_copy_of(source))
    module, was_training = inference_copy(source)
    example = _first_sample(inputs)
    return _from_module(Probe(module, example), CalledModule(module), was_training)


def _copy_of(program: ExportedProgram) -> ExportedProgram:
    """A deep copy would rename an input called `input`, and leave the signature behind."""
    archive = io.BytesIO()
    with users_code("The exported program cannot be copied"):
        torch.export.save(program, archive)
        return torch.export.load(io.BytesIO(archive.getvalue()))


def _first_sample(inputs: Data) -> Sample:
    if inputs is None:
        raise InputError("A module needs `inputs`: one sample, such as (x,), or a list of them.")
    _, inputs = load_if_file(inputs, "inputs")
    inputs = tuple(inputs.values()) if isinstance(inputs, dict) else inputs
    return example_sample(inputs[0] if isinstance(inputs, list) and inputs else inputs)


def _from_module(probe: Probe, original: CalledModule, was_training: bool) -> Model:
    exported = export_with_state(probe)
    model = _from_program(exported.program)
    is_switched = TRAINING_NOTE in model.notes
    return replace(
        model,
        example=probe.example,
        original=_STILL_TRAINING if is_switched else original,
        notes=(TRAINING_NOTE,) * (was_training or is_switched) + exported.notes,
        warnings=exported.warnings,
    )


def _from_program(program: ExportedProgram) -> Model:
    input_specs(program)  # Refuses inputs that firmware cannot have.
    notes = (TRAINING_NOTE,) if leave_training_mode(program) else ()
    tensors = filter(is_tensor, pytree.tree_leaves(program.example_inputs))
    example = tuple(np.array(as_array(tensor), order="C") for tensor in tensors) or None
    return Model(program, example, notes=notes)


def _load_archive(path: Path) -> Model:
    advice = "Save the model with torch.export.save."
    archive = path.read_bytes()  # Once, so that the hash is that of what is loaded.
    if not zipfile.is_zipfile(io.BytesIO(archive)):
        raise InputError(f"{path} is cut short or not a .pt2 archive. {advice}")
    try:
        program = torch.export.load(io.BytesIO(archive))
    except Exception as error:
        raise InputError(
            f"{path} is not an exported program that this PyTorch reads. If it came from "
            f"torch.save, it is a state dict or a pickled module. {advice}"
        ) from error
    read = Dependencies(paths={str(path.absolute()): hashlib.sha256(archive).hexdigest()})
    return replace(_from_program(program), dependencies=read)


def _load_script(path: Path) -> Model:
    watch = Watch(path.absolute())
    with watch.importing(), _seeded():
        with watch.recording():
            with users_code(f"{path} failed"):
                names = runpy.run_path(str(path.absolute()), watch.globals, "armsdk_model")
            module, was_training = inference_copy(_defined(names, path, "model", "ModelUnderTest"))
            example = example_sample(_defined(names, path, "inputs", "ModelInputs"))
            probe = Probe(module, example)
            calibration = _calibration(names.get("calibration"), example, path)
        model = _from_module(probe, CalledModule(module, watch.importing), was_training)
    passes = names.get("passes", ())
    if not isinstance(passes, list | tuple) or not all(map(callable, passes)):
        raise InputError(f"{path}: `passes` must be a list of functions of a GraphModule.")
    return replace(
        model, calibration=calibration, passes=tuple(passes), dependencies=watch.dependencies()
    )


def _defined(names: dict[str, Any], path: Path, name: str, executorch_name: str) -> Any:
    # ExecuTorch's examples may use `model` or `inputs` for something else.
    for candidate in (executorch_name, name):
        if candidate in names:
            return names[candidate]
    raise InputError(
        f"{path} does not define `{name}`. A model file sets `model` to a torch.nn.Module and "
        "`inputs` to a tuple of tensors, outside any `if __name__` block."
    )


def _calibration(data: Data, example: Sample, path: Path) -> list[Sample] | None:
    if data is None:
        return None
    specs = [TensorSpec(array.shape, array.dtype) for array in example]
    with users_code(f"`calibration` in {path} failed"):
        return read_samples(data() if callable(data) else data, specs, "calibration")


@contextmanager
def _seeded() -> Iterator[None]:
    """A file that draws random weights or data must give the same bytes each time."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
