"""Reports as plain lines of text."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from armsdk.program.lowered import CpuOperator, TradeOff
from armsdk.reference.checks import Check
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


def headline(report: Report, *, was_run: bool = True) -> str:
    where = RUNNER_NAMES.get(report.runner, f"the {report.runner} runner")
    how = f"run with {where}" if was_run else "not run"
    line = f"{report.model} on {report.board} ({report.npu}), {how}"
    is_accepted = report.lost_signal and report.verdict != "fail"  # Else it is among the reasons.
    return f"{line}. {' '.join(report.lost_signal)}" if is_accepted else line


def _cycles(count: int, source: str, clock_hz: int | None) -> str:
    text = f"{count:,} cycles ({source})"
    if not clock_hz:
        return text
    milliseconds = 1e3 * count / clock_hz
    time = f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
    return f"{text}, {time} ms at {clock_hz / 1e6:g} MHz"


def figures(report: Report) -> Iterator[tuple[str, str]]:
    """The summary, as pairs of label and text. Each figure says how it was obtained."""
    calls = {method.name: method.samples for method in report.methods}
    for output in report.outputs:
        count = calls.get(output.name.partition(".")[0], report.samples)
        yield output.name, _describe_output(output, count)
    for method in report.methods:
        costs = [_cycles(method.npu_cycles_estimate or 0, "estimate", report.npu_clock_hz)]
        if method.cpu_instructions is not None:
            costs.append(f"{method.cpu_instructions:,} instructions (counted on QEMU)")
        yield "Method", f"{method.name}: {'; '.join(costs)}"
    if accuracy := report.accuracy:
        text = f"{accuracy.device_top1:.1%} on the device"
        if accuracy.float_top1 is not None:
            text += f", {accuracy.float_top1:.1%} in float; they agree on {accuracy.agreement:.1%}"
        yield "Top-1", f"{text} ({accuracy.count} labels)"
    if boxes := report.boxes:
        text = f"{boxes.device} in {count_of(report.samples, 'sample')}"
        if boxes.float_model and boxes.found is not None:
            share = boxes.found / boxes.float_model
            text += f"; {share:.1%} of the float model's {boxes.float_model} are among them"
        yield "Boxes", text
    npu = [count_of(report.delegates, "delegate")]
    npu += [report.memory_mode] if report.memory_mode else []
    if report.npu_cycles_estimate:
        npu.append(_cycles(report.npu_cycles_estimate, "estimate", report.npu_clock_hz))
    if report.npu_cycles_measured is not None:
        npu.append(_cycles(report.npu_cycles_measured, "measured", report.npu_clock_hz))
    yield "NPU", ", ".join(npu)
    cpu = ", ".join(report.cpu_ops) or "input and output conversion only"
    if report.cpu_instructions is not None:
        cpu += f"; {report.cpu_instructions:,} instructions (counted on QEMU)"
    yield "CPU", cpu
    memory = f"{format_size(report.ram_bytes)} RAM, {format_size(report.sram_bytes)} in SRAM"
    yield "Memory", memory + f", {format_size(report.code_bytes)} of code" * bool(report.code_bytes)
    if weights := [f"{format_size(size)} in {name}" for name, size in report.weight_bytes.items()]:
        yield "Weights", ", ".join(weights)
    if report.checks:
        yield "Checks", describe_checks(report.checks)


def remarks(report: Report) -> Iterator[tuple[str, str]]:
    """All that the headline does not say."""
    on_cpu = dict.fromkeys(map(describe_cpu_layer, report.cpu_layers))
    yield from (("On the CPU", line) for line in on_cpu)
    yield from (("Repaired", repair) for repair in report.repairs)
    yield from (("Note", note) for note in report.notes if note not in report.warnings)
    unchecked = (check.detail for check in report.checks if check.result == "unchecked")
    yield from (("Unchecked", why) for why in dict.fromkeys(unchecked) if why not in report.reasons)
    yield from (("Warning", text) for text in report.warnings if text not in report.lost_signal)


def describe_checks(checks: Sequence[Check]) -> str:
    names: dict[str, list[str]] = {"broken": [], "unchecked": [], "holds": []}
    for check in checks:
        names[check.result].append(check.name)
    verbs = {"holds": "hold" if len(names["holds"]) > 1 else "holds"}
    parts = (f"{', '.join(found)} {verbs.get(key, key)}" for key, found in names.items() if found)
    return "; ".join(parts)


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
    if output.max_steps is not None:
        parts.append(_distance(output.max_steps) if output.max_steps else "exact (0 steps)")
    elif output.sqnr_db is None:
        parts.append("not compared")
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
