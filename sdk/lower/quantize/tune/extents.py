"""How far each tensor reaches, in each sample and in each channel."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.kinds import kind
from armsdk.lower.quantize.tune.network import Network, readers_of
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.simulation import Batch, Simulation, function_of


@dataclass(frozen=True)
class Extents:
    # For each site [samples, 2, channels]: the distances below and above zero.
    reach: dict[Node, Tensor]
    targets: list[Tensor]

    @property
    def powers(self) -> list[float]:
        """Of each target without its offset, unless that is all that it has."""
        targets = [finite(x).double() for x in self.targets]
        return [float((x - x.mean()).square().sum() or x.square().sum()) for x in targets]


def measure_extents(
    network: Network, plan: Plan, batch: Batch, axes: Mapping[Node, int] | None = None
) -> Extents:
    """`axes` gives channel axes, from the end. Any other tensor counts as one channel."""
    parts: dict[Node, list[Tensor]] = {site: [] for site in sorted(network.sites)}

    class Watcher(Simulation):
        def round(self, site: Node, value: Tensor) -> Tensor:
            parts[site].append(reach_of(surviving(site, value), (axes or {}).get(site)))
            return value

    targets = Watcher(network, plan, "nothing")(batch)
    return Extents({site: torch.cat(chunks) for site, chunks in parts.items()}, targets)


def function_after(site: Node) -> Node | None:
    """The elementwise function that alone reads a tensor, if there is one."""
    readers = readers_of(site)
    is_function = len(readers) == 1 and kind(readers[0]) in kinds.TABLES | kinds.CLAMPS
    return readers[0] if is_function and len(readers[0].all_input_nodes) == 1 else None


def surviving(site: Node, value: Tensor) -> Tensor:
    """What a clamp is sure to cut off needs no codes, be it a mask of minus infinity."""
    reader = function_after(site)
    return function_of(reader)(value) if reader and kind(reader) in kinds.CLAMPS else value


def reach_of(value: Tensor, axis: int | None = None) -> Tensor:
    if not value.numel():
        return torch.zeros(len(value), 2, 1)
    if axis is None:
        value, axis = value.unsqueeze(-1), -1
    others = [i for i in range(1, value.dim() + 1) if i != value.dim() + axis]
    spread = value.unsqueeze(-1)  # So that there is an axis to reduce.
    reach = torch.stack([-spread.amin(others), spread.amax(others)], 1).clamp(min=0)
    return reach if reach.isfinite().all() else reach_of(value.nan_to_num(0, 0, 0), axis)


def finite(value: Tensor) -> Tensor:
    return value if value.sum().isfinite() else value.nan_to_num(0, 0, 0)
