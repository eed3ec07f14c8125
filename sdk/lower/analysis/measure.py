"""The error of each quantized tensor: in all, its own, and what that does to the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.analysis.float_run import FloatRun
from armsdk.lower.analysis.groups import group_of, layer_of
from armsdk.lower.analysis.integer_run import IntegerRun
from armsdk.lower.analysis.taps import Tap, find_taps
from armsdk.lower.emit.backend import LocatedTosaBackend
from armsdk.lower.graph.capture import as_tensors
from armsdk.lower.graph.kinds import is_float
from armsdk.lower.graph.origin import module_path, operator_name
from armsdk.lower.graph.retrace import working_copy
from armsdk.lower.graph.varying import varying_nodes
from armsdk.lower.partition import delegate_model
from armsdk.lower.prepare import prepare_model
from armsdk.lower.quantize import Quantized
from armsdk.lower.rewrite.masks.depth import HIDDEN
from armsdk.lower.source import Source
from armsdk.program.plan import Sample
from armsdk.reference.signal import Signal
from armsdk.spec.options import LowerOptions

_MASK_RATIO = 16  # Also what a mask may have been scaled down by.

Values = dict[Node, list[Tensor]]  # For each tapped node, its value in each sample.


@dataclass(frozen=True)
class Measurement:
    """The operators between one quantized tensor and those before it."""

    name: str  # The module that computes it, or the input's name.
    position: int  # In the graph.
    operators: tuple[str, ...]  # That module's, and those fused into them.
    fused: tuple[str, ...]  # The modules of those operators.
    modules: tuple[str, ...]  # Those that decide its precision. Empty for an input.
    feeds: tuple[int, ...]  # The measurements that read its result.
    bits: int | None  # None for an operator that has no quantized result of its own.
    sqnr_db: float | None
    own_sqnr_db: float | None
    output_noise: float  # Relative noise power at the outputs, with its own error alone.
    clipped: float


def measure_layers(
    source: Source, result: Quantized, samples: Sequence[Sample]
) -> list[Measurement]:
    float_module, quantized = (
        prepare_model(source.program, source.passes),
        working_copy(result.graph),
    )
    taps = find_taps(float_module, quantized, result.gains)
    # With each tap as an output, the integer graph gives them in the model's own layout.
    output = quantized.graph.output_node()
    with quantized.graph.inserting_before(output):
        # A dequantize that feeds an output stays on the CPU, so its other readers keep their own.
        copies = [quantized.graph.node_copy(tap.dequantized) for tap in taps]
    output.args = ((*copies, *output.all_input_nodes),)
    edge = delegate_model(quantized, source.spec, LowerOptions(), LocatedTosaBackend).program
    tensors = list(as_tensors(samples))
    with torch.no_grad():
        integer_run = IntegerRun(edge.module(check_guards=False))
        runs = [integer_run.run(*sample) for sample in tensors]
    integer = {tap.float_node: [run[i] / tap.gain for run in runs] for i, tap in enumerate(taps)}
    for node, values in integer.items():
        if node.target is torch.ops.aten.embedding.default:  # Arm looks up a flat list of ids.
            integer[node] = [value.reshape(node.meta["val"].shape) for value in values]
    return _compare(float_module, taps, integer, tensors)


def _compare(
    module: GraphModule, taps: list[Tap], integer: Values, samples: list[tuple[Tensor, ...]]
) -> list[Measurement]:
    run = FloatRun(module, integer, samples)
    exact: Values = {node: [] for node in integer}
    local: Values = {node: [] for node in integer}

    def record(_: int, node: Node, value: Tensor) -> Tensor:
        exact[node].append(value.clone())
        return value

    def substitute(sample: int, node: Node, value: Tensor) -> Tensor:
        local[node].append(value.clone())
        return integer[node][sample].clone() if node in comparable else value

    exact_outputs = run.outputs(record)
    alike = {n for n in integer if exact[n] and exact[n][0].shape == integer[n][0].shape}
    masked = {
        x.float_node for x in taps if x.float_node in alike and _is_masked(x, exact[x.float_node])
    }
    comparable = alike - masked
    run.outputs(substitute)

    def output_noise(alone: Node) -> float:
        def disturb(sample: int, node: Node, value: Tensor) -> Tensor:
            return value + (integer[node][sample] - local[node][sample]) if node is alone else value

        columns = zip(*run.outputs(disturb), strict=True), zip(*exact_outputs, strict=True)
        ratios = (_sqnr(got, wanted) for got, wanted in zip(*columns, strict=True))
        return sum(10 ** (-ratio / 10) for ratio in ratios if ratio is not None)

    taps = [tap for tap in taps if tap.float_node in comparable]
    groups = {tap.float_node: group_of(tap.float_node, comparable) for tap in taps}
    inputs = list(module.graph.find_nodes(op="placeholder"))
    positions = {node: index for index, node in enumerate(module.graph.nodes)}
    varying = {x for x in varying_nodes(module) if x.op == "call_function" and x.users}
    left = set(varying)
    measurements = []
    for tap in taps:
        node, group = tap.float_node, groups[tap.float_node]
        layer = layer_of([part for part in group if part in varying or part is node])
        left -= set(layer)
        values = torch.stack(exact[node]) * tap.gain
        slack = (tap.high - tap.low) / 2**tap.bits
        outside = (values < tap.low - slack) | (values > tap.high + slack)
        readers = (set(node.users) & set(other) for other in groups.values())
        measurements.append(
            Measurement(
                name=module_path(layer[0]) if layer else f"input_{inputs.index(node)}",
                position=positions[node],
                operators=_names(layer),
                fused=tuple(map(module_path, layer)),
                modules=tuple(
                    dict.fromkeys(module_path(x) for x in group if is_float(x) or x is node)
                ),
                feeds=tuple(index for index, shared in enumerate(readers) if shared),
                bits=tap.bits,
                sqnr_db=_sqnr(integer[node], exact[node]),
                own_sqnr_db=_sqnr(integer[node], local[node]),
                output_noise=output_noise(node),
                clipped=outside.float().mean().item(),
            )
        )
    return measurements + [_unmeasured(node, positions[node]) for node in sorted(left) if taps]


def _is_masked(tap: Tap, values: list[Tensor]) -> bool:
    """Its mask is far shallower in the quantized graph, which is no error."""
    peak = max(float(value.abs().max()) for value in values)
    return peak >= -HIDDEN / _MASK_RATIO and peak > _MASK_RATIO * max(-tap.low, tap.high)


def _unmeasured(node: Node, position: int) -> Measurement:
    return Measurement(
        name=module_path(node),
        position=position,
        operators=_names([node]),
        fused=(module_path(node),),
        modules=(),
        feeds=(),
        bits=None,
        sqnr_db=None,
        own_sqnr_db=None,
        output_noise=0,
        clipped=0,
    )


def _names(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(operator_name(node).rpartition("::")[2] for node in nodes)


def _sqnr(actual: Sequence[Tensor], exact: Sequence[Tensor]) -> float | None:
    arrays = ([x.numpy(force=True) for x in values] for values in (actual, exact))
    return Signal("", next(arrays), next(arrays)).sqnr_db
