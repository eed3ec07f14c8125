"""Makes masks and padding just deep enough to hide their positions.

A value of -inf or -1e9 would take nearly all codes of a tensor's range.
"""

from collections.abc import Callable

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.rewrite.masks.attention import open_masked_attention
from armsdk.lower.rewrite.masks.direct import soften_direct_masks
from armsdk.lower.rewrite.masks.regions import soften_regions
from armsdk.lower.rewrite.masks.sources import find_sources
from armsdk.lower.rewrite.masks.values import Samples


@torch.no_grad()
def soften_masks(
    module: GraphModule, samples: Samples, precision_of: Callable[[Node], str]
) -> None:
    soften_direct_masks(module, samples, precision_of)
    sources = find_sources(module, samples)
    if open_masked_attention(module, samples, sources):
        sources = find_sources(module, samples)
    if sources:
        soften_regions(module, samples, sources, precision_of)
        module.graph.eliminate_dead_code()
        module.recompile()
