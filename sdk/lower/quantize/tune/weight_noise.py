"""How much noise a step of each layer's weights makes at the outputs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.quantize.tune.network import Network, TunedLayer
from armsdk.lower.quantize.tune.plan import Plan, RealWeights
from armsdk.lower.quantize.tune.rows import sample_rows
from armsdk.lower.quantize.tune.sensitivity import gradients, watched
from armsdk.lower.quantize.tune.simulation import Batch, Simulation, apply_layer, chunks
from armsdk.lower.quantize.tune.weights import MOST_INPUTS

_FEWEST_DRAWS = 64  # Of a sample with a mix of the outputs.
_DAMPING = 0.02


def noise_of_steps(
    network: Network, plan: Plan, batch: Batch, powers: Sequence[float]
) -> dict[str, Tensor]:
    """For each output channel of each layer: the noise for a step of 1, to first order."""
    random = torch.Generator().manual_seed(0)
    noises: dict[str, Any] = defaultdict(float)
    rows: dict[str, list[Tensor]] = defaultdict(list)
    rounds = -(-_FEWEST_DRAWS // len(batch[0]))
    for turn, chunk in ((n, x) for n in range(rounds) for x in chunks(network, batch)):
        run = _LayerRecorder(network, plan)
        with torch.enable_grad():
            found = gradients(run.run(chunk), powers, list(run.results.values()), random)
        for (name, result), gradient in zip(run.results.items(), found, strict=True):
            layer, source = network.layers[name], run.sources[name]
            noises[name] += _noise(layer, plan, source, gradient, random)
            if (
                not turn
                and not layer.is_transposed
                and plan.floats[name].weight[0].numel() <= MOST_INPUTS
            ):
                some = sample_rows(layer, source, result.detach()).inputs
                rows[name].append(some[:, :: -(-len(batch[0]) // len(chunk[0]))].clone())
    return {
        name: noise * (1 if network.layers[name].is_shared else _left_over(rows[name]))
        for name, noise in noises.items()
    }


def _noise(
    layer: TunedLayer, plan: Plan, source: Tensor, gradient: Tensor, random: torch.Generator
) -> Tensor:
    """From weights that are a made-up rounding error. The bias takes away its mean."""
    weights = plan.floats[layer.node.name]
    errors = torch.rand(weights.weight.shape, generator=random) - 0.5
    result = apply_layer(layer, RealWeights(errors, torch.zeros_like(weights.bias)), source)
    result, gradient = (x.movedim(layer.channel_axis, -1) for x in (result, gradient))
    if result[..., 0].numel() > 1:
        result = result - result.flatten(0, -2).mean(0)
    return (result * gradient).reshape(len(result), -1, result.shape[-1]).sum(1).square().sum(0)


def _left_over(parts: Sequence[Tensor]) -> float:
    """The share of that noise which other weights cannot make up for."""
    if not parts:
        return 1
    inputs = torch.cat(list(parts), 1)
    inputs = inputs - inputs.mean(1, keepdim=True)
    _, count, width = inputs.shape
    covariance = inputs.mT @ inputs
    variances = covariance.diagonal(dim1=1, dim2=2)
    ridge = variances.mean() * _DAMPING * (1 + 8 * width / count)
    factor, failed = torch.linalg.cholesky_ex(covariance + ridge * torch.eye(width))
    if failed.any() or not ridge:
        return 1
    return float(factor.diagonal(dim1=1, dim2=2).square().mean() / (variances.mean() + ridge))


class _LayerRecorder(Simulation):
    def __init__(self, network: Network, plan: Plan) -> None:
        super().__init__(network, plan, "nothing")
        self.sources: dict[str, Tensor] = {}
        self.results: dict[str, Tensor] = {}

    def step(self, node: Node) -> None:
        if is_layer := node.name in self.network.layers and bool(node.users):
            self.sources[node.name] = self.values[node.all_input_nodes[0]].detach()
        super().step(node)
        if is_layer:
            self.values[node] = self.results[node.name] = watched(self.values[node])
