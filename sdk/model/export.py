"""Exports a module for inference, and explains it when that fails."""

import copy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import ArmsdkError, InputError
from armsdk.model.operator_count import refusing_long_sequences
from armsdk.program.plan import Sample
from armsdk.support.resources import PACKAGE_DIR

TRAINING_NOTE = "The model was in training mode, so armsdk put it in evaluation mode."
STATE_DICT_ADVICE = (
    "A state dict holds weights but no code. Write a .py file that builds the module as `model`, "
    "calls model.load_state_dict(...) and defines `inputs`."
)

_LIBRARIES = tuple(str(Path(path).parent) for path in (torch.__file__, np.__file__, copy.__file__))


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one message that names its line."""
    try:
        yield
    except ArmsdkError:
        raise
    except (Exception, SystemExit) as error:
        summary = next(iter(str(error).strip().splitlines()), "")
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((*_LIBRARIES, "<"))
            and not Path(frame.filename).resolve().is_relative_to(PACKAGE_DIR)
        ]
        place = (
            f"\n  at {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
        )
        if "DataDependent" in type(error).__name__:
            summary = "it branches on a tensor's value. Use torch.where in place of `if`."
        else:
            summary = f"{type(error).__name__}: {summary}"
        raise InputError(f"{failure}: {summary}{place}") from error


def inference_copy(model: object) -> tuple[torch.nn.Module, bool]:
    """Give a float32 copy in evaluation mode, and whether the model was in training mode."""
    if isinstance(model, Mapping):
        raise InputError(f"The model is a state dict. {STATE_DICT_ADVICE}")
    if not isinstance(model, torch.nn.Module):
        kind = (
            "a class; make an instance of it" if isinstance(model, type) else type(model).__name__
        )
        raise InputError(f"The model must be a torch.nn.Module, but it is {kind}.")
    packed = (name for name, part in model.named_modules() if hasattr(part, "_packed_params"))
    if (name := next(packed, None)) is not None:
        raise InputError(
            f"Layer {name or type(model).__name__!r} has packed weights from quantize_dynamic or "
            "eager-mode quantization, which only PyTorch's own CPU kernels read. Give the float "
            "model, which armsdk quantizes, or one that is quantized with PT2E."
        )
    with users_code("The model cannot be copied"):
        # Tensors computed from parameters, as weight_norm keeps them, refuse a plain deep copy.
        computed = {
            id(value): value.detach().clone()
            for part in model.modules()
            for value in (*vars(part).values(), *part.buffers(recurse=False))
            if isinstance(value, torch.Tensor) and not value.is_leaf
        }
        module = copy.deepcopy(model, computed).cpu().float()
    # An exported graph has its mode traced into it and refuses eval(): see leave_training_mode.
    parts = [part for part in module.modules() if not isinstance(part, torch.fx.GraphModule)]
    was_training = not isinstance(module, torch.fx.GraphModule) and any(p.training for p in parts)
    for part in parts:
        part.training = False
    return module, was_training


def example_sample(inputs: Any) -> Sample:
    """One sample, dense and float32 however the user made it."""
    tensors = [inputs] if is_tensor(inputs) else inputs
    if not isinstance(tensors, tuple | list) or not tensors or not all(map(is_tensor, tensors)):
        raise InputError("`inputs` must be one sample: a tuple of tensors, such as (x,).")
    arrays = map(as_array, tensors)
    return tuple(
        np.array(a, np.float32 if a.dtype.kind == "f" else a.dtype.newbyteorder("="), order="C")
        for a in arrays
    )


def export_module(module: torch.nn.Module, example: Sample) -> ExportedProgram:
    # torch and torchao each have their own classes for these.
    kinds = {kind.__name__ for part in module.modules() for kind in type(part).__mro__}
    if kinds & {"FakeQuantizeBase", "ObserverBase"}:
        raise InputError("The model is prepared for quantization. Call convert_pt2e on it first.")
    with users_code("The model does not export"), refusing_long_sequences(module):
        return torch.export.export(module, tuple(map(torch.tensor, example)))


def leave_training_mode(program: ExportedProgram) -> bool:
    """Switch dropout and batch norm in a graph to inference. Says whether any was training."""
    aten = torch.ops.aten
    flag_positions = {aten.dropout.default: 2, aten.dropout_.default: 2, aten.batch_norm.default: 5}
    flag_positions |= {aten.feature_dropout.default: 2}
    was_training = False
    for node in list(program.graph.nodes):
        position = flag_positions.get(node.target)
        # Batch norm without running statistics uses the batch's own in both modes.
        has_statistics = node.target is not aten.batch_norm.default or node.args[3] is not None
        if position is not None and node.args[position] and has_statistics:
            node.update_arg(position, False)
            was_training = True
        elif node.target is aten.add_.Tensor and str(node.args[0]).endswith("num_batches_tracked"):
            node.replace_all_uses_with(node.args[0])
            program.graph.erase_node(node)
    program.graph_module.recompile()
    return was_training
