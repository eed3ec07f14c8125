"""Where in the user's model a graph node came from."""

import re
from pathlib import PurePath
from typing import Any

import torch
from torch.fx import GraphModule, Node

_FRAME = re.compile(r'File "([^"<][^"]*)", line (\d+)')  # Generated code has names in <>.
_TORCH = PurePath(torch.__file__).parent
_ARM_PASSES = "executorch/backends/arm/"
_TAG = "armsdk_float_node:"
_INHERITED_TRACE = "armsdk_stack_trace"


def track_origins(module: GraphModule) -> None:
    """Let the nodes that replace another inherit its origin, which Arm's passes often drop."""
    module._register_erase_node_hook(_bequeath)


def settle_origins(module: GraphModule) -> None:
    """Give each remaining node the origin of its reader, in the fields that export keeps."""
    for node in reversed(module.graph.nodes):
        if _is_orphan(node) and node.users:
            _inherit(node, next(iter(node.users)))
        if _INHERITED_TRACE in node.meta:
            node.meta["stack_trace"] = _stack_trace(node.meta)


def _bequeath(erased: Node) -> None:
    if erased.op == "call_function" and not _is_orphan(erased):
        for direction in ("prev", "next"):
            heir = getattr(erased, direction)
            while _is_orphan(heir):
                _inherit(heir, erased)
                heir = getattr(heir, direction)


def _is_orphan(node: Node) -> bool:
    is_known = "nn_module_stack" in node.meta and _stack_trace(node.meta)
    return node.op == "call_function" and not is_known


def _inherit(heir: Node, source: Node) -> None:
    if "nn_module_stack" in source.meta:
        heir.meta.setdefault("nn_module_stack", source.meta["nn_module_stack"])
        heir.meta[_INHERITED_TRACE] = _stack_trace(source.meta)


def _stack_trace(meta: dict[str, Any]) -> str:
    return str(meta.get(_INHERITED_TRACE) or meta.get("stack_trace") or "")


def tag_nodes(module: GraphModule) -> None:
    """Write each node's name into its module stack, which passes hand down to what they make."""
    for node in module.graph.nodes:
        if stack := node.meta.get("nn_module_stack"):
            node.meta["nn_module_stack"] = {
                **stack,
                _TAG + node.name: next(reversed(stack.values())),
            }


def tag_of(node: Node) -> str | None:
    """The name of the tagged node that this one came from."""
    tags = (key for key in node.meta.get("nn_module_stack", ()) if key.startswith(_TAG))
    return next((tag.removeprefix(_TAG) for tag in tags), None)


def module_path(node: Node) -> str:
    """The name of the innermost module, as named_modules() gives it. The model itself has ""."""
    stack = node.meta.get("nn_module_stack")
    return str(next(reversed(stack.values()))[0]) if stack else ""


def source_line(node: Node) -> str:
    """file:line of the innermost frame, preferring the user's own code to PyTorch's."""
    found = [(PurePath(file), line) for file, line in _FRAME.findall(_stack_trace(node.meta))]
    frames = [(path, line) for path, line in found if _ARM_PASSES not in path.as_posix()]
    if not frames:
        return ""
    own = [(path, line) for path, line in frames if not path.is_relative_to(_TORCH)]
    path, line = (own or frames)[-1]
    return f"{path.name}:{line}"


def operator_name(node: Node) -> str:
    """For example "aten::add", in any dialect."""
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else getattr(node.target, "__name__", node.target))


def describe(node: Node) -> str:
    """Name a node for an error message."""
    module, source = module_path(node), source_line(node)
    text = operator_name(node)
    if module:
        text += f" in {module}"
    return f"{text} ({source})" if source else text
