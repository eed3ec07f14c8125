"""Shares a file's operators out between TOSA graphs and the CPU."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from armsdk.lower.compile.placed import Objection, Placed
from armsdk.lower.compile.vela import CompiledGraph
from armsdk.lower.tflite.indices import guard_of, with_computed_indices
from armsdk.lower.tflite.operators import NotImportedError, import_graph
from armsdk.lower.tflite.prepare import without_conversions
from armsdk.program.lowered import CpuOperator
from armsdk.program.plan import Port
from armsdk.program.writer import write_program
from armsdk.spec.npu import Family
from armsdk.spec.options import Io
from armsdk.tflite.cpu import has_kernel, no_kernel_error, run_on_cpu
from armsdk.tflite.graph import VIEWS, Operator, Subgraph, Tensor
from armsdk.tflite.steps import Steps
from armsdk.tosa import write_graph

Placement = Subgraph | Operator  # An operator by itself runs on the CPU.


def place(whole: Subgraph, family: Family, io: Io, objection: Objection) -> Placed:
    inner = without_conversions(whole)
    graph = inner if io == "quantized" else whole
    on_cpu = {
        operator: reason
        for operator in graph.operators
        if (reason := _why_not_imported(graph.part([operator]), family))
    }
    cuts = with_computed_indices(graph)

    def tosa_of(operators: Sequence[Operator]) -> bytes:
        return write_graph(import_graph(graph.part(operators), family))

    while True:
        parts = _parts(graph, on_cpu, cuts)
        graphs = {part: tosa_of(part.operators) for part in parts if isinstance(part, Subgraph)}
        refused = [part.operators for part, tosa in graphs.items() if objection(tosa)]
        if not refused:
            break
        for run in refused:
            culprits = {op: reason for op in run if (reason := objection(tosa_of([op])))}
            on_cpu |= culprits
            cuts |= set() if culprits else {run[len(run) // 2]}
    if lacking := {op: reason for op, reason in on_cpu.items() if not has_kernel(op)}:
        raise no_kernel_error(lacking)
    computing = [op for op in inner.operators if op in on_cpu and op.kind not in VIEWS]
    described = (
        CpuOperator(name=op.kind, module=op.layer, source=f"operator {op.index}", reason=on_cpu[op])
        for op in computing
    )
    return Placed(
        graphs=list(graphs.values()),
        package=partial(_package, whole, graph, parts),
        cpu_operators=tuple(dict.fromkeys(described)),
    )


def _why_not_imported(graph: Subgraph, family: Family) -> str | None:
    try:
        import_graph(graph, family)
    except NotImportedError as error:
        return str(error)
    return None


def _parts(graph: Subgraph, on_cpu: Mapping[Operator, str], cuts: set[Operator]) -> list[Placement]:
    """Each operator goes into the first round that it can: even rounds are the NPU's."""
    rounds: dict[int, list[Operator]] = defaultdict(list)
    ready: dict[Tensor, int] = {}
    for operator in graph.operators:
        earliest = max((ready.get(tensor, 0) for tensor in operator.operands), default=0)
        # A view costs nothing on either side, so it stays with its operand.
        if operator.kind not in VIEWS or operator in on_cpu:
            earliest += earliest % 2 != (operator in on_cpu)
        rounds[earliest].append(operator)
        ready.update(dict.fromkeys(operator.outputs, earliest))

    parts: list[Placement] = []
    for number, operators in sorted(rounds.items()):
        starts = [i for i, operator in enumerate(operators) if not i or operator in cuts]
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            run = operators[start:end]
            is_cpu = number % 2 or all(operator.kind in VIEWS for operator in run)
            parts += run if is_cpu else [graph.part(run)]
    return parts


def _package(
    whole: Subgraph, graph: Subgraph, parts: Sequence[Placement], compiled: Sequence[CompiledGraph]
) -> bytes:
    """`graph` is what the firmware computes of the `whole` model. The host converts the rest."""
    steps, streams = Steps(graph), iter(compiled)
    for part in parts:
        if isinstance(part, Operator):
            run_on_cpu(steps, part)
        else:
            result = next(streams)
            steps.run_stream(
                result.stream, part.inputs, part.outputs, result.vela_cycles, guard_of(part)
            )
    target = (compiled[0].settings.npu, compiled[0].memory_mode) if compiled else (None, None)
    program = steps.finish(*target)

    def ports(own: Sequence[Port], tensors: Sequence[Tensor]) -> tuple[Port, ...]:
        pairs = zip(own, tensors, strict=True)
        return tuple(replace(port, in_codes=tensor.grid is not None) for port, tensor in pairs)

    inputs, outputs = (
        ports(program.inputs, whole.own_inputs),
        ports(program.outputs, whole.own_outputs),
    )
    return write_program(replace(program, inputs=inputs, outputs=outputs))
