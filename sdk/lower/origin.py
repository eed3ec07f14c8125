"""Where in the user's model a graph node came from."""

import re
from pathlib import PurePath

from torch.fx import Node

_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+)')
_LIBRARIES = {"torch", "torchao", "executorch"}


def module_path(node: Node) -> str:
    """The name of the innermost module, as named_modules() gives it. The model itself has ""."""
    stack = node.meta.get("nn_module_stack")
    return str(next(reversed(stack.values()))[0]) if stack else ""


def source_line(node: Node) -> str:
    """file:line of the innermost frame, preferring the user's own code to PyTorch's."""
    frames = [
        (PurePath(match["file"]), match["line"])
        for match in _FRAME.finditer(node.meta.get("stack_trace") or "")
        if not match["file"].startswith("<")
    ]
    own = [frame for frame in frames if _LIBRARIES.isdisjoint(frame[0].parts)]
    if not frames:
        return ""
    path, line = own[-1] if own else frames[0]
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
