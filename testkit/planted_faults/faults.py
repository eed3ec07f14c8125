"""The faults, for a float or quantized graph and for a TOSA graph."""

import operator
from dataclasses import replace

import torch

from armsdk.lower.graph.editing import results_of, set_results
from armsdk.lower.graph.origin import module_path
from armsdk.tosa import Value, read_graph, write_graph

aten = torch.ops.aten


def _zero_first(x):
    return torch.cat([torch.zeros_like(x[:1]), x[1:]])


def _swap_first(x):
    return x[[1, 0, *range(2, len(x))]]


def _scale(x):
    return (x.double() * 0.875).round().to(x.dtype) if not x.is_floating_point() else x * 0.875


def _same(x):
    return x


# What each does to the weight, whose first axis is the output channel, and to the bias.
WEIGHT_FAULTS = {
    "negate": (torch.neg, torch.neg),
    "swap_channels": (_swap_first, _swap_first),
    "zero_channel": (_zero_first, _zero_first),
    "drop_bias": (_same, torch.zeros_like),
    "wrong_scale": (_scale, _scale),
    "transposed_weights": (lambda weight: weight.transpose(0, 1), _same),
}
FAULTS = (*WEIGHT_FAULTS, "wrong_padding", "stale_state")


def applies(fault, module):
    if fault == "wrong_padding":
        return isinstance(module.target, torch.nn.Conv2d)
    return fault != "stale_state" or hasattr(module, "hidden")


def plant(fault, module):
    """Edit a graph. Its state may be a buffer, or its last input and output."""
    if fault == "stale_state":
        _freeze_state(module)
    for layer in module.graph.nodes:
        if layer.target in (aten.conv2d.default, aten.linear.default) and _is_target(layer):
            _plant_in_layer(fault, module, layer)
    module.recompile()


def _is_target(node):
    return module_path(node) == "target"


def _plant_in_layer(fault, module, layer):
    if fault == "wrong_padding":  # With a dilation to match, so that the shape stays.
        layer.args = (*layer.args[:3], [1, 1], [2, 2], [2, 2])
    for operand, change in zip(layer.args[1:3], WEIGHT_FAULTS.get(fault, ()), strict=False):
        stored = operand if operand.op == "get_attr" else operand.args[0]
        tensor = operator.attrgetter(stored.target)(module)
        tensor.data = change(tensor.data).contiguous()


def _freeze_state(module):
    graph = module.graph
    if writes := graph.find_nodes(op="call_function", target=aten.copy_.default):
        for write in writes:
            write.replace_all_uses_with(write.args[1])
            graph.erase_node(write)
        return
    old = graph.find_nodes(op="placeholder")[-1]
    while "quantize" in str(next(iter(old.users)).target):
        old = next(iter(old.users))
    set_results(graph, [*results_of(graph)[:-1], old])


def plant_in_tosa(fault, data):
    graph = read_graph(data)

    def changed(value, change):
        # TOSA has the input channel last.
        tensor = torch.tensor(value.data).movedim(-1, 1 if value.data.ndim > 1 else 0)
        array = change(tensor).movedim(1 if value.data.ndim > 1 else 0, -1).contiguous().numpy()
        return Value(value.dtype, value.shape, array)

    def faulty(step):
        if step.kind != "CONV2D" or step.module != "target":
            return step
        if fault == "wrong_padding":
            return replace(step, attributes={**step.attributes, "pad": (2, 0, 2, 0)})
        source, weight, bias, *rest = step.inputs
        weight, bias = map(changed, (weight, bias), WEIGHT_FAULTS[fault])
        return replace(step, inputs=(source, weight, bias, *rest))

    return write_graph(replace(graph, operators=tuple(map(faulty, graph.operators))))
