"""Runs the float graph with a say over each tapped tensor."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

# Given the sample's number, a tapped node and its value, it gives the value to go on with.
Intercept = Callable[[int, Node, Tensor], Tensor]


class FloatRun(Interpreter):
    def __init__(
        self, module: GraphModule, tapped: Collection[Node], samples: Sequence[tuple[Tensor, ...]]
    ) -> None:
        super().__init__(module)
        self._tapped = tapped
        self._samples = samples
        self._first_state = [buffer.clone() for buffer in module.buffers()]

    @torch.no_grad()
    def outputs(self, intercept: Intercept) -> list[tuple[Tensor, ...]]:
        """Run all samples in order, from the model's first state."""
        for buffer, value in zip(self.module.buffers(), self._first_state, strict=True):
            buffer.copy_(value)
        self._intercept = intercept
        results = []
        for self._index, sample in enumerate(self._samples):  # noqa: B020
            results.append(tuple(out.clone() for out in self.run(*map(torch.clone, sample))))
        return results

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n in self._tapped and isinstance(value, Tensor):
            return self._intercept(self._index, n, value)
        return value
