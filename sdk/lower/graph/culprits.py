"""Finds the operators on which a stage fails, so that the CPU can take them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

from torch import Tensor
from torch.fx import Node, map_arg

from armsdk.lower.graph.editing import DEQUANTIZE, DEQUANTIZE_CHANNELS, QUANTIZE
from armsdk.lower.graph.failures import summary_of

T = TypeVar("T")

Excluded = Mapping[str, str]  # By the name of a node, the reason to keep it from the stage.

_CONVERSIONS = (QUANTIZE, DEQUANTIZE, DEQUANTIZE_CHANNELS)
# A stage that fails in more ways than this is itself broken, and each search costs many attempts.
_MOST_SEARCHES = 8


class CannotRunError(Exception):
    """A stage says in its own words why it cannot take a graph."""


def without_culprits(nodes: Sequence[Node], attempt: Callable[[Excluded], T]) -> T:
    """Give the first `attempt` that succeeds, which normally is the one that excludes nothing.

    Raises the error of that one if no exclusion helps.
    """
    suspects = [x for x in nodes if x.op == "call_function" and x.target not in _CONVERSIONS]
    excluded: dict[str, str] = {}
    errors: list[Exception] = []
    while True:
        try:
            return attempt(excluded)
        except MemoryError:
            raise
        except Exception as error:
            errors.append(error)
        found = len(errors) <= _MOST_SEARCHES and _bisect(suspects, excluded, attempt, errors[-1])
        if not found:
            raise errors[0]
        position, error_there = found
        culprit, later = suspects[position], suspects[position + 1 :]
        # Networks repeat their blocks, and a search for each repeat would take too long.
        twins = [node for node in later if _signature(node) == _signature(culprit)]
        excluded |= {node.name: _reason(error_there) for node in (culprit, *twins)}
        suspects = [node for node in later if node.name not in excluded]


def _bisect(
    suspects: Sequence[Node],
    excluded: Excluded,
    attempt: Callable[[Excluded], object],
    error: Exception,
) -> tuple[int, Exception] | None:
    """The end of the shortest run of leading suspects that fails, and how it fails."""
    passing, failing, count = -1, len(suspects), 0
    while failing - passing > 1:
        try:
            attempt({**excluded, **{node.name: "On trial." for node in suspects[count:]}})
            passing = count
        except Exception as raised:
            failing, error = count, raised
        count = (passing + failing) // 2
    return (passing, error) if passing >= 0 else None


def _signature(node: Node) -> Hashable:
    def described(operand: Node) -> str:
        while operand.all_input_nodes and (
            "val" not in operand.meta or operand.target in _CONVERSIONS
        ):
            operand = operand.all_input_nodes[0]
        value = operand.meta.get("val")
        if operand.op == "get_attr":  # Rounded weights have no `val`.
            value = attrgetter(str(operand.target))(operand.graph.owning_module)
        return str((operand.op, list(value.shape)) if isinstance(value, Tensor) else operand.target)

    grids = [str(x.args[-1]) for x in node.all_input_nodes if x.target in _CONVERSIONS]
    return node.target, repr(map_arg((node.args, node.kwargs), described)), *grids


def _reason(error: Exception) -> str:
    if isinstance(error, CannotRunError):
        return str(error)
    return f"The Arm backend fails on it ({summary_of(error)})."
