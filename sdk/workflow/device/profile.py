"""Cycles by layer: from the NPU's counters where they count, and else from the timing model."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from armsdk.boards import Board
from armsdk.errors import DeviceError
from armsdk.generate.marks import LayerSpan, Marks, find_spans
from armsdk.npu.timing import estimate_program
from armsdk.program.loads import Load
from armsdk.program.plan import Sample
from armsdk.report.model import Report
from armsdk.report.profile import Bound, LayerProfile
from armsdk.spec.npu import Npu
from armsdk.spec.pmu import Event, beat_bytes
from armsdk.workflow.device.target import Target
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import OPTIONS, Request

# An Ethos-U55 has four counters, so each of these takes an inference.
TRAFFIC_EVENTS = (
    Event.SRAM_READ_BEAT,
    Event.SRAM_WRITE_BEAT,
    Event.EXTERNAL_READ_BEAT,
    Event.EXTERNAL_WRITE_BEAT,
)
_UNIT_EVENTS = (
    Event.MACS_ACTIVE,
    Event.OUTPUT_ACTIVE,
    Event.MACS_AWAIT_WEIGHTS,
    Event.MACS_AWAIT_INPUT,
)
_STALLS_THAT_BOUND = 0.25  # Of a layer's cycles.

_NO_ESTIMATES = (
    "There is no profile: the timing model cannot read this stream, and only an FVP without "
    "--fvp-fast or a board can count cycles."
)
_BY_DELEGATE = "A compiled file does not name its layers, so the profile is by delegate."


class _Layer(NamedTuple):
    name: str
    load: Load | None


@dataclass(frozen=True)
class _Plan:
    layers: list[_Layer]
    marks: Marks


class _UnusableError(Exception):
    """Why the counters give no profile."""


def marks_for(request: Request, prepared: Prepared) -> Marks | None:
    """What the firmware needs to count by layer, if it is to."""
    counts = request.runner != "sim" and not OPTIONS["fvp_fast"].read(
        request.given.get("fvp_fast", False)
    )
    if request.profile and counts and prepared.program.delegates:
        return _plan(prepared, request.board).marks
    return None


def with_profile(report: Report, prepared: Prepared, target: Target) -> Report:
    """The verdict is in already, and comes from the streams that ship."""
    plan, npu = _plan(prepared, target.firmware.board), target.firmware.board.npu.name
    notes = [_BY_DELEGATE] if plan.layers and not prepared.lowered else []
    if target.firmware.marks and report.device_outputs:
        try:
            counts = _count(target, prepared.evidence.inputs[0], report.device_outputs[0])
        except (_UnusableError, DeviceError) as error:
            warning = f"The profile is not measured: {error} `armsdk check-board` may tell more."
            report = replace(report, warnings=(*report.warnings, warning))
            notes.append(warning)
        else:
            rows = [_measured(*pair, npu) for pair in zip(plan.layers, counts, strict=True)]
            layers = _completed(rows, prepared)
            notes += report.notes
            return replace(report, layers=layers, layers_source="measured", notes=tuple(notes))
    if any(layer.load is None for layer in plan.layers):
        notes = [note for note in notes if note != _BY_DELEGATE]
        return replace(report, notes=(*report.notes, *notes, _NO_ESTIMATES))
    layers = _completed([_estimated(layer, npu) for layer in plan.layers], prepared)
    return replace(report, layers=layers, layers_source="estimate", notes=(*report.notes, *notes))


def _plan(prepared: Prepared, board: Board) -> _Plan:
    loads: dict[str, Load | None] = {}
    spans = []
    for call in prepared.program.delegates:
        found = None
        if prepared.lowered:
            own = prepared.lowered.delegates[call.index].loads
            modules = dict.fromkeys([*loads, *own.operation_modules, *own.by_module])
            numbers = {module: number for number, module in enumerate(modules)}
            operations = [numbers[module] for module in own.operation_modules]
            if found := find_spans(call.stream.payload, operations):
                for module in modules:
                    if module in own.by_module or module not in loads:
                        more = own.by_module.get(module, Load())
                        loads[module] = more.plus(loads.get(module) or Load())
        if not found:
            found = [LayerSpan(len(loads), 0)]
            whole = estimate_program(dataclasses.replace(prepared.program, steps=(call,)), board)
            loads[f"(delegate {call.index})"] = whole[0] if whole else None
        spans.append(found)
    layers = [_Layer(module or "(model)", load) for module, load in loads.items()]
    return _Plan(layers, Marks(spans, len(layers)))


def _count(target: Target, sample: Sample, expected: Sample) -> list[dict[Event, int]]:
    """Run the first sample again from the first state, with marks, for each set of events."""
    counts: list[dict[Event, int]] = []
    for events in TRAFFIC_EVENTS, _UNIT_EVENTS:
        target.reset()
        outputs = target.run(sample, events)
        if [array.tobytes() for array in outputs] != [array.tobytes() for array in expected]:
            raise _UnusableError("with interrupts between the layers, the outputs were others.")
        totals = target.last_inference and target.last_inference.layer_counts
        if not totals:
            raise _UnusableError("not every layer's interrupt was seen.")
        if not any(cycles for cycles, *_ in totals):
            raise _UnusableError("the NPU's cycle counter stands still.")
        found = [dict(zip((Event.CYCLE, *events), row, strict=True)) for row in totals]
        counts = [new | old for new, old in zip(found, counts or found, strict=True)]
    return counts


def _measured(layer: _Layer, counts: Mapping[Event, int], npu: Npu) -> LayerProfile:
    sram_read, sram_written, external_read, external_written = (
        beat_bytes(npu) * counts[event] for event in TRAFFIC_EVENTS
    )
    cycles = counts[Event.CYCLE]
    macs, output, for_weights, for_input = (counts[event] for event in _UNIT_EVENTS)
    stalled = for_weights + for_input >= _STALLS_THAT_BOUND * cycles
    stalls: dict[Bound, int] = {"weights": for_weights, "input": for_input}
    return LayerProfile(
        name=layer.name,
        cycles=cycles,
        share=0,
        mac_use=_mac_use(layer.load, cycles, npu),
        sram_bytes=sram_read + sram_written,
        external_bytes=external_read + external_written,
        bound=_largest(stalls if stalled else {"macs": macs, "output": output}),
    )


def _estimated(layer: _Layer, npu: Npu) -> LayerProfile:
    load = layer.load or Load()
    limits: dict[Bound, int] = {
        "macs": load.mac_cycles,
        "output": load.output_cycles,
        "weights": load.decoder_cycles,
        "sram": load.sram_cycles,
        "external": load.external_cycles,
    }
    return LayerProfile(
        name=layer.name,
        cycles=load.cycles,
        share=0,
        mac_use=_mac_use(load, load.cycles, npu),
        sram_bytes=load.sram_read + load.sram_written,
        external_bytes=load.external_read + load.external_written,
        bound=_largest(limits),
    )


def _mac_use(load: Load | None, cycles: int, npu: Npu) -> float | None:
    """Sparse weights, or cycles that a neighbour took over, could give more than all of it."""
    return min(1.0, load.macs / (cycles * npu.macs)) if load and cycles else None


def _largest(figures: Mapping[Bound, int]) -> Bound | None:
    return max(figures, key=figures.__getitem__) if any(figures.values()) else None


def _completed(rows: Sequence[LayerProfile], prepared: Prepared) -> tuple[LayerProfile, ...]:
    """With shares and the CPU's layers, and without those that Vela merged into others."""
    total = sum(row.cycles for row in rows)
    on_npu = [replace(row, share=row.cycles / total) for row in rows if row.cycles]
    operators = prepared.lowered.cpu_operators if prepared.lowered else ()
    names = dict.fromkeys(operator.module or operator.name for operator in operators)
    return (*on_npu, *(LayerProfile(name=name, cycles=0, share=0, bound="cpu") for name in names))
