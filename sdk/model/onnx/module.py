"""A graph's nodes as a PyTorch module, in which each node is a layer under its own name."""

import torch
from torch import nn

from armsdk.model.onnx.nodes import Node, Nodes, as_argument
from armsdk.model.rebuilt import Layers, keep


class _Layer(nn.Module):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        for position in range(len(node.operands)):
            keep(self, f"operand_{position}", as_argument(node.kind, node.operands, position))

    def forward(self, *sources: torch.Tensor) -> list[torch.Tensor]:
        given = iter(sources)
        operands = [
            next(given) if isinstance(operand, str) else getattr(self, f"operand_{position}")
            for position, operand in enumerate(self._node.operands)
        ]
        return self._node.apply(operands)


class OnnxModule(Layers):
    def __init__(self, graph: Nodes) -> None:
        super().__init__()
        self._onnx = graph
        for index, output in enumerate(graph.outputs):
            if not isinstance(output, str):
                keep(self, f"output_{index}", torch.tensor(output))
        self._paths = [self.add_layer(node.name, _Layer(node)) for node in graph.nodes]

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = dict(zip(self._onnx.inputs, inputs, strict=True))
        for node, path in zip(self._onnx.nodes, self._paths, strict=True):
            results = self.get_submodule(path)(*(values[name] for name in node.sources))
            values.update(zip(node.outputs, results, strict=False))
        return tuple(
            values[output] if isinstance(output, str) else getattr(self, f"output_{index}").clone()
            for index, output in enumerate(self._onnx.outputs)
        )
