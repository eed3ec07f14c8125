"""TOSA graphs as typed, immutable data that can be read, built, edited, cut and written."""

from armsdk.tosa.builder import Builder
from armsdk.tosa.edit import Rule, cut, rewrite, without_unused_inputs
from armsdk.tosa.flatbuffer import read_graph, write_graph
from armsdk.tosa.graph import DType, Graph, Operator, Rounding, Value, constant

__all__ = [
    "Builder",
    "DType",
    "Graph",
    "Operator",
    "Rounding",
    "Rule",
    "Value",
    "constant",
    "cut",
    "read_graph",
    "rewrite",
    "without_unused_inputs",
    "write_graph",
]
