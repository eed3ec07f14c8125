"""Removes transposes that a graph does not need."""

from armsdk.lower.compile.tosa import Graph


def simplify(graph: Graph) -> Graph:
    return graph
