"""Reports as plain lines of text."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from armsdk.program.lowered import CpuOperator, Lowered, TradeOff
from armsdk.reference.compare import BEYOND_ANY_TOLERANCE, MAX_SQNR_DB, Element
from armsdk.report.model import Blame, Layer, OutputReport, Report
from armsdk.support.sizes import format_size

RUNNER_NAMES = {"sim": "the simulator", "fvp": "the FVP"}


def describe_failure(
    reasons: Sequence[str], blame: Blame | None, outputs: Sequence[OutputReport]
) -> str:
    lines = [*reasons, f"Blame: {blame}"] if blame else list(reasons)
    for output in outputs if blame else ():
        lines += [f"  {_describe_element(output.name, element)}" for element in output.worst]
    return "\n".join(lines)


def headline(report: Report) -> str:
    where = RUNNER_NAMES.get(report.runner, f"the {report.runner} runner")
    return f"{report.model} on {report.board} ({report.npu}), run with {where}"


def figures(report: Report) -> Iterator[tuple[str, str]]:
    """The summary, as pairs of label and text. Each figure says how it was obtained."""
    for output in report.outputs:
        yield output.name, _describe_output(output, report.samples)
    if accuracy := report.accuracy:
        text = f"{accuracy.device_top1:.1%} on the device"
        if accuracy.float_top1 is not None:
            text += f", {accuracy.float_top1:.1%} in float; they agree on {accuracy.agreement:.1%}"
        yield "Top-1", f"{text} ({accuracy.count} labels)"
    npu = [count_of(report.delegates, "delegate")]
    npu += [report.memory_mode] if report.memory_mode else []
    if report.npu_cycles_estimate:
        npu.append(f"{report.npu_cycles_estimate:,} cycles (Vela's estimate)")
    if report.npu_cycles_measured is not None:
        npu.append(f"{report.npu_cycles_measured:,} cycles (measured)")
    yield "NPU", ", ".join(npu)
    cpu = ", ".join(report.cpu_ops) or "input and output conversion only"
    if report.cpu_instructions is not None:
        cpu += f"; {report.cpu_instructions:,} instructions (counted on QEMU)"
    yield "CPU", cpu
    sizes = map(format_size, (report.ram_bytes, report.sram_bytes, report.code_bytes))
    yield "Memory", "{} RAM, {} in SRAM, {} of code".format(*sizes)


def remarks(report: Report) -> Iterator[tuple[str, str]]:
    return _remarks(report.cpu_layers, report.repairs, report.unverified_streams, report.notes)


def lowering_remarks(lowered: Lowered) -> Iterator[tuple[str, str]]:
    return _remarks(lowered.cpu_operators, lowered.repairs, lowered.unverified, lowered.notes)


def _remarks(
    cpu_layers: Sequence[CpuOperator],
    repairs: Sequence[str],
    unverified: Sequence[str],
    notes: Sequence[str],
) -> Iterator[tuple[str, str]]:
    yield from (("On the CPU", describe_cpu_layer(layer)) for layer in cpu_layers)
    yield from (("Repaired", repair) for repair in repairs)
    yield from (("Unverified", reason) for reason in unverified)
    yield from (("Warning", note) for note in notes)


def describe_cpu_layer(layer: CpuOperator) -> str:
    place = f" ({layer.source})" if layer.source else ""
    return f"{layer.name} in {layer.module or 'the model'}{place}: {layer.reason}"


LAYER_HEADINGS = (
    "Module",
    "Operators",
    "Runs on",
    "Precision",
    ">dB so far",
    ">Own dB",
    ">Error share",
    ">Clipped",
    ">Cycles (est.)",
)
TRADE_OFF_HEADINGS = ("Memory mode", "Vela setting", ">Cycles (estimate)", ">RAM", ">SRAM", "")


def layer_row(layer: Layer) -> tuple[str, ...]:
    return (
        layer.label,
        layer.kind,
        layer.runs_on.upper(),
        layer.precision,
        format_db(layer.sqnr_db),
        format_db(layer.own_sqnr_db),
        f"{layer.error_share:.0%}",
        f"{layer.clipped:.2%}",
        f"{layer.cycles_estimate:,}",
    )


def trade_off_row(choice: TradeOff) -> tuple[str, ...]:
    return (
        str(choice.memory_mode),
        choice.setting,
        f"{choice.cycles_estimate:,}",
        format_size(choice.ram_bytes),
        format_size(choice.sram_bytes),
        "chosen" if choice.chosen else "" if choice.fits else "does not fit",
    )


def format_db(ratio: float | None) -> str:
    return "n/a" if ratio is None else "exact" if ratio >= MAX_SQNR_DB else f"{ratio:.1f}"


def debugger_prompt(elf: Path, port: int) -> str:
    command = shlex.join(["gdb-multiarch", str(elf), "-ex", f"target remote :{port}"])
    return f"Waiting for a debugger: {command}"


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _describe_output(output: OutputReport, samples: int) -> str:
    parts = [f"{list(output.shape)}, {count_of(samples, 'sample')}"]
    if output.max_steps is None:
        parts.append("not compared")
    else:
        parts.append(_distance(output.max_steps) if output.max_steps else "exact (0 steps)")
    if output.sqnr_db is not None:
        parts.append(f"{output.sqnr_db:.1f} dB against float")
    return "; ".join(parts)


def _describe_element(name: str, element: Element) -> str:
    return (
        f"{name}{list(element.index)} of sample {element.sample}: got {element.actual:.7g}, "
        f"expected {element.expected:.7g} ({_distance(element.steps)})"
    )


def _distance(steps: int) -> str:
    return "unequal" if steps == BEYOND_ANY_TOLERANCE else f"{count_of(steps, 'step')} off"
