"""Seeded random TOSA graphs, by operator family, with inputs that TOSA defines results for."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armsdk.program.plan import Array
from armsdk.spec.npu import Family
from armsdk.tosa import Graph, Value
from testkit.random_graphs import elementwise, kernels, movement, networks
from testkit.random_graphs.builder import RandomBuilder

FAMILIES: dict[str, Callable[[RandomBuilder], Value | Graph]] = {
    **kernels.FAMILIES,
    **elementwise.FAMILIES,
    **movement.FAMILIES,
    "rescale_after": networks.rescale_after,
    "network": networks.network,
}
# Families that need a unit which only the Ethos-U85 has.
U85_ONLY = frozenset(
    {
        "conv3d",
        "conv_variable_weights",
        "compare",
        "bitwise",
        "divide",
        "gather_scatter",
        "control_flow",
    }
)


@dataclass(frozen=True)
class RandomGraph:
    graph: Graph
    samples: list[list[Array]]


def random_graph(family: str, seed: int, target: Family, samples: int = 2) -> RandomGraph:
    """The same arguments always give the same graph. It uses what the target NPU can run."""
    builder = RandomBuilder(np.random.default_rng([zlib.crc32(family.encode()), seed]), target)
    result = FAMILIES[family](builder)
    graph = result if isinstance(result, Graph) else builder.finish(result)
    return RandomGraph(graph, [builder.sample() for _ in range(samples)])
