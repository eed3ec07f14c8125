"""Keeps results of rank 0 at that rank. Arm's quantizer gives constants an axis, which spreads."""

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import move_result, results_of


def scalar_results(module: GraphModule) -> list[int]:
    return [i for i, node in enumerate(results_of(module.graph)) if node.meta["val"].dim() == 0]


def restore_scalar_results(module: GraphModule, positions: list[int]) -> None:
    for position in positions:
        move_result(module.graph, position, torch.ops.aten.view.default, [])
