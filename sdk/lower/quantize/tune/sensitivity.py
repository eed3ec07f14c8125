"""How much an error in each value of a tensor matters to the outputs.

For a random mix r of the outputs, an error e adds the noise (e . dr/dx) ** 2 on average.
One backward pass therefore prices every rounding in the network.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.quantize.tune.extents import finite, function_after, surviving
from armsdk.lower.quantize.tune.network import Network
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.simulation import Batch, Simulation, chunks


def site_gradients(
    network: Network, plan: Plan, batch: Batch, powers: Sequence[float]
) -> Iterator[tuple[Node, Tensor, Tensor]]:
    """Each site's values for a few samples at a time, and the gradient after its function."""
    random = torch.Generator().manual_seed(0)
    for chunk in chunks(network, batch):
        recorder = _Recorder(network, plan)
        with torch.enable_grad():
            found = gradients(recorder.run(chunk), powers, list(recorder.results.values()), random)
        for site, gradient in zip(recorder.results, found, strict=True):
            yield site, finite(surviving(site, recorder.seen[site].detach())), gradient


def watched(value: Tensor) -> Tensor:
    """The same values, with a gradient of their own."""
    return value.view_as(value) if value.requires_grad else value.detach().requires_grad_()


def gradients(
    targets: Sequence[Tensor],
    powers: Sequence[float],
    tensors: Sequence[Tensor],
    random: torch.Generator,
) -> list[Tensor]:
    """Each target counts relative to its power. Zero where no gradient is to be had."""
    mixes = [
        (target * torch.randn(target.shape, generator=random).sign()).sum() / power**0.5
        for target, power in zip(targets, powers, strict=True)
        if target.requires_grad and power > 0
    ]
    try:
        found = torch.autograd.grad(mixes, tensors, materialize_grads=True)
    except RuntimeError:  # Some operator has no derivative.
        return list(map(torch.zeros_like, tensors))
    return list(map(finite, found))


class _Recorder(Simulation):
    """Keeps each site's values, and the tensor at which their errors are taken."""

    def __init__(self, network: Network, plan: Plan) -> None:
        super().__init__(network, plan, "nothing")
        self.seen: dict[Node, Tensor] = {}
        self.results: dict[Node, Tensor] = {}
        self._sites = {function_after(site): site for site in network.sites}

    def round(self, site: Node, value: Tensor) -> Tensor:
        self.seen[site] = self.results[site] = watched(value)
        return self.seen[site]

    def step(self, node: Node) -> None:
        super().step(node)
        if node in self._sites:
            self.results[self._sites[node]] = self.values[node]
