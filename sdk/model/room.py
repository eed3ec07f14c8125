"""Refuses a model that cannot fit the board, before minutes are spent on lowering it.

Every size here is a lower bound, so that no model is refused that would have fitted. Vela streams
most tensors through small buffers and compresses weights, so only what it cannot shrink counts.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import Node

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.model.exported import Model
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import STRIP_COUNTS, Io
from armsdk.support.sizes import format_size

aten = torch.ops.aten

_CONVOLUTIONS = (aten.conv2d.default, aten.conv2d.padding)
_WEIGHTED = (*_CONVOLUTIONS, aten.conv1d.default, aten.conv1d.padding, aten.linear.default)
# Within these, every Ethos-U runs a convolution.
_LARGEST_KERNEL, _LARGEST_STRIDE, _LARGEST_EXTENT = 8, 3, 1 << 16
_SAMPLED_CHANNELS = 64
# Vela's coder adapts as it goes, so it may beat the entropy of a whole channel by a little.
_SHARE_OF_ENTROPY = 0.85
_LEAST_BITS = 1  # For each weight. With fewer, a layer that is not sparse is ruined.


class Need(NamedTuple):
    what: str
    size: int
    memories: tuple[str, ...]  # It must lie whole in one of these.


def refuse_if_too_large(model: Model, board: Board, io: Io) -> None:
    for what, size, memories in least_needs(model, board, io):
        name = max(memories, key=lambda memory: board.memory[memory].size)
        if size > (room := board.memory[name].size):
            raise InputError(
                f"The model does not fit {name} on {board.name}: it needs at least {size:,} bytes "
                f"({format_size(size)}) for {what}, and there are {room:,} ({format_size(room)}). "
                "Make the model or its input smaller, or use a board with more memory."
            )


def least_needs(model: Model, board: Board, io: Io) -> Iterator[Need]:
    sram, external = board.placement.sram, board.placement.external
    ram = (sram, external) if board.external.writable else (sram,)
    graph = _Graph(model.program)
    for node in graph.ports:
        is_float = io == "float" and _value(node).dtype == torch.float32
        yield Need(graph.describe(node), _count(node) * (4 if is_float else 1), ram)
    if model.is_quantized:  # Its own quantization says what runs on the NPU.
        return
    npu_ram = ram if MemoryMode.DEDICATED_SRAM in board.memory_modes else (sram,)
    for node in graph.whole_on_the_npu():
        yield Need(f"{graph.describe(node)} at 8 bits", _count(node), npu_ram)
    for node in graph.averaged_all_over():
        # Vela's cascades end there. It is whole in external memory, or cut into strips in SRAM.
        if external not in npu_ram or _count(node) > board.external.size:
            what = f"even one strip of {graph.describe(node)} ({format_size(_count(node))} whole)"
            yield Need(what, _count(node) // max(STRIP_COUNTS), (sram,))

    layers = [node for node in graph.varying if node.target in _WEIGHTED]
    yield from graph.weights_need(layers, (sram, external), board)
    if board.memory_modes == (MemoryMode.SRAM_ONLY,):
        yield from graph.weights_need(filter(_runs_on_any_npu, layers), (sram,), board)


class _Graph:
    def __init__(self, program: ExportedProgram) -> None:
        signature, nodes = program.graph_signature, list(program.graph.nodes)
        self._weights = {
            name: program.state_dict[key] for name, key in signature.inputs_to_parameters.items()
        }
        inputs, outputs = signature.user_inputs, signature.user_outputs
        self._inputs = [node for node in nodes if node.name in inputs]
        self._outputs = [node for node in nodes if node.name in outputs]
        varying, needed = set(self._inputs), set(self._outputs)
        for node in nodes:
            if varying.intersection(node.all_input_nodes):
                varying.add(node)
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
        # What is constant is folded, and what no output needs is dropped.
        self.varying = dict.fromkeys(node for node in nodes if node in varying and node in needed)
        ports = (*self._inputs, *self._outputs)
        self.ports = [node for node in ports if node in self.varying and _count(node)]

    def describe(self, node: Node) -> str:
        shape = list(_value(node).shape)
        if node in self._inputs or node in self._outputs:
            return f"its {'input' if node in self._inputs else 'output'} {shape}"
        path, _ = next(reversed((node.meta.get("nn_module_stack") or {}).values()), ("", None))
        return f"the result {shape} of layer {path or node.name}"

    def whole_on_the_npu(self) -> Iterator[Node]:
        """A stream's own inputs and outputs are whole."""
        layers = list(filter(_runs_on_any_npu, self.varying))
        read = self._of_one_size_before(layer.all_input_nodes[0] for layer in layers)
        yield from filter(read.__contains__, self._inputs)
        yield from filter(self._of_one_size_before(self._outputs).__contains__, layers)

    def averaged_all_over(self) -> Iterator[Node]:
        averaged = (node.all_input_nodes[0] for node in filter(self._averages_all, self.varying))
        found = self._of_one_size_before(averaged)
        return (node for node in self.varying if node in found and _runs_on_any_npu(node))

    def weights_need(
        self, layers: Iterable[Node], memories: tuple[str, ...], board: Board
    ) -> Iterator[Need]:
        named = (self._weights.get(n.all_input_nodes[1].name) for n in layers if _keeps_weights(n))
        # Equal weights are stored once.
        weights = {_fingerprint(w): w for w in named if w is not None and w.numel()}.values()
        count = sum(weight.numel() for weight in weights)
        if count > max(board.memory[name].size for name in memories):
            size = int(count * _LEAST_BITS / 8)
            size = min(size, sum(map(least_compressed_size, weights)))
            yield Need(f"its {count:,} weights, even coarse and compressed", size, memories)

    def _of_one_size_before(self, ends: Iterable[Node]) -> set[Node]:
        """Wherever among these the NPU's part ends, a tensor of that size is handed over."""
        found = set(ends)
        for node in filter(found.__contains__, reversed(self.varying)):
            found.update(x for x in node.all_input_nodes if _count(x) == _count(node))
        return found

    def _averages_all(self, node: Node) -> bool:
        is_average = node.target in (aten.mean.dim, aten.adaptive_avg_pool2d.default)
        if not is_average:
            return False
        shape = _value(node.all_input_nodes[0]).shape
        return len(shape) == 4 and _count(node) == shape[1]


def least_compressed_size(weight: Tensor) -> int:
    """From the 8-bit codes of some channels. Zeros count as free, since Vela codes their runs."""
    channels = weight.detach().flatten(1)
    sampled = channels[:: math.ceil(len(channels) / _SAMPLED_CHANNELS)].float().numpy()
    bits = 0.0
    for channel in sampled:
        peak = np.abs(channel).max()
        codes = np.rint(channel / peak * 127) if 0 < peak < np.inf else np.zeros(0)
        if (codes := codes[codes != 0]).size:
            counts = np.unique(codes, return_counts=True)[1]
            entropy = -np.sum(counts * np.log2(counts / codes.size))
            bits += min(entropy, np.sum(2 + np.log2(np.abs(codes))))
    return int(_SHARE_OF_ENTROPY * bits / 8 * len(channels) / len(sampled))


def _value(node: Node) -> Tensor:
    value: Tensor = node.meta["val"]
    return value


def _count(node: Node) -> int:
    value = node.meta.get("val")
    is_fixed = isinstance(value, Tensor) and all(isinstance(n, int) for n in value.shape)
    return _value(node).numel() if is_fixed else 0


def _fingerprint(weight: Tensor) -> bytes:
    return weight.detach().flatten()[:: weight.numel() // 1024 + 1].float().numpy().tobytes()


def _keeps_weights(layer: Node) -> bool:
    """A layer whose result is cut down may lose channels when it is rewritten."""
    return len(layer.all_input_nodes) > 1 and all(
        user.op == "output" or user.target not in (aten.slice.Tensor, aten.select.int)
        for user in layer.users
    )


def _runs_on_any_npu(node: Node) -> bool:
    if node.target not in _CONVOLUTIONS or len(node.all_input_nodes) < 2:
        return False
    image, weight = map(_value, node.all_input_nodes[:2])
    given: list[Any] = list(node.args[3:])
    stride, _, dilation, groups = given + [[1], [0], [1], 1][len(given) :]
    return bool(
        node.all_input_nodes[1].op == "placeholder"
        and (image.dim(), image.shape[0], image.dtype) == (4, 1, torch.float32)
        and max(*image.shape, weight.shape[0]) <= _LARGEST_EXTENT
        and max(weight.shape[2:]) <= _LARGEST_KERNEL
        and max(stride) <= _LARGEST_STRIDE
        and max(dilation) == 1
        and (groups == 1 or groups == image.shape[1] == weight.shape[0])
    )
