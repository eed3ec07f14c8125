"""Decides the integer type of every tensor in a graph, and which tensors share a scale.

An operator that computes fixes the types of its operands and its result. Connected operators that
only move codes share one scale, whose type they take from their neighbours. A tensor has one scale
for its writer and all readers that want the same type. Calibration then finds each scale.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torchao.quantization.pt2e.quantizer import (
    DerivedQuantizationSpec,
    QuantizationAnnotation,
    SharedQuantizationSpec,
)

from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.kinds import is_float
from armsdk.lower.graph.module_precision import named_precision, precision_of
from armsdk.lower.graph.pins import float_reason, is_conversion, is_pinned_to_16_bits, is_rescaled
from armsdk.lower.quantize.operator_kinds import (
    LAYERS,
    computing_chain,
    is_other_float,
    keeps_scale,
)
from armsdk.lower.quantize.precision import ACTIVATIONS, CONFIGS, operand_spec
from armsdk.program.joint import Joint
from armsdk.spec.options import LowerOptions

aten = torch.ops.aten

Slot = Node | tuple[Node, Node]  # The result of a node, or a value and one of its readers.

_GRID_FIELDS = ("dtype", "quant_min", "quant_max", "qscheme", "ch_axis", "scale", "zero_point")


class _Scales:
    """Disjoint sets of the slots that share a scale."""

    def __init__(self) -> None:
        self._parents: dict[Slot, Slot] = {}

    def root(self, slot: Slot) -> Slot:
        while (parent := self._parents.get(slot, slot)) != slot:
            self._parents[slot] = self._parents.get(parent, parent)
            slot = parent
        return slot

    def join(self, first: Slot, *others: Slot) -> None:
        for other in others:
            self._parents[self.root(other)] = self.root(first)


class Annotation:
    def __init__(self, graph: Graph, options: LowerOptions, joint: Joint | None = None) -> None:
        self.quantized: set[Node] = set()  # All others stay float, on the CPU.
        self._graph, self._options = graph, options
        self._specs: dict[Slot, Any] = {}
        self._scales = _Scales()
        self._is_mixed = bool(options.module_precision) or any(
            map(is_pinned_to_16_bits, graph.nodes)
        )
        self._position = {node: index for index, node in enumerate(graph.nodes)}

        for node in graph.nodes:
            if node not in self.quantized:
                self._type_computation(node)
        for node in graph.nodes:
            if keeps_scale(node) and node not in self.quantized:
                self._type_movement(node)
        if self._is_mixed:
            self._fit_ports()
        for node in graph.nodes:
            self._share_with_readers(node)
        if joint:
            self._share_between_methods(joint)

    def for_torchao(self) -> Iterator[tuple[Node, QuantizationAnnotation]]:
        """The first slot of each scale states it, and the others refer to that one."""
        firsts: dict[Slot, Slot] = {}

        def stated(slot: Slot) -> Any:
            first = firsts.setdefault(self._scales.root(slot), slot)
            return self._specs[slot] if first == slot else SharedQuantizationSpec(first)

        for node in filter(self.quantized.__contains__, self._graph.nodes):
            inputs = {
                x: stated((x, node)) for x in node.all_input_nodes if (x, node) in self._specs
            }
            result = stated(node) if node in self._specs else None
            yield node, QuantizationAnnotation(inputs, result, allow_implicit_sharing=False)

    def _type_computation(self, first: Node) -> None:
        default = self._options.precision
        is_port = first.op in ("placeholder", "output")
        precision = default if is_port else precision_of(first, self._options)
        config = CONFIGS[precision]

        def may_fuse(node: Node) -> bool:
            # A ReLU only passes on a scale, so naming it alone does not part it from its layer.
            return precision == precision_of(node, self._options) or (
                precision == default and keeps_scale(node)
            )

        chain = [first] if is_port else computing_chain(first, config, may_fuse)
        self.quantized.update(chain)
        for node in chain:
            for source in filter(is_float, node.all_input_nodes):
                if source not in chain and not (is_port and float_reason(source)):
                    self._assign((source, node), _input_spec(source, node, config))
        if chain and is_float(chain[-1]) and not (is_port and _is_read_as_float(first)):
            self._assign(chain[-1], config.get_output_act_qspec(chain[-1]))

    def _assign(self, slot: Slot, spec: Any) -> None:
        if isinstance(spec, SharedQuantizationSpec):
            self._scales.join(slot, spec.edge_or_node)
            spec = self._specs.get(spec.edge_or_node)
        if spec is not None and not is_other_float(slot if isinstance(slot, Node) else slot[0]):
            self._specs[slot] = spec

    def _type_movement(self, start: Node) -> None:
        if not _float_slots(start):
            self.quantized.add(start)
            return
        group = self._connected_movements(start)
        first = min(group, key=self._position.__getitem__)
        spec = self._spec_for_group(group)
        # The items of a float operator's tuple, such as those of a sort, stay float.
        if spec is not None and any(map(is_float, first.all_input_nodes)):
            self.quantized.update(group)
            slots = [slot for node in group for slot in _float_slots(node)]
            self._specs |= dict.fromkeys(slots, spec)
            self._scales.join(*slots)

    def _connected_movements(self, start: Node) -> list[Node]:
        """Nearest first."""
        group, waiting = {start: None}, deque([start])
        while waiting:
            node = waiting.popleft()
            sources = () if is_rescaled(node) else node.all_input_nodes
            for other in (*sources, *(user for user in node.users if not is_rescaled(user))):
                if keeps_scale(other) and other not in self.quantized and other not in group:
                    group[other] = None
                    waiting.append(other)
        return list(group)

    def _spec_for_group(self, group: list[Node]) -> Any:
        """That of the nearest quantized neighbour. There is none between two float operators."""
        borders: list[Slot] = []
        for node in group:
            borders += [*node.all_input_nodes, *((node, user) for user in node.users)]
        specs = [self._specs[slot] for slot in borders if slot in self._specs]
        if specs and self._is_mixed:
            dtype = torch.int16 if self._needs_16_bits(group, borders) else torch.int8
            return next((spec for spec in specs if spec.dtype == dtype), ACTIVATIONS[dtype])
        if not specs and any(map(_is_port, borders)):
            return CONFIGS[self._options.precision].input_activation
        return next(iter(specs), None)

    def _needs_16_bits(self, group: list[Node], borders: list[Slot]) -> bool:
        """Yes if the user named one of its modules so, or 16 bits both enter and leave it."""
        if named := {named_precision(node, self._options) for node in group} - {None}:
            return "a16w8" in named
        sides: dict[bool, set[torch.dtype]] = {}
        for slot in borders:
            if slot in self._specs and not _is_port(slot):
                sides.setdefault(isinstance(slot, Node), set()).add(self._specs[slot].dtype)
        if not sides:
            return self._options.precision == "a16w8"
        return all(torch.int16 in side for side in sides.values())

    def _fit_ports(self) -> None:
        """An input takes the precision of its widest reader, and an output that of its writer."""
        for node in self._graph.find_nodes(op="placeholder"):
            wanted = {self._dtype((node, user)) for user in node.users}
            for dtype in (torch.int8, torch.int16):
                if dtype in wanted and not _is_read_as_float(node):
                    self._specs[node] = ACTIVATIONS[dtype]
        output = self._graph.output_node()
        for node in output.all_input_nodes:
            if spec := ACTIVATIONS.get(self._dtype(node)):
                self._specs[node, output] = spec

    def _dtype(self, slot: Slot) -> Any:
        return self._specs[slot].dtype if slot in self._specs else None

    def _share_with_readers(self, node: Node) -> None:
        """Between slots of unequal types the value is requantized: one RESCALE on the NPU."""
        self._share([node, *((node, user) for user in node.users if not is_rescaled(user))])

    def _share_between_methods(self, joint: Joint) -> None:
        """State has one scale. So has a layer in each method, for its stream to be stored once."""
        inputs, results = self._graph.find_nodes(op="placeholder"), results_of(self._graph)
        for tie in joint.ties:
            written = ((results[place], self._graph.output_node()) for place in tie.outputs)
            self._share([*(inputs[place] for place in tie.inputs), *written])
        twins: dict[Any, list[Any]] = defaultdict(list)
        for node in self._graph.nodes:
            if node.target in LAYERS and node.all_input_nodes[-1].op == "get_attr":
                twins[tuple(x.target for x in node.all_input_nodes[1:])].append(node)
        for layers in twins.values():
            self._share([(layer.args[0], layer) for layer in layers])
            self._share([x if x in self._specs else next(iter(x.users)) for x in layers])

    def _share(self, slots: list[Slot]) -> None:
        firsts: dict[tuple[Any, ...], Slot] = {}
        for slot in slots:
            spec = self._specs.get(slot)
            if spec is not None and not isinstance(spec, DerivedQuantizationSpec):
                grid = tuple(getattr(spec, field, None) for field in _GRID_FIELDS)
                self._scales.join(slot, firsts.setdefault(grid, slot))


def _is_read_as_float(port: Node) -> bool:
    users = port.users
    return bool(users) and (all(map(float_reason, users)) or any(map(is_conversion, users)))


def _input_spec(source: Node, reader: Node, config: Any) -> Any:
    if reader.target is aten.batch_norm.default and source in reader.args[1:5]:
        return None
    if _is_parameter(source, 1):
        return config.get_weight_qspec(reader)
    if _is_parameter(source, 2):
        # Its scale follows from that of the weights, which need one for each channel.
        return config.get_bias_qspec(reader) if _is_parameter(reader.args[1], 1) else None
    return operand_spec(config, reader, source)


def _is_parameter(node: Any, position: int) -> bool:
    return bool(node.op == "get_attr") and all(
        user.target in LAYERS and user.args[position : position + 1] == (node,)
        for user in node.users
    )


def _float_slots(node: Node) -> list[Slot]:
    operands: list[Slot] = [(source, node) for source in node.all_input_nodes if is_float(source)]
    return [*operands, node] if is_float(node) and node.users else operands


def _is_port(slot: Slot) -> bool:
    return slot.op == "placeholder" if isinstance(slot, Node) else slot[1].op == "output"
