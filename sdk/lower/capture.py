"""A private, flat copy of the user's program, and the way back to an exported one."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.fx.graph import CodeGen
from torch.utils import _pytree as pytree

from armsdk.errors import InputError
from armsdk.program.plan import Sample


def flat_module(program: ExportedProgram) -> GraphModule:
    """A copy whose inputs and outputs are the program's tensors, without nesting."""
    module = copy.deepcopy(program).module(check_guards=False)
    graph = module.graph
    for node in graph.find_nodes(op="placeholder"):
        # Export has already written the value of any other argument into the graph.
        if not isinstance(node.meta.get("val"), Tensor):
            graph.erase_node(node)
    output = graph.output_node()
    tensors = [leaf for leaf in pytree.tree_leaves(output.args) if isinstance(leaf, torch.fx.Node)]
    if not tensors:
        raise InputError("The model returns no tensor.")
    output.args = (tuple(tensors),)
    graph.set_codegen(CodeGen())
    return GraphModule(module, graph)


def as_tensors(samples: Sequence[Sample]) -> list[tuple[Tensor, ...]]:
    return [tuple(torch.tensor(array).contiguous() for array in sample) for sample in samples]


def export(module: GraphModule) -> ExportedProgram:
    """Export with dense inputs of the shapes and types that the placeholders record."""
    values = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    inputs = tuple(torch.zeros(value.shape, dtype=value.dtype) for value in values)
    return torch.export.export(module, inputs)
