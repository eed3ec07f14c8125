"""Cuts a program before torchvision's non-maximum suppression, which the firmware does itself."""

import operator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils import _pytree as pytree

from armsdk.errors import InputError
from armsdk.stages.boxes import Rules
from armsdk.stages.heads import MOST_KEPT, Suppression, changed_after_error

aten = torch.ops.aten

_SELECTIONS = (
    *("_assert_tensor_metadata", "alias", "cat", "clone", "contiguous", "getitem", "index"),
    *("index_select", "reshape", "select", "slice", "squeeze", "stack", "to", "unsqueeze", "view"),
)


def _name(node: Any) -> str:
    return str(getattr(getattr(node, "target", None), "__name__", "")).partition(".")[0]


def without_nms(program: ExportedProgram) -> tuple[ExportedProgram, Suppression | None]:
    if not any(str(node.target) == "torchvision.nms.default" for node in program.graph.nodes):
        return program, None
    module = program.module(check_guards=False)
    nms, *others = (node for node in module.graph.nodes if _name(node) == "nms")
    if others:
        raise InputError("The model calls nms more than once. Give one call all the boxes.")
    most = _most_boxes(nms)
    boxes, scores, overlap = nms.args
    # batched_nms moves each class to a place of its own.
    is_by_class = _name(boxes) == "add" and _name(boxes.args[1]) in ("unsqueeze", "slice")
    is_by_class = is_by_class and any(
        _name(x) == "max" and not x.args[1:] for x in _before(boxes.args[1])
    )
    boxes, _ = _unmasked(boxes.args[0] if is_by_class else boxes)
    scores, mask = _unmasked(scores)
    is_test = mask and _name(mask) in ("gt", "ge") and mask.args[0] is scores
    if mask and not (is_test and isinstance(mask.args[1], int | float) and 0 <= mask.args[1] < 1):
        raise InputError("The boxes of nms must be chosen by `scores > number` alone, from 0 to 1.")
    axis = -1
    if scores.target is operator.getitem and _name(scores.args[0]) == "max":
        scores, axis = scores.args[0].args[:2]
        axis = -1 if axis in (-1, scores.meta["val"].dim() - 1) else 0
    elif is_by_class:
        raise InputError("The classes of batched_nms must come from `scores.max(dim)`.")
    threshold = mask.args[1] - 1e-7 * (_name(mask) == "ge") if mask else 0
    rules = Rules(
        threshold=max(threshold, 0),
        overlap=overlap,
        most=most,
        has_corners=True,
        across_classes=not is_by_class,
    )

    module.graph.output_node().args = ((boxes, scores),)
    needed = _before(module.graph.output_node())
    for node in reversed(module.graph.nodes):
        if node not in needed and node.op not in ("placeholder", "output"):
            module.graph.erase_node(node)
    module.graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    example = tuple(pytree.tree_leaves(program.example_inputs))
    return torch.export.export(module, example), Suppression(rules, class_axis=axis)


def _before(node: Node) -> set[Node]:
    found: set[Node] = set()
    waiting = [node]
    while waiting:
        new = set(waiting.pop().all_input_nodes) - found
        found |= new
        waiting += new
    return found


def _unmasked(node: Any) -> tuple[Any, Any]:
    if (
        _name(node) == "index"
        and len(node.args[1]) == 1
        and node.args[1][0].meta["val"].dtype == torch.bool
    ):
        return node.args[0], node.args[1][0]
    return node, None


def _most_boxes(nms: Node) -> int:
    """Raises if the model does more with them than to pick them."""
    after, most = {nms}, MOST_KEPT
    for node in nms.graph.nodes:
        is_tensor = isinstance(node.meta.get("val"), torch.Tensor) and node.op == "call_function"
        if is_tensor and after.intersection(node.all_input_nodes):
            if _name(node) not in _SELECTIONS:
                raise changed_after_error(_name(node))
            after.add(node)
            end = (
                node.args[3]
                if _name(node) == "slice" and node.args[0] is nms and node.args[3:]
                else None
            )
            most = min(most, end) if isinstance(end, int) and end > 0 else most
    return most
