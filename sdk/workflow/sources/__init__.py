"""The one place that asks which format a model has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from armsdk.data.items import Data
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.program.flatbuffer import Flatbuffer
from armsdk.program.unpacking import unpack
from armsdk.spec.option import Form
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.request import OPTIONS, ModelSource, Request
from armsdk.workflow.sources.compiled import CompiledModel, lowered_already, read_compiled
from armsdk.workflow.sources.facts import (
    GraphFacts,
    ProgramFacts,
    onnx_facts,
    program_facts,
    tflite_facts,
)
from armsdk.workflow.sources.files import reading
from armsdk.workflow.sources.opened import OpenModel, refuse_limits
from armsdk.workflow.sources.packed import PackedModel

if TYPE_CHECKING:
    from armsdk.model.exported import Model

MAX_MODEL_FILE_BYTES = 1 << 30


class Format(Enum):
    MODULE = auto()  # A module or an exported program, in memory.
    SCRIPT = auto()
    EXPORTED = auto()
    ONNX = auto()
    FLOAT_TFLITE = auto()
    TFLITE = auto()
    COMPILED_TFLITE = auto()
    PTE = auto()
    PACKED = auto()


_SUFFIXES = {
    ".py": Format.SCRIPT,
    ".pt2": Format.EXPORTED,
    ".onnx": Format.ONNX,
    ".tflite": Format.TFLITE,
    ".pte": Format.PTE,
    ".bpte": Format.PTE,
    ".pack": Format.PACKED,
}
_FORMS: dict[Format, Form] = {
    Format.TFLITE: "quantized",
    Format.COMPILED_TFLITE: "lowered",
    Format.PTE: "lowered",
    Format.PACKED: "lowered",
}
COMPILED = frozenset(found for found, form in _FORMS.items() if form == "lowered")
_OPERATOR_CODES, _CUSTOM_CODE = 1, 1  # Field numbers in a .tflite's Model and OperatorCode.


def format_of(model: ModelSource) -> Format:
    if not isinstance(model, Path):
        return Format.MODULE
    if not model.is_file():
        raise InputError(f"There is no model file {model}.")
    suffix = model.suffix.lower()
    if suffix in (".pt", ".pth", ".ckpt", ".safetensors", ".bin"):
        raise InputError(
            f"{model} is a state dict or a pickled module, not a model that armsdk can load. "
            "Write a .py file that builds the module as `model`, calls "
            "model.load_state_dict(...) and defines `inputs`; or use torch.export.save."
        )
    if suffix not in _SUFFIXES:
        raise InputError(f"{model} is not a model file. armsdk takes {', '.join(_SUFFIXES)}.")
    if model.stat().st_size > MAX_MODEL_FILE_BYTES:
        raise InputError(f"{model} is larger than 1 GiB, the limit for a model file.")
    if _SUFFIXES[suffix] is Format.TFLITE:
        with reading(model) as data:
            codes = Flatbuffer(data, b"TFL3", ".tflite").root.tables(_OPERATOR_CODES)
            if any(code.text(_CUSTOM_CODE) == "ethos-u" for code in codes):
                return Format.COMPILED_TFLITE
            from armsdk.tflite.flatbuffer import read_tflite

            if read_tflite(data).is_float:
                return Format.FLOAT_TFLITE
    return _SUFFIXES[suffix]


def accept(request: Request, *, to_lower: bool = False) -> Format:
    """Refuse what cannot apply to the model, before anything is written."""
    found = format_of(request.model)
    if found in (Format.PTE, Format.PACKED) and to_lower:
        raise lowered_already(request)
    form, order = _FORMS.get(found, "float"), get_args(Form)
    for name, value in request.given.items():
        declared = OPTIONS[name]
        # A default, or a switch that is off, asks for nothing that the model lacks.
        harmless = False if isinstance(declared.default, bool) else declared.default
        is_harmless = isinstance(value, str | bool) and value == harmless
        if order.index(form) > order.index(declared.option.last_form) and not is_harmless:
            raise InputError(
                f"{declared.flag} cannot apply: {request.model_name} is {form} already. "
                "Leave it out, or start from the .py or .pt2 model."
            )
    if form != "float":
        refuse_limits(request)
    if found is Format.FLOAT_TFLITE and request.lowering.layout == "nhwc":
        raise InputError("--layout nhwc cannot apply: a .tflite has its channels last already.")
    return found


@contextmanager
def open_model(found: Format, request: Request, workspace: Workspace) -> Iterator[OpenModel]:
    """Imports are late because each of them costs seconds."""
    with workspace.quiet():
        workspace.progress(f"Loading {request.model_name}")
        if found in (Format.PTE, Format.COMPILED_TFLITE):
            yield CompiledModel(request, workspace, is_tflite=found is Format.COMPILED_TFLITE)
        elif found is Format.PACKED:
            yield PackedModel(request, workspace)
        elif found is Format.TFLITE:
            from armsdk.workflow.sources.tflite import TfliteModel

            yield TfliteModel(request, workspace)
        else:
            import torch

            from armsdk.workflow.sources.pytorch import PyTorchModel
            from armsdk.workflow.sources.pytorch.methods import MethodsModel

            with torch.random.fork_rng(devices=[]):  # ExecuTorch draws the caller's numbers.
                data = request.inputs, request.preparation, request.calibration
                model = load_model(request.model, *data)
                yield (MethodsModel if model.methods else PyTorchModel)(request, workspace, model)


def load_model(
    source: ModelSource,
    inputs: Data = None,
    preparation: Preparation | None = None,
    calibration: Data = None,
) -> "Model":
    """For the formats that become an exported PyTorch program."""
    from armsdk.model.load import load_archive, load_module, load_script

    preparation = preparation or Preparation()
    match format_of(source):
        case Format.SCRIPT:
            return load_script(source, preparation)
        case Format.EXPORTED:
            return load_archive(source, preparation)
        case Format.ONNX:
            from armsdk.model.onnx.load import load_onnx

            model = load_onnx(source, inputs, calibration, preparation)
            return replace(model, preparation=preparation)
        case Format.FLOAT_TFLITE:
            from armsdk.model.tflite.load import load_tflite
            from armsdk.tflite.flatbuffer import read_tflite

            with reading(source) as data:
                has_data = inputs is not None or calibration is not None
                model = load_tflite(source, read_tflite(data), has_data=has_data)
            return replace(model, preparation=preparation)
    return load_module(source, inputs, preparation)


def inspect_file(path: Path) -> ProgramFacts | GraphFacts:
    match found := format_of(path):
        case Format.PTE | Format.COMPILED_TFLITE:
            _, program, bundle, _ = read_compiled(path, found is Format.COMPILED_TFLITE)
            return program_facts(program, len(bundle.inputs) if bundle else 0)
        case Format.PACKED:
            with reading(path) as data:
                program, host = unpack(data)
            return program_facts(program, len(host.trials))
        case Format.TFLITE | Format.FLOAT_TFLITE:
            return tflite_facts(path)
        case Format.ONNX:
            return onnx_facts(path)
    raise InputError(f"{path} is not lowered yet. Make a .pte of it with `armsdk lower`.")
