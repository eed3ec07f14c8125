"""Puts layers together again that exporters take apart.

Each piece would be quantized by itself, which costs accuracy and cycles.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from armsdk.model.onnx.nodes import Node, Nodes, Operand, as_argument
from armsdk.program.plan import Array

_POINTWISE = (
    "Add",
    "Clip",
    "Div",
    "Erf",
    "HardSigmoid",
    "Mul",
    "Pow",
    "Sigmoid",
    "Softplus",
    "Tanh",
)
_ACTIVATIONS: tuple[tuple[str, dict[str, object]], ...] = (
    ("Gelu", {}),
    ("Gelu", {"approximate": "tanh"}),
    ("HardSwish", {}),
    ("Mish", {}),
    ("Swish", {}),
)
_MOST_PIECES = 10
_FAR = np.geomspace(8, 1e4, 16)
_PROBES = torch.tensor(np.concatenate([-_FAR, np.linspace(-8, 8, 257), _FAR]))


def with_layers_restored(graph: Nodes) -> Nodes:
    for pattern in (_activation, _attention, _layer_norm, _weight_product, _biased, _assignment):
        graph = _rewritten(graph, pattern)
    return graph


class _Context:
    def __init__(self, graph: Nodes) -> None:
        self.shapes = graph.shapes
        self.writers = {name: node for node in graph.nodes for name in node.outputs}
        outputs = (name for name in graph.outputs if isinstance(name, str))
        self.uses = Counter([*outputs, *(name for node in graph.nodes for name in node.sources)])

    def writer(self, operand: Operand, kind: str) -> Node | None:
        node = self.writers.get(operand) if isinstance(operand, str) else None
        return node if node and node.kind == kind else None

    def with_constant(self, node: Node | None, kind: str) -> tuple[Node | None, Array]:
        """Of a node with one constant operand: the writer of the other, and the constant."""
        for source, constant in (node.operands, node.operands[::-1]) if node else ():
            if isinstance(constant, np.ndarray) and (writer := self.writer(source, kind)):
                return writer, constant
        return None, np.empty(0)


def _rewritten(graph: Nodes, pattern: Callable[[Node, _Context], Node | None]) -> Nodes:
    """Offer each node to a pattern, and drop what is then unused."""
    context, nodes = _Context(graph), []
    for node in graph.nodes:
        nodes.append(pattern(node, context) or node)
        context.writers.update(dict.fromkeys(node.outputs, nodes[-1]))
    needed, kept = {name for name in graph.outputs if isinstance(name, str)}, []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.sources)
    return replace(graph, nodes=kept[::-1])


def _activation(node: Node, context: _Context) -> Node | None:
    """Known by its values, since every exporter orders the pieces in its own way."""
    if node.kind not in ("Mul", "Div"):
        return None
    argument, piece = node.outputs[0], node
    for _ in range(_MOST_PIECES):
        # Any path from the result leads to the argument.
        argument = piece.sources[0]
        values = _evaluated(node.outputs[0], argument, context, _MOST_PIECES)
        if values is not None and context.shapes[argument] == context.shapes[node.outputs[0]]:
            for kind, settings in _ACTIVATIONS:
                whole = Node(node.name, kind, (argument,), node.outputs, settings)
                if torch.allclose(values, whole.apply([_PROBES])[0], rtol=1e-6, atol=1e-6):
                    return whole
        piece = context.writers.get(argument, node)
        if piece is node or piece.kind not in _POINTWISE:
            break
    return None


def _evaluated(name: str, argument: str, context: _Context, depth: int) -> torch.Tensor | None:
    """A tensor's values where the argument holds the probes, if it depends on nothing else."""
    if name == argument:
        return _PROBES
    node = context.writers.get(name)
    if node is None or node.kind not in _POINTWISE or not depth:
        return None
    operands = []
    for position, operand in enumerate(node.operands):
        if isinstance(operand, str):
            operands.append(_evaluated(operand, argument, context, depth - 1))
        elif operand is not None and operand.size == 1 and operand.dtype.kind == "f":
            operands.append(as_argument(node.kind, node.operands, position))
        else:
            return None
        if operands[-1] is None:
            return None
    return node.apply(operands)[0].ravel()


def _attention(node: Node, context: _Context) -> Node | None:
    """PyTorch's masked attention, known by the IsNaN that gives zeros for a wholly masked row."""
    guard = context.writer(node.operands[0], "Where") if node.kind == "MatMul" else None
    if guard is None or _number(guard.operands[1]) != 0:
        return None
    test, softmax = (
        context.writer(guard.operands[i], kind) for i, kind in ((0, "IsNaN"), (2, "Softmax"))
    )
    if not (test and softmax and test.operands == softmax.outputs):
        return None
    masked = context.writer(softmax.operands[0], "Add")
    scores = context.writer((masked or softmax).operands[0], "MatMul")
    if scores is None or softmax.settings.get("axis") != -1:
        return None
    (query, first), (keys, second) = (_unscaled(operand, context) for operand in scores.operands)
    mask = masked.operands[1] if masked else None
    choice = context.writer(mask, "Where")
    if choice and list(map(_number, choice.operands[1:])) == [0, -np.inf]:
        mask = choice.operands[0]
    operands = query, keys, node.operands[1], mask
    return Node(softmax.name, "armsdk.Attention", operands, node.outputs, {"scale": first * second})


def _unscaled(operand: Operand, context: _Context) -> tuple[Operand, float]:
    product = context.writer(operand, "Mul")
    if product and (factor := _number(product.operands[1])):
        return product.operands[0], factor
    return operand, 1.0


def _number(operand: Operand) -> float | None:
    return operand.item() if isinstance(operand, np.ndarray) and operand.size == 1 else None


def _layer_norm(node: Node, context: _Context) -> Node | None:
    """(x - mean) / sqrt(mean((x - mean) ** 2) + epsilon), and then its gain."""
    if node.kind == "Mul":
        norm, gain = context.with_constant(node, "LayerNormalization")
        if norm and len(norm.operands) == 1 and _fits(norm, gain, context):
            return replace(norm, operands=(*norm.operands, gain), outputs=node.outputs)
    if node.kind != "Div":
        return None
    centred, root = (
        context.writer(node.operands[0], "Sub"),
        context.writer(node.operands[1], "Sqrt"),
    )
    variance, epsilon = context.with_constant(
        root and context.writer(root.operands[0], "Add"), "ReduceMean"
    )
    square, exponent = context.with_constant(
        variance and context.writer(variance.operands[0], "Pow"), "Sub"
    )
    mean = centred and context.writer(centred.operands[1], "ReduceMean")
    if not (centred and mean and variance and square is centred and epsilon.size == 1):
        return None
    rank = len(context.shapes[node.outputs[0]])
    axes = sorted(axis % rank for axis in mean.settings.get("axes", range(rank)))
    is_norm = (
        exponent.tolist() == 2
        and mean.sources == centred.sources[:1]
        and mean.settings == variance.settings
        and mean.settings.get("keepdims", 1)
        and axes == list(range(axes[0], rank))
    )
    settings = {"axis": axes[0], "epsilon": epsilon.item()}
    return (
        Node(node.name, "LayerNormalization", mean.operands, node.outputs, settings)
        if is_norm
        else None
    )


def _weight_product(node: Node, context: _Context) -> Node | None:
    """Only a linear layer gets a scale for each channel of its weights."""
    if node.kind not in ("Gemm", "MatMul"):
        return None
    x, weights, *bias = (operand for operand in node.operands if operand is not None)
    settings = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.settings
    if not isinstance(weights, np.ndarray) or weights.ndim != 2 or weights.dtype.kind != "f":
        return None
    weights = np.ascontiguousarray(weights if settings.pop("transB") else weights.T)
    is_plain = all(isinstance(b, np.ndarray) and b.shape == weights.shape[:1] for b in bias)
    if not is_plain or settings != {"alpha": 1, "beta": 1, "transA": 0}:
        return None
    return Node(node.name, "armsdk.Linear", (x, weights, *bias), node.outputs)


def _biased(node: Node, context: _Context) -> Node | None:
    for kind in ("armsdk.Linear", "LayerNormalization") if node.kind == "Add" else ():
        layer, bias = context.with_constant(node, kind)
        if layer and len(layer.operands) == 2 and _fits(layer, bias, context):
            return replace(layer, operands=(*layer.operands, bias), outputs=node.outputs)
    return None


def _assignment(node: Node, context: _Context) -> Node | None:
    """Exporters write x[:, 2:5] = y as a list of each place that it covers."""
    is_plain = node.kind == "ScatterND" and node.settings.get("reduction", "none") == "none"
    places = node.operands[1] if is_plain else None
    if not isinstance(places, np.ndarray) or not places.size:
        return None
    shape, rows = context.shapes[node.outputs[0]], places.reshape(-1, places.shape[-1])
    rows = rows % shape[: rows.shape[1]]
    sides = [range(side.min(), side.max() + 1) for side in rows.T]
    if len(rows) != math.prod(map(len, sides)) or (rows != list(itertools.product(*sides))).any():
        return None
    operands = node.operands[0], node.operands[2]
    return Node(node.name, "armsdk.Assign", operands, node.outputs, {"sides": sides})


def _fits(layer: Node, parameter: Array, context: _Context) -> bool:
    """Whether a gain or bias has the shape of the layer's own, and nothing needs it without."""
    shape = context.shapes[layer.outputs[0]][layer.settings.get("axis", -1) :]
    return parameter.shape == shape and context.uses[layer.outputs[0]] == 1
