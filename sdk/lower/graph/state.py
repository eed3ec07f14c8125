"""Mutable buffers, which keep their value from one inference to the next.

The quantizer loses some writes to buffers, so it sees each as one more input and output.
Afterwards they become buffers again, holding integer codes where the NPU reads and writes them.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from armsdk.data.sample_set import as_set
from armsdk.lower.graph.editing import (
    DEQUANTIZE,
    QUANTIZE,
    Inserter,
    is_call,
    results_of,
    set_results,
)

_CLONE = torch.ops.aten.clone.default
_WRITE = torch.ops.aten.copy_.default

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class State:
    """The first values of the buffers that follow the model's own inputs and outputs."""

    initial: Tensors

    def added_to(self, module: GraphModule, samples: Sequence[Tensors]) -> Sequence[Tensors]:
        """Run each recording from the first state, and give each sample with the state it met."""
        if not self.initial:
            return samples
        extended = []
        for recording in as_set(samples).sequences:
            state = self.initial
            for sample in recording:
                extended.append((*sample, *state))
                with torch.no_grad():
                    state = tuple(module(*sample, *state)[-len(state) :])
            # One more step, so that the state's range includes what the last sample leaves.
            try:
                with torch.no_grad():
                    module(*recording[0], *state)
            except (IndexError, RuntimeError):  # The recording has filled a cache to its end.
                pairs = zip(state, self.initial, strict=True)
                state = tuple(x if x.is_floating_point() else first for x, first in pairs)
            extended.append((*recording[0], *state))
        return extended


def state_names(program: ExportedProgram) -> list[str]:
    """The names of the placeholders whose buffers the program writes."""
    signature = program.graph_signature
    written = set(signature.buffers_to_mutate.values())
    return [name for name, buffer in signature.inputs_to_buffers.items() if buffer in written]


def detach_state(module: GraphModule) -> State:
    """Turn the buffers that a functionalized module writes into trailing inputs and outputs."""
    graph = module.graph
    initial = []
    for write in graph.find_nodes(op="call_function", target=_WRITE):
        name = write.args[0].target
        initial.append(operator.attrgetter(name)(module).detach().contiguous())
        with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
            port = graph.placeholder(f"state_{len(initial)}")
        port.meta["val"] = write.args[0].meta["val"]
        for read in graph.nodes:
            if read.op == "get_attr" and read.target == name:
                read.replace_all_uses_with(port)
                graph.erase_node(read)
        write.replace_all_uses_with(write.args[1])
        set_results(graph, [*results_of(graph), write.args[1]])
        graph.erase_node(write)
    module.recompile()
    return State(tuple(initial))


def attach_state(module: GraphModule, state: State) -> None:
    """Undo `detach_state`, on a module that may have been quantized since."""
    count = len(state.initial)
    if not count:
        return
    graph = module.graph
    ports = graph.find_nodes(op="placeholder")[-count:]
    buffers = [
        _as_buffer(module, port, position, value)
        for position, port, value in zip(range(-count, 0), ports, state.initial, strict=True)
    ]
    results = results_of(graph)
    for buffer, result in zip(buffers, results[-count:], strict=True):
        Inserter(graph.output_node(), result)(_WRITE, buffer, result)
    set_results(graph, results[:-count])
    graph.eliminate_dead_code()


def _as_buffer(module: GraphModule, port: Node, position: int, value: Tensor) -> Node:
    """Replace an input with a buffer, whose next value is the result at `position`."""
    graph, name = module.graph, f"_{port.name}"
    with graph.inserting_before(port):
        buffer = graph.create_node("get_attr", name)
        # The writes run one by one, so whatever passes the old value on needs a copy of it.
        old = graph.call_function(_CLONE, (buffer,)) if _reaches_output(port) else buffer
    results = results_of(graph)
    result = results[position]
    if grid := _only_grid(port, result):
        value = QUANTIZE(value, *grid)
        if result.args[1:] == grid:
            results[position] = result.all_input_nodes[0]
        else:
            results[position] = Inserter(graph.output_node(), result)(QUANTIZE, result, *grid)
        set_results(graph, results)
        for reader in list(port.users):
            reader.replace_all_uses_with(old)
            graph.erase_node(reader)
    module.register_buffer(name, value.clone())
    port.replace_all_uses_with(old)
    graph.erase_node(port)
    return buffer


def _reaches_output(node: Node) -> bool:
    """Whether an output may come to share the memory of `node`."""
    return node.op == "output" or any(
        _reaches_output(user)
        for user in node.users
        if user.op == "output"
        or user.target in (QUANTIZE, DEQUANTIZE, operator.getitem)
        or getattr(user.target, "is_view", False)
    )


def _only_grid(port: Node, result: Node) -> tuple[object, ...] | None:
    """The quantization parameters, if the state is read and written only as codes."""
    grids = {user.args[1:] if is_call(user, QUANTIZE) else None for user in port.users}
    return grids.pop() if len(grids) == 1 and is_call(result, DEQUANTIZE) else None
