"""A graph's nodes as a PyTorch module, in which each node is a layer under its own name."""

import re
from typing import Any

import torch
from torch import nn

from armsdk.model.onnx.nodes import Node, Nodes, as_argument


class _Layer(nn.Module):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        for position in range(len(node.operands)):
            _keep(self, f"operand_{position}", as_argument(node.kind, node.operands, position))

    def forward(self, *sources: torch.Tensor) -> list[torch.Tensor]:
        given = iter(sources)
        operands = [
            next(given) if isinstance(operand, str) else getattr(self, f"operand_{position}")
            for position, operand in enumerate(self._node.operands)
        ]
        return self._node.apply(operands)


class OnnxModule(nn.Module):
    def __init__(self, graph: Nodes) -> None:
        super().__init__()
        self._onnx = graph
        for index, output in enumerate(graph.outputs):
            if not isinstance(output, str):
                _keep(self, f"output_{index}", torch.tensor(output))
        self._paths = [self._add_layer(node) for node in graph.nodes]

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = dict(zip(self._onnx.inputs, inputs, strict=True))
        for node, path in zip(self._onnx.nodes, self._paths, strict=True):
            results = self.get_submodule(path)(*(values[name] for name in node.sources))
            values.update(zip(node.outputs, results, strict=False))
        return tuple(
            values[output] if isinstance(output, str) else getattr(self, f"output_{index}").clone()
            for index, output in enumerate(self._onnx.outputs)
        )

    def _add_layer(self, node: Node) -> str:
        """The node /block.0/conv/Conv becomes the layer block.0.conv.Conv."""
        *scopes, name = re.findall(r"\w+", node.name, re.ASCII) or [node.kind]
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
        parent.add_module(name, _Layer(node))
        return ".".join([*path, name])


def _keep(module: nn.Module, name: str, value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        setattr(module, name, value)
    elif value.is_floating_point():
        module.register_parameter(name, nn.Parameter(value, requires_grad=False))
    else:
        module.register_buffer(name, value)
