"""Gathers what the stages found into one report."""

from armsdk.program.conversions import cpu_operator_names
from armsdk.program.plan import Program, Sample
from armsdk.report.model import MemoryReport, Report
from armsdk.workflow.prepare import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.running import Target
from armsdk.workflow.task_accuracy import task_accuracy
from armsdk.workflow.verdict import Judgement


def make_report(
    request: Request,
    prepared: Prepared,
    target: Target,
    outputs: list[Sample],
    judgement: Judgement,
) -> Report:
    program, lowered, firmware = prepared.program, prepared.lowered, target.firmware
    inference = target.last_inference
    accuracy = None
    if prepared.labels is not None and outputs:
        accuracy = task_accuracy(prepared.labels, outputs, prepared.evidence.exact)
    return Report(
        verdict=judgement.verdict,
        blame=judgement.blame,
        reasons=judgement.reasons,
        model=request.model_name,
        board=request.board.name,
        npu=str(request.board.npu.name),
        memory_mode=program.memory_mode and str(program.memory_mode),
        runner=request.runner.runner,
        samples=len(outputs),
        outputs=judgement.outputs,
        accuracy=accuracy,
        delegates=len(program.delegates),
        cpu_ops=cpu_operator_names(program),
        cpu_layers=lowered.cpu_operators if lowered else (),
        repairs=lowered.repairs if lowered else (),
        unverified_streams=lowered.unverified if lowered else (),
        npu_cycles_estimate=cycles_estimate(program),
        npu_cycles_measured=inference.npu_cycles if inference else None,
        cpu_instructions=inference.cpu_instructions if inference else None,
        ram_bytes=firmware.memory.ram_bytes,
        sram_bytes=firmware.memory.sram_bytes,
        code_bytes=firmware.code_bytes,
        memory=tuple(
            MemoryReport(name=use.memory, used=use.needed, size=use.available, parts=use.parts)
            for use in firmware.memory.usage
        ),
        trade_offs=lowered.trade_offs if lowered else (),
        analysis=prepared.analysis,
        notes=(*prepared.notes, *judgement.notes),
        build_dir=str(firmware.elf.parent),
        build_hash=firmware.build_hash,
        device_outputs=outputs,
    )


def cycles_estimate(program: Program) -> int | None:
    """None for a .pte from elsewhere, which does not record Vela's estimate."""
    estimates = [call.cycles_estimate for call in program.delegates]
    return None if None in estimates else sum(filter(None, estimates))
