"""Gathers what the stages found into one report."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from armsdk.boards.timing import npu_clock_hz
from armsdk.memory import MemoryPlan, plan_memory
from armsdk.npu.timing import program_cycles
from armsdk.program.plan import Sample
from armsdk.report.model import MemoryReport, MethodReport, Report
from armsdk.support.names import as_text
from armsdk.workflow.device.cpu_share import cpu_share_note
from armsdk.workflow.device.device_notes import with_device_notes
from armsdk.workflow.device.pictures import box_counts, pictures
from armsdk.workflow.device.profile import with_profile
from armsdk.workflow.device.target import Target
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.task_accuracy import task_accuracy
from armsdk.workflow.judge.verdict import Judgement
from armsdk.workflow.request import Request


def make_report(
    request: Request,
    prepared: Prepared,
    target: Target,
    outputs: list[Sample],
    judgement: Judgement,
) -> Report:
    firmware, latest = target.firmware, target.latest
    summary = make_summary(request, prepared, judgement, firmware.memory)
    accuracy = None
    if prepared.evidence.classes is not None and outputs:
        accuracy = task_accuracy(prepared.evidence.classes, outputs, prepared.evidence.exact)
    report = replace(
        summary,
        samples=len(outputs),
        accuracy=accuracy,
        boxes=box_counts(outputs, prepared.evidence),
        pictures=tuple(pictures(outputs, prepared.evidence, prepared.program.classes))
        if request.analyze
        else (),
        methods=tuple(
            replace(x, npu_cycles_measured=ran.npu_cycles, cpu_instructions=ran.cpu_instructions)
            if (ran := latest.get(x.name))
            else x
            for x in summary.methods
        ),
        npu_cycles_measured=_total(ran.npu_cycles for ran in latest.values()),
        cpu_instructions=_total(ran.cpu_instructions for ran in latest.values()),
        code_bytes=firmware.code_bytes,
        build_dir=as_text(firmware.elf.parent),
        build_hash=firmware.build_hash,
        device_outputs=outputs,
    )
    if note := cpu_share_note(report, prepared.program):
        report = replace(report, notes=(*report.notes, note))
    report = with_device_notes(report, target)
    return with_profile(report, prepared, target) if request.profile else report


def make_summary(
    request: Request, prepared: Prepared, judgement: Judgement, memory: MemoryPlan | None = None
) -> Report:
    """All of a report that is known before any firmware is built."""
    program, lowered, findings = prepared.program, prepared.lowered, judgement.findings
    board, evidence = request.board, prepared.evidence
    memory = memory or plan_memory(program, board)
    warnings = (*findings.lost_signal, *findings.warnings, *prepared.warnings)
    return Report(
        verdict=judgement.verdict,
        blame=judgement.blame,
        reasons=judgement.reasons,
        checks=judgement.checks,
        model=request.model_name,
        board=request.board.name,
        npu=str(request.board.npu.name),
        memory_mode=program.memory_mode and str(program.memory_mode),
        runner=request.runner,
        samples=len(prepared.evidence.inputs),
        outputs=judgement.outputs,
        methods=tuple(
            MethodReport(
                name=name,
                samples=len(evidence.places_of(name)),
                npu_cycles_estimate=program_cycles(program.only(name), board),
            )
            for name in program.methods
        ),
        lost_signal=findings.lost_signal,
        widened=lowered.widened if lowered else (),
        delegates=len(program.delegates),
        boxes=box_counts(evidence.reference or (), evidence),
        cpu_ops=(*prepared.model_operators, *(evidence.stages.names if evidence.stages else ())),
        cpu_layers=lowered.cpu_operators if lowered else (),
        repairs=lowered.repairs if lowered else (),
        unverified_streams=lowered.unverified if lowered else (),
        npu_cycles_estimate=program_cycles(program, request.board),
        vela_cycles_estimate=program.vela_cycles,
        npu_clock_hz=npu_clock_hz(board.for_runner("fvp") if request.runner == "fvp" else board),
        cpu_instructions=None,
        ram_bytes=memory.ram_bytes,
        sram_bytes=memory.sram_bytes,
        code_bytes=0,
        weight_bytes=_weight_bytes(memory),
        memory=tuple(
            MemoryReport(name=use.memory, used=use.needed, size=use.available, parts=use.parts)
            for use in memory.usage
        ),
        trade_offs=lowered.trade_offs if lowered else (),
        sizes=lowered.sizes if lowered else (),
        analysis=prepared.analysis,
        notes=(*warnings, *prepared.notes),
        warnings=warnings,
        build_dir=as_text(request.build_dir),
        build_hash="",
    )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _weight_bytes(memory: MemoryPlan) -> dict[str, int]:
    """By the memory that they are read from."""
    sizes: Counter[str] = Counter()
    for area, size in memory.sizes.items():
        if area.kind == "weights" and size:
            sizes[getattr(memory.board.placement, area.role)] += size
    return dict(sizes)
