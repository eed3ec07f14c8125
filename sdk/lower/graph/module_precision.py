"""The precision that the user chose for each node."""

from torch.fx import GraphModule, Node

from armsdk.lower.graph.pins import is_pinned_to_16_bits
from armsdk.spec.options import LowerOptions, Precision
from armsdk.support.spelling import unknown_name


def named_precision(node: Node, options: LowerOptions) -> Precision | None:
    """That of the longest name in `module_precision` that covers the node, or its pin."""
    if is_pinned_to_16_bits(node):
        return "a16w8"
    precisions = dict(options.module_precision)
    names = [name for name in _enclosing_modules(node) if name in precisions]
    return precisions[max(names, key=len)] if names else None


def names_any(nodes: set[Node], options: LowerOptions) -> bool:
    """Whether the user has given one of them a precision. A pin is not the user's."""
    return any(named_precision(x, options) for x in nodes if not is_pinned_to_16_bits(x))


def precision_of(node: Node, options: LowerOptions) -> Precision:
    return named_precision(node, options) or options.precision


def check_module_names(graph: GraphModule, options: LowerOptions) -> None:
    known = dict.fromkeys(name for node in graph.graph.nodes for name in _enclosing_modules(node))
    for name, _ in options.module_precision:
        if name not in known:
            raise unknown_name("module", name, filter(None, known))


def _enclosing_modules(node: Node) -> list[str]:
    """Containers that are never called, such as a ModuleList, show only in the paths."""
    paths = [path.split(".") for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return [".".join(path[:end]) for path in paths for end in range(len(path) + 1)]
