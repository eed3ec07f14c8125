"""A model's own arithmetic on a raw input, such as removing a window's mean and adding it back.

No weights follow at once that could undo a change of the input's columns, and rounding them to one
grid would lose what the arithmetic is after. So the CPU does it, in float.
"""

from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.module_precision import names_any
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.scales.moves import is_float32, operands, reached, readers
from armsdk.lower.rewrite.scales.pools import is_pool
from armsdk.lower.rewrite.scales.ports import Ports
from armsdk.lower.rewrite.scales.spreads import Samples, Spreads, doubt, is_lossy
from armsdk.spec.options import LowerOptions, Precision

_REASON = (
    "It computes on an input that has a large offset, or columns of different scales. "
    "Naming its module in --module-precision moves it."
)
# 16 bits can lose five more, and the CPU is slow.
_SPARE_CODES: dict[Precision, int] = {"int8": 1, "a16w8": 32}
_ARITHMETIC = frozenset(("add", "sub", "rsub", "mul", "div"))
_STATISTICS = frozenset(("mean", "sum", "var", "amax", "amin", "abs", "pow", "sqrt", "rsqrt"))
_NORMS = frozenset(("group_norm", "instance_norm", "layer_norm"))


def convert_raw_arithmetic(ports: Ports, samples: Samples, options: LowerOptions) -> list[int]:
    """Gives the positions of the inputs on which the CPU now computes."""
    head = ports.head()
    prepared = _prepared(ports, head)
    # Pools and constant terms alone are cheaper to mend in the weights of the layer behind them.
    steps = [x for x in sorted(prepared - head) if not (ports.is_plain(x) or is_pool(x))]
    if not (feeding := _feeding_layers(ports, prepared)):
        return []
    tail = ports.tail(prepared, _is_arithmetic)
    before = feeding.intersection(steps)
    after = {x for x in tail if _is_arithmetic(x) and prepared.intersection(operands(x))}

    def sources(node: Node) -> list[Node]:
        return [x for x in operands(node) if x in prepared and node not in head]

    given = reached(before | after, sources) & head
    if not given or not samples:
        return []
    spreads = Spreads(ports.module, given, samples, ports.state_count)
    starts = (x for x in given if _is_raw(x, spreads, options.precision))
    raw = reached(starts, lambda x: prepared.intersection(readers(x)))
    after = {x for x in after if raw.intersection(operands(x))}
    converted = reached((before & raw) | after, lambda x: ports.upstream(x, prepared))
    converted |= reached(after, lambda x: tail.intersection(readers(x)))
    if names_any(converted - head, options):
        return []
    mended = ports.inputs_among(converted)
    for node in sorted(converted):
        if node.op != "placeholder":
            ports.convert(node, _REASON)
    return mended


def _is_arithmetic(node: Node) -> bool:
    return kinds.kind(node) in _ARITHMETIC and is_float32(node) and not float_reason(node)


def _prepared(ports: Ports, head: set[Node]) -> set[Node]:
    """What is computed from the inputs before any layer."""
    found = set(head)
    for node in ports.module.graph.nodes:
        sources = {x for x in operands(node) if x.op != "get_attr"}
        if sources and sources <= found and is_float32(node) and not float_reason(node):
            is_step = kinds.kind(node) in _ARITHMETIC | _STATISTICS | _NORMS
            if is_step or ports.is_plain(node):
                found.add(node)
    return found


def _feeding_layers(ports: Ports, prepared: set[Node]) -> set[Node]:
    """A model without layers is nothing but its arithmetic, which belongs on the NPU."""
    layers = kinds.LAYERS | kinds.RECURRENT | kinds.PRODUCTS | {"lstm_cell"}
    found = [x for x in ports.module.graph.nodes if kinds.kind(x) in layers and x not in prepared]
    return reached(found, lambda node: node.all_input_nodes) & prepared


def _is_raw(node: Node, spreads: Spreads, precision: Precision) -> bool:
    _, widths = spreads[node].centre_and_width()
    return is_lossy(spreads[node].span / _SPARE_CODES[precision], widths * doubt(spreads.count))
