"""Removes in-place operators before quantization.

The quantizer puts a copy on every edge. An in-place operator would then change the copy, and a
write to a buffer or through a view would be lost without a word.
"""

import torch
from torch._higher_order_ops.wrap import wrap_with_set_grad_enabled
from torch.fx import GraphModule, Node

from armsdk.lower.graph.capture import blank_inputs, export, flat_module

aten = torch.ops.aten

_OUT_OF_PLACE = {
    aten.add_.Tensor: aten.add.Tensor,
    aten.detach_.default: aten.detach.default,
    aten.dropout_.default: aten.dropout.default,
    aten.elu_.default: aten.elu.default,
    aten.hardsigmoid_.default: aten.hardsigmoid.default,
    aten.hardswish_.default: aten.hardswish.default,
    aten.hardtanh_.default: aten.hardtanh.default,
    aten.leaky_relu_.default: aten.leaky_relu.default,
    aten.mul_.Tensor: aten.mul.Tensor,
    aten.relu_.default: aten.relu.default,
    aten.rrelu_.default: aten.rrelu.default,
    aten.silu_.default: aten.silu.default,
}
_MAY_RETURN_A_VIEW = ("atleast_", "dropout", "einsum", "type_as")  # Against their declarations.
# What `with torch.no_grad()` exports as. The quantizer would not look inside it.
_GRADIENT_SCOPE = wrap_with_set_grad_enabled
_INPUT_COPY = "armsdk_input_copy"  # A key of meta["custom"], which survives tracing.


def functionalize(module: GraphModule) -> GraphModule:
    """Afterwards the only mutations are copies into buffers, at the end of the graph."""
    for node in module.graph.nodes:
        if node.target in _OUT_OF_PLACE and _owns_its_operand(node):
            node.target = _OUT_OF_PLACE[node.target]
    if not any(_mutates(node) or node.target is _GRADIENT_SCOPE for node in module.graph.nodes):
        module.recompile()
        return module

    # The general way is a whole new trace, which is why the common case is handled above.
    inputs = blank_inputs(module)
    for node in module.graph.find_nodes(op="placeholder"):
        _work_on_copy(node)
    module = flat_module(export(module, inputs).run_decompositions({}))
    for node in module.graph.find_nodes(op="call_function", target=aten.clone.default):
        if node.meta.get("custom", {}).get(_INPUT_COPY):
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
    module.recompile()
    return module


def _work_on_copy(placeholder: Node) -> None:
    """A model may work in place on its input, but firmware does not hand the input back."""
    graph = placeholder.graph
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        copy = graph.call_function(aten.clone.default, (placeholder,))
    copy.meta["custom"] = {_INPUT_COPY: True}
    placeholder.replace_all_uses_with(copy, lambda user: user is not copy)


def _mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _owns_its_operand(node: Node) -> bool:
    """Whether nothing else can see the tensor that `node` overwrites, and its type stays."""
    operand = node.args[0]
    return (
        isinstance(operand, Node)
        and isinstance(operand.target, torch._ops.OpOverload)
        and len(operand.users) == 1
        and operand.target._schema.returns[0].alias_info is None
        and not any(name in operand.target.name() for name in _MAY_RETURN_A_VIEW)
        and all(x.meta["val"].dtype == node.meta["val"].dtype for x in node.all_input_nodes)
    )
