"""What the modules that are rebuilt from another framework's graph have in common."""

import keyword
import re
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram

from armsdk.model.export import users_code
from armsdk.program.plan import Sample


class Layers(nn.Module):
    """Holds layers under their names in the file, so that reports and options can use those."""

    def add_layer(self, name: str, layer: nn.Module) -> str:
        """/block.0/conv/Conv becomes block.0.conv.Conv, which this gives."""
        words = re.findall(r"\w+", name, re.ASCII) or ["layer"]
        *scopes, name = (word + "_" * keyword.iskeyword(word) for word in words)
        parent: nn.Module = self
        path = []
        for scope in scopes:
            while hasattr(parent, scope) and type(getattr(parent, scope)) is not nn.Module:
                scope += "_"
            if not hasattr(parent, scope):
                parent.add_module(scope, nn.Module())
            parent = getattr(parent, scope)
            path.append(scope)
        while hasattr(parent, name):
            name += "_"
        parent.add_module(name, layer)
        return ".".join([*path, name])


def keep(module: nn.Module, name: str, value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        setattr(module, name, value)
    elif value.is_floating_point():
        module.register_parameter(name, nn.Parameter(value, requires_grad=False))
    else:
        module.register_buffer(name, value)


def export_rebuilt(module: nn.Module, example: Sample, path: Path) -> ExportedProgram:
    with users_code(f"{path} cannot be converted"):
        program = torch.export.export(module.eval(), tuple(map(torch.tensor, example)))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # These are lines of armsdk, not of the user's model.
    return program
