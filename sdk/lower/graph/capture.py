"""A private, flat copy of the user's program, and the way back to an exported one."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.graph import CodeGen
from torch.utils import _pytree as pytree

from armsdk.data.sample_set import as_set
from armsdk.errors import InputError
from armsdk.lower.graph.origin import track_origins
from armsdk.program.plan import Sample


def flat_module(program: ExportedProgram) -> GraphModule:
    """A copy whose inputs and outputs are the program's tensors, without nesting."""
    module = program.module(check_guards=False)
    graph = module.graph
    for node in graph.find_nodes(op="placeholder"):
        # Export has already written the value of any other argument into the graph.
        if not isinstance(node.meta.get("val"), Tensor):
            graph.erase_node(node)
    output = graph.output_node()
    results = [leaf for leaf in pytree.tree_leaves(output.args) if isinstance(leaf, Node)]
    # Where a result is also a buffer's new value, module() returns the write, which has no meta.
    results = [node if "val" in node.meta else node.all_input_nodes[-1] for node in results]
    tensors = [node for node in results if isinstance(node.meta["val"], Tensor)]
    if not tensors:
        raise InputError("The model returns no tensor.")
    output.args = (tuple(tensors),)
    graph.set_codegen(CodeGen())
    flat = copy.deepcopy(_LazyGraphModule(module, graph))  # Most edits are never run.
    track_origins(flat)
    return flat


def as_tensors(samples: Sequence[Sample]) -> Sequence[tuple[Tensor, ...]]:
    """Each is made when it is read, since a data set may not fit in memory."""
    return as_set(samples).map(lambda sample: tuple(torch.tensor(x).contiguous() for x in sample))


def blank_inputs(module: GraphModule) -> tuple[Tensor, ...]:
    """Dense inputs of the shapes and types that the placeholders record."""
    values = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    return tuple(torch.zeros(value.shape, dtype=value.dtype) for value in values)


def export(module: GraphModule, inputs: tuple[Tensor, ...]) -> ExportedProgram:
    # Passes leave the module's code stale, or not yet generated.
    return torch.export.export(GraphModule(module, module.graph), inputs)
