"""The places where a mask's huge value enters a graph."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import Replacement, add_weight, constant_value
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.masks.depth import HIDDEN
from armsdk.lower.rewrite.masks.values import Samples, values_of

aten = torch.ops.aten

COMPARISONS = kinds.families(kinds.COMPARISONS)
MAXIMA = (
    *(aten.amax, aten.max, aten.argmax, aten.max_pool1d, aten.max_pool2d, aten.max_pool3d),
    *(aten.max_pool2d_with_indices, aten.adaptive_max_pool1d, aten.adaptive_max_pool2d),
)
MINIMA = (aten.amin, aten.min, aten.argmin)
SOFTMAXES = kinds.families(kinds.SOFTMAXES | {"logsumexp"})
EXPONENTIALS = (aten.exp, aten.sigmoid)
LAYERS = kinds.families(kinds.LAYERS | kinds.PRODUCTS | {"scaled_dot_product_attention"})

_FILLS = (
    *(aten.where, aten.masked_fill, aten.full, aten.full_like, aten.new_full, aten.fill),
    *(aten.pad, aten.constant_pad_nd),
)
# These only react to a mask's value, as in max(scores + mask, finfo.min).
_FOLLOWERS = (
    *(aten.clamp, aten.clamp_min, aten.clip, aten.maximum, aten.minimum, *COMPARISONS),
    *(aten.max.other, aten.min.other),
)
_LARGEST_VISIBLE = 1e3  # Data that runs on from here to a mask's depth is no mask.
_MOST_DEPTHS = 4  # Sums of masks have a few huge values. Huge data has many.


@dataclass(frozen=True)
class MaskSource:
    """A number among the arguments of `node`, or else the huge elements of its value."""

    node: Node
    position: int | None = None

    @property
    def follows(self) -> bool:
        readers = self.node.users if self.position is None else [self.node]
        return all(is_any(reader, _FOLLOWERS) for reader in readers)

    def arguments_at(self, depth: float) -> tuple[Any, ...]:
        arguments: list[Any] = list(self.node.args)
        if self.position is not None:
            arguments[self.position] = math.copysign(depth, arguments[self.position])
        return tuple(arguments)

    def value_at(self, value: Tensor, depth: float) -> Tensor:
        return torch.where(_is_huge(value), value.sign() * depth, value)

    def set_depth(self, module: GraphModule, depth: float) -> None:
        node, readers = self.node, list(self.node.users)
        if self.position is not None:
            node.args = self.arguments_at(depth)
            return
        first = min(readers)
        if (value := constant_value(module, node)) is not None:
            shallow = add_weight(module, first, self.value_at(value, depth))
        else:
            shallow = Replacement(module, first)(aten.clamp.default, node, -depth, depth)
        for reader in readers:
            reader.replace_input_with(node, shallow)


def find_sources(module: GraphModule, samples: Samples) -> list[MaskSource]:
    sources = [
        source for node in module.graph.nodes for source in _candidates(module, node, samples)
    ]
    # A product or a logarithm is a mask only if it is of truth values.
    switches = {
        source: source.node.all_input_nodes[0]
        for source in sources
        if is_any(source.node, (aten.mul, aten.log))
    }
    for values in values_of(module, switches.values(), samples) if switches else ():
        for source, switch in list(switches.items()):
            if not torch.isin(values[switch].float().abs(), torch.tensor([0.0, 1.0])).all():
                sources.remove(source)
                del switches[source]
        if not switches:
            break
    return sources if any(not source.follows for source in sources) else []


def reach(start: Node) -> set[Node]:
    """The nodes that a mask's value may flow through, and those that end its way."""
    found, waiting = {start}, [start]
    while waiting:
        for user in waiting.pop().users.keys() - found:
            if user.op != "output":
                found.add(user)
                waiting += [] if is_sink(user) else [user]
    return found


def is_sink(node: Node) -> bool:
    """Whether its result is the same for every mask that is deep enough, if it is for any."""
    ends = (*MAXIMA, *MINIMA, *SOFTMAXES, *EXPONENTIALS, *LAYERS)
    value = node.meta.get("val")
    is_float = isinstance(value, list | tuple) or _is_float(value)
    return not is_float or (is_any(node, ends) and not is_any(node, _FOLLOWERS))


def _candidates(module: GraphModule, node: Node, samples: Samples) -> Iterator[MaskSource]:
    if not node.users or not (_is_float(node.meta.get("val")) or is_any(node, COMPARISONS)):
        return
    if node.op == "placeholder":
        if any(is_any(x, (aten.conv1d, aten.conv2d, aten.linear)) for x in reach(node)):
            return  # It is data, and a data set may take long to read.
        index = module.graph.find_nodes(op="placeholder").index(node)
        yield from [MaskSource(node)] if _is_mask(sample[index] for sample in samples) else []
    elif node.op == "get_attr":
        yield from [MaskSource(node)] if _is_mask([constant_value(module, node)]) else []
    elif node.target is aten.log.default:
        if any(is_any(user, SOFTMAXES) for user in reach(node)):
            yield MaskSource(node)
    elif is_any(node, (aten.mul, *_FILLS, *_FOLLOWERS)):
        huge = [i for i, x in enumerate(node.args) if isinstance(x, int | float) and _is_huge(x)]
        yield from (MaskSource(node, position) for position in huge[:1])


def _is_mask(tensors: Iterable[Any]) -> bool:
    depths: set[float] = set()
    for tensor in tensors:
        if tensor.numel() and max(map(abs, tensor.aminmax())) > _LARGEST_VISIBLE:
            if ((tensor.abs() > _LARGEST_VISIBLE) & ~_is_huge(tensor)).any():
                return False
            depths.update(tensor[_is_huge(tensor)].unique().tolist())
            if len(depths) > _MOST_DEPTHS:
                return False
    return bool(depths)


def _is_huge(value: Any) -> Any:
    return abs(value) >= -HIDDEN


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
