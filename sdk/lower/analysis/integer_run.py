"""Runs a lowered graph with the TOSA reference model in place of each delegate."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter

from armsdk.lower.graph.internals import annotation_of
from armsdk.program.plan import Array
from armsdk.reference.tosa import run_tosa


class IntegerRun(Interpreter):
    def __init__(
        self, module: GraphModule, run_graph: Callable[[bytes, list[Array]], list[Array]] = run_tosa
    ) -> None:
        super().__init__(module)
        self._run_graph = run_graph

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is not torch.ops.higher_order.executorch_call_delegate:
            return super().call_function(target, args, kwargs)
        delegate, *inputs = args
        is_read = annotation_of(delegate)
        arrays = [
            tensor.permute(tensor.dim_order()).numpy(force=True)
            for tensor, read in zip(inputs, is_read, strict=True)
            if read
        ]
        results = self._run_graph(bytes(delegate.processed_bytes), arrays)
        nodes = delegate.original_module.graph.output_node().args[0]
        return [
            _in_shape(torch.from_numpy(result), node.meta["val"])
            for result, node in zip(results, nodes, strict=True)
        ]


def _in_shape(stored: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    order = like.dim_order()
    stored = stored.reshape([like.shape[axis] for axis in order])
    return stored.permute([order.index(axis) for axis in range(len(order))])
