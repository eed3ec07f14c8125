"""The error of each quantized tensor: in all, its own, and what that does to the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from armsdk.lower.analysis.float_run import FloatRun
from armsdk.lower.analysis.integer_run import IntegerRun
from armsdk.lower.analysis.taps import Tap, find_taps, tag_nodes
from armsdk.lower.emit.backend import LocatedTosaBackend
from armsdk.lower.graph.capture import as_tensors
from armsdk.lower.graph.origin import module_path, operator_name
from armsdk.lower.partition import delegate_model
from armsdk.lower.pipeline import quantize_model
from armsdk.lower.prepare import prepare_model
from armsdk.lower.prepare.user_passes import UserPass
from armsdk.program.plan import Sample
from armsdk.reference.compare import sqnr_db
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions

Values = dict[Node, list[Tensor]]  # For each tapped node, its value in each sample.


@dataclass(frozen=True)
class Measurement:
    """The operators between one quantized tensor and those before it."""

    name: str  # The module of its first operator, or the input's name.
    operators: tuple[str, ...]
    modules: tuple[str, ...]  # Those of all its operators. Empty for an input.
    feeds: tuple[int, ...]  # The measurements that read its result.
    bits: int
    sqnr_db: float | None
    own_sqnr_db: float | None
    output_noise: float  # Relative noise power at the outputs, with its own error alone.
    clipped: float


def measure_layers(
    program: ExportedProgram,
    calibration: Sequence[Sample],
    samples: Sequence[Sample],
    npu: Npu,
    options: LowerOptions,
    passes: Sequence[UserPass],
) -> list[Measurement]:
    float_module, module = prepare_model(program, passes), prepare_model(program, passes)
    tag_nodes(module)
    spec = EthosUCompileSpec(str(npu))
    quantized = quantize_model(module, calibration, spec, options).graph
    taps = find_taps(float_module, quantized)
    # With each tap as an output, the integer graph gives them in the model's own layout.
    output = quantized.graph.output_node()
    with quantized.graph.inserting_before(output):
        # A dequantize that feeds an output stays on the CPU, so its other readers keep their own.
        copies = [quantized.graph.node_copy(tap.dequantized) for tap in taps]
    output.args = ((*copies, *output.all_input_nodes),)
    edge = delegate_model(quantized, spec, LowerOptions(), LocatedTosaBackend).program
    tensors = as_tensors(samples)
    with torch.no_grad():
        integer_run = IntegerRun(edge.module(check_guards=False))
        runs = [integer_run.run(*sample) for sample in tensors]
    integer = {tap.float_node: [run[index] for run in runs] for index, tap in enumerate(taps)}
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
    comparable = {n for n in integer if exact[n] and exact[n][0].shape == integer[n][0].shape}
    run.outputs(substitute)

    def output_noise(alone: Node) -> float:
        def disturb(sample: int, node: Node, value: Tensor) -> Tensor:
            return value + (integer[node][sample] - local[node][sample]) if node is alone else value

        columns = zip(*run.outputs(disturb), strict=True), zip(*exact_outputs, strict=True)
        ratios = (_sqnr(got, wanted) for got, wanted in zip(*columns, strict=True))
        return sum(10 ** (-ratio / 10) for ratio in ratios if ratio is not None)

    taps = [tap for tap in taps if tap.float_node in comparable]
    groups = {tap.float_node: _group(tap.float_node, comparable) for tap in taps}
    inputs = list(module.graph.find_nodes(op="placeholder"))
    measurements = []
    for tap in taps:
        node, group = tap.float_node, groups[tap.float_node]
        values = torch.stack(exact[node])
        slack = (tap.high - tap.low) / 2**tap.bits
        outside = (values < tap.low - slack) | (values > tap.high + slack)
        readers = (set(node.users) & set(other) for other in groups.values())
        measurements.append(
            Measurement(
                name=module_path(group[0]) if group else f"input_{inputs.index(node)}",
                operators=tuple(operator_name(part).rpartition("::")[2] for part in group),
                modules=tuple(dict.fromkeys(map(module_path, group))),
                feeds=tuple(index for index, shared in enumerate(readers) if shared),
                bits=tap.bits,
                sqnr_db=_sqnr(integer[node], exact[node]),
                own_sqnr_db=_sqnr(integer[node], local[node]),
                output_noise=output_noise(node),
                clipped=outside.float().mean().item(),
            )
        )
    return measurements


def _group(last: Node, tapped: set[Node]) -> list[Node]:
    """The operators that `last` depends on, back to the nearest taps, in the graph's order."""
    found: set[Node] = set()
    waiting = [last]
    while waiting:
        node = waiting.pop()
        if node.op == "call_function" and node not in found:
            found.add(node)
            waiting += [source for source in node.all_input_nodes if source not in tapped]
    return sorted(found)


def _sqnr(actual: Sequence[Tensor], exact: Sequence[Tensor]) -> float | None:
    return sqnr_db([x.numpy(force=True) for x in actual], [x.numpy(force=True) for x in exact])
