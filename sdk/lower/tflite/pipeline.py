"""The stages for a .tflite in their order: prepare, partition, search, verify, write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from armsdk.boards.board import Board
from armsdk.errors import InputError
from armsdk.lower.compile.loads import stream_loads
from armsdk.lower.compile.settings_search import Candidate, Search, check_room
from armsdk.lower.compile.vela import CompiledGraph, VelaSettings
from armsdk.lower.tflite.indices import guard_of, with_computed_indices
from armsdk.lower.tflite.partition import Partition, Stage
from armsdk.lower.tflite.prepare import settled, trace, without_conversions
from armsdk.lower.tflite.scaling import with_short_scales
from armsdk.lower.tflite.segment import Segment
from armsdk.lower.tflite.verify import Verifier
from armsdk.memory import plan_memory
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.lowered import CpuOperator, Delegate, LayerCycles, Lowered
from armsdk.program.plan import Port, Program, Sample
from armsdk.program.writer import write_program
from armsdk.spec.options import LowerOptions
from armsdk.tflite.cpu import run_on_cpu
from armsdk.tflite.flatbuffer import TfliteFile, write_tflite
from armsdk.tflite.graph import VIEWS, Graph, Operator, Tensor
from armsdk.tflite.steps import Steps

_NO_DELEGATE = "Nothing runs on the NPU: the whole model is left on the CPU."


def lower_tflite(
    file: TfliteFile, samples: Sequence[Sample], board: Board, options: LowerOptions
) -> Lowered:
    """Compile a quantized model for the NPU of `board`, and verify its streams on `samples`."""
    cases = [trace(file, sample) for sample in samples]
    whole = settled(file.graph, cases[0])
    inner = without_conversions(whole)
    graph = inner if options.io == "quantized" else whole
    conversions = set(whole.operators) - set(inner.operators)
    partition = Partition(graph, dict.fromkeys(conversions, "it converts floats"))
    partition.cuts |= with_computed_indices(graph)
    verifier = Verifier(partition, cases)
    stages, candidates = _search_and_repair(verifier, board, options)
    segments = _segments(stages)
    compiled = dict(zip(segments, candidates[0].compiled if candidates else (), strict=True))

    program = _assemble(graph, stages, compiled)
    on_cpu = {
        operator: reason
        for operator, reason in partition.on_cpu.items()
        if operator not in conversions and operator.kind not in VIEWS
    }
    if not cpu_operator_names(program):  # They only convert inputs and outputs.
        on_cpu = {}
    if options.require_npu and on_cpu:
        listed = (f"  {operator.label}: {reason}" for operator, reason in on_cpu.items())
        raise InputError("\n".join(["--require-npu is set, but the CPU would run:", *listed]))
    on_npu = {operator for segment in segments for operator in segment.graph.operators}
    shortened = with_short_scales(whole, on_npu, board.npu.name.family)
    inexact = [operator for segment in segments for operator in verifier.inexact.get(segment, ())]
    return Lowered(
        pte=write_program(_in_the_form_of(whole, program)),
        tflite=write_tflite(shortened) if shortened else file.data,
        delegates=tuple(
            Delegate(
                tosa=b"",
                unverified_reason=verifier.unverified.get(segment),
                repairs=tuple(verifier.repairs) if segment is segments[0] else (),
                layers=_layer_cycles(segment, result),
                loads=stream_loads(
                    result, [op.layer for op in segment.graph.operators].__getitem__
                ),
            )
            for segment, result in compiled.items()
        ),
        cpu_operators=tuple(
            CpuOperator(name=op.kind, module=op.layer, source=f"operator {op.index}", reason=reason)
            for op, reason in on_cpu.items()
        ),
        trade_offs=tuple(each.trade_off(each is candidates[0]) for each in candidates),
        notes=(_describe_rounding(inexact),) if inexact else (),
        warnings=() if segments else (_NO_DELEGATE,),
        options=options,
    )


def _search_and_repair(
    verifier: Verifier, board: Board, options: LowerOptions
) -> tuple[list[Stage], list[Candidate]]:
    """A repair changes the streams, so search again until the best needs no more."""
    first = VelaSettings.for_board(board, board.memory_modes[0])
    while True:
        stages = verifier.partition.stages(first)
        segments = _segments(stages)
        compiled = {segment: segment.compile(first) for segment in segments}
        program = _assemble(verifier.partition.graph, stages, compiled)
        if not segments:
            check_room([plan_memory(program, board)], options.sram_budget)
            return stages, []
        candidates = Search(program, segments, board, options).run()
        check_room([candidate.memory for candidate in candidates], options.sram_budget)
        if all(verifier.accepts(segment, candidates[0].settings) for segment in segments):
            return stages, candidates


def _segments(stages: Sequence[Stage]) -> list[Segment]:
    return [stage for stage in stages if isinstance(stage, Segment)]


def _assemble(
    graph: Graph, stages: Sequence[Stage], compiled: Mapping[Segment, CompiledGraph]
) -> Program:
    steps, npu, memory_mode = Steps(graph), None, None
    for stage in stages:
        if isinstance(stage, Operator):
            run_on_cpu(steps, stage)
        else:
            result, part = compiled[stage], stage.graph
            steps.run_stream(
                result.stream, part.inputs, part.outputs, result.cycles_estimate, guard_of(part)
            )
            npu, memory_mode = result.settings.npu, result.memory_mode
    return steps.finish(npu, memory_mode)


def _in_the_form_of(model: Graph, program: Program) -> Program:
    """Where the firmware has codes and the model floats, the host converts."""

    def ports(own: Sequence[Port], tensors: Sequence[Tensor]) -> tuple[Port, ...]:
        pairs = zip(own, tensors, strict=True)
        return tuple(replace(port, in_codes=tensor.grid is not None) for port, tensor in pairs)

    inputs, outputs = ports(program.inputs, model.inputs), ports(program.outputs, model.outputs)
    return replace(program, inputs=inputs, outputs=outputs)


def _layer_cycles(segment: Segment, compiled: CompiledGraph) -> tuple[LayerCycles, ...]:
    cycles: Counter[str] = Counter()
    for index, count in sorted(compiled.operator_cycles.items()):
        cycles[segment.graph.operators[index].layer if index >= 0 else ""] += count
    return tuple(LayerCycles(layer, count) for layer, count in cycles.items())


def _describe_rounding(operators: Sequence[Operator]) -> str:
    others = f" and {len(operators) - 1} more" * (len(operators) > 1)
    return (
        f"Vela's arithmetic is one step from LiteRT's at {operators[0].label}{others}. "
        "Later layers may enlarge that."
    )
