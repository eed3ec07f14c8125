"""Loads a model from each form that users give it in."""

import io
import random
import runpy
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from inspect import ismethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # A quantized .pt2 names these operators.
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from armsdk.data.calls import check_order, method_names, read_each
from armsdk.data.example import possible_examples
from armsdk.data.folders import data_paths
from armsdk.data.items import Data, is_path
from armsdk.data.preparation import Preparation
from armsdk.data.samples import Intake
from armsdk.data.tensors import as_array, is_tensor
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
from armsdk.model.methods import CalledMethods, export_methods
from armsdk.model.nms import without_nms
from armsdk.model.original import CalledModule
from armsdk.model.state import export_with_state
from armsdk.model.watch import Watch
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import MethodSample, Sample
from armsdk.support.planned_outputs import refuse_if_planned

_STILL_TRAINING = (
    "The module applies dropout or batch statistics even in evaluation mode, and armsdk turned "
    "them off in the exported program."
)
_CUT = "The module gives boxes of no fixed number, so its program was cut before them."


def load_module(source: object, inputs: Data, preparation: Preparation) -> Model:
    """An ExportedProgram, or a module whose example is in `inputs`."""
    if isinstance(source, ExportedProgram):
        return replace(_from_program(_copy_of(source)), preparation=preparation)
    module, was_training = inference_copy(source)
    if isinstance(inputs, Mapping) and any(ismethod(getattr(module, str(x), 0)) for x in inputs):
        examples = {x: _first_for(module, x, data, preparation) for x, data in inputs.items()}
        program, methods = export_methods(module, examples, (), nullcontext)
        return replace(
            _from_program(program),
            original=methods.called,
            methods=methods,
            preparation=preparation,
            notes=(TRAINING_NOTE,) * was_training,
        )
    probe = _probe_on_first(module, inputs, preparation)
    return replace(_from_module(probe, CalledModule(module), was_training), preparation=preparation)


def _copy_of(program: ExportedProgram) -> ExportedProgram:
    """A deep copy would rename an input called `input`, and leave the signature behind."""
    archive = io.BytesIO()
    with users_code("The exported program cannot be copied"):
        torch.export.save(program, archive)
        return torch.export.load(io.BytesIO(archive.getvalue()))


def _probe_on_first(module: torch.nn.Module, inputs: Data, preparation: Preparation) -> Probe:
    if inputs is None:
        raise InputError("A module needs `inputs`: one sample, such as (x,), or a list of them.")
    failure = None
    for tensors in possible_examples(inputs, preparation):
        try:
            return Probe(module, example_sample(tensors))
        except InputError as error:
            failure = failure or error
    if failure and is_path(inputs):
        raise InputError(
            f"{failure}\nThat shape is the first file's. To have the data fitted to another, give "
            "torch.export.export(module, (example,)) or a model file in the module's place."
        ) from failure
    raise failure or InputError("`inputs` must be one sample: a tuple of tensors, such as (x,).")


def _first_for(
    module: torch.nn.Module, method: str, data: Data, preparation: Preparation
) -> Sample:
    """The first sample, in the first form that the method takes."""
    failure = None
    for tensors in possible_examples(data, preparation):
        try:
            sample = MethodSample.of(method, example_sample(tensors))
            CalledMethods(module, nullcontext).run(sample)
        except InputError as error:
            failure = failure or error
        else:
            return sample
    raise InputError(f"Method {method}: {failure or 'it has no sample in `inputs`.'}")


def _from_module(probe: Probe, original: CalledModule, was_training: bool) -> Model:
    exported = export_with_state(probe)
    model = _from_program(exported.program)
    is_switched = TRAINING_NOTE in model.notes
    return replace(
        model,
        example=probe.example,
        original=_STILL_TRAINING if is_switched else _CUT if model.suppression else original,
        notes=(TRAINING_NOTE,) * (was_training or is_switched) + exported.notes,
        warnings=exported.warnings,
    )


def _from_program(program: ExportedProgram) -> Model:
    input_specs(program)  # Refuses inputs that firmware cannot have.
    notes = (TRAINING_NOTE,) if leave_training_mode(program) else ()
    tensors = filter(is_tensor, pytree.tree_leaves(program.example_inputs))
    example = tuple(np.array(as_array(tensor), order="C") for tensor in tensors) or None
    program, suppression = without_nms(program)
    return Model(program, example, notes=notes, suppression=suppression)


def load_archive(path: Path, preparation: Preparation) -> Model:
    advice = "Save the model with torch.export.save."
    archive = path.read_bytes()
    if not zipfile.is_zipfile(io.BytesIO(archive)):
        raise InputError(f"{path} is cut short or not a .pt2 archive. {advice}")
    try:
        program = torch.export.load(io.BytesIO(archive))
    except Exception as error:
        raise InputError(
            f"{path} is not an exported program that this PyTorch reads. If it came from "
            f"torch.save, it is a state dict or a pickled module. {advice}"
        ) from error
    dependencies = Dependencies.on([path])
    return replace(_from_program(program), preparation=preparation, dependencies=dependencies)


def load_script(path: Path, preparation: Preparation) -> Model:
    watch = Watch(path.absolute())
    with watch.importing(), _seeded(), _blaming_outputs(watch):
        with watch.recording():
            with users_code(f"{path} failed"):
                names = runpy.run_path(str(path.absolute()), watch.globals, "armsdk_model")
            defined = _defined(names, path, "model", "ModelUnderTest")
            module, was_training = inference_copy(defined)
            given = _defined(names, path, "inputs", "ModelInputs")
            if isinstance(given, Mapping):
                model, data = _with_methods(module, names, given, preparation, watch)
                dependencies = watch.dependencies(data_paths(data))
                notes = (TRAINING_NOTE,) * was_training
                return replace(model, dependencies=dependencies, notes=notes)
            example = example_sample(given)
            probe = Probe(module, example)
            # Features that the model computes itself are no front end.
            is_inside = any(part is names.get("audio") for part in defined.modules())
            preparation = preparation.with_defaults(names | {"audio": None} if is_inside else names)
            specs = [TensorSpec(array.shape, array.dtype) for array in example]
            calibration, data = None, names.get("calibration")
            with users_code(f"`calibration` in {path} failed"):
                data = data() if callable(data) else data
                if data is not None and not is_path(data):
                    intake = Intake(specs, bool(probe.changed), preparation)
                    calibration = intake.read(data, "calibration")
        model = _from_module(probe, CalledModule(module, watch.importing), was_training)
        model = replace(model, preparation=preparation, surroundings=watch.importing)
        dependencies = watch.dependencies(data_paths(data))
        if is_path(data):
            calibration = model.intake.read(data, "calibration")
    passes = names.get("passes", ())
    if not isinstance(passes, list | tuple) or not all(map(callable, passes)):
        raise InputError(f"{path}: `passes` must be a list of functions of a GraphModule.")
    return replace(model, calibration=calibration, passes=tuple(passes), dependencies=dependencies)


def _with_methods(
    module: torch.nn.Module,
    names: dict[str, Any],
    given: Mapping[str, Any],
    preparation: Preparation,
    watch: Watch,
) -> tuple[Model, Data]:
    """Also gives the calibration data as the file names it."""
    examples = {name: example_sample(example) for name, example in given.items()}
    calls, data = names.get("calls", ()), names.get("calibration")
    order = method_names(calls if isinstance(calls, list | tuple) else [calls])
    check_order(order, list(examples))
    program, methods = export_methods(module, examples, order, watch.importing)
    preparation = preparation.with_defaults(names)
    with users_code("`calibration` failed"):
        data = data() if callable(data) else data
        if data is not None:
            sets = read_each(data, methods.specs, "calibration", preparation)
            methods = replace(methods, calibration=sets)
    model = replace(
        _from_program(program),
        original=methods.called,
        methods=methods,
        passes=tuple(names.get("passes", ())),
        preparation=preparation,
        surroundings=watch.importing,
    )
    return model, data


@contextmanager
def _blaming_outputs(watch: Watch) -> Iterator[None]:
    """A file that reads an earlier report fails on the unfinished one that has taken its place."""
    try:
        yield
    except InputError:
        refuse_if_planned(watch.dependencies().files)
        raise


def _defined(names: dict[str, Any], path: Path, name: str, executorch_name: str) -> Any:
    # ExecuTorch's examples may use `model` or `inputs` for something else.
    for candidate in (executorch_name, name):
        if candidate in names:
            return names[candidate]
    raise InputError(
        f"{path} does not define `{name}`. A model file sets `model` to a torch.nn.Module and "
        "`inputs` to a tuple of tensors, outside any `if __name__` block."
    )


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
