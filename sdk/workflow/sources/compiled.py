"""A model that holds command streams already: a .pte, a .bpte, or a .tflite from Vela."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import msgspec

from armsdk.data.calls import by_method, in_order, read_each
from armsdk.data.sample_set import as_set
from armsdk.data.samples import DataSet, Intake, read_samples
from armsdk.data.tensors import Role
from armsdk.errors import InputError
from armsdk.npu.overlaps import safely_ordered
from armsdk.program.bundled import Bundle, is_bundle, read_bundle
from armsdk.program.indices import index_warnings
from armsdk.program.interface import TensorSpec, from_device, model_spec
from armsdk.program.plan import FORWARD, DelegateCall, MethodSample, Port, Program, Sample
from armsdk.program.reader import read_program
from armsdk.program.writer import write_program
from armsdk.reference.checks import Check, LinkName
from armsdk.report.model import Analysis
from armsdk.spec.npu import MemoryMode
from armsdk.stages.heads import Suppression
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.sources.files import SEEDED_NOTE, reading, seeded_samples
from armsdk.workflow.sources.opened import OpenModel, refuse_with_methods

UNCHECKED = tuple(
    Check(stage, "unchecked", "A compiled file holds neither the model nor its graphs.")
    for stage in get_args(LinkName)
    if stage not in ("sensor", "device")
)
_OPEN = MemoryMode.SHARED_SRAM
_NO_INPUTS = "--expected needs the --inputs that it belongs to."
_ONLY_FORWARD = (
    "Only forward was deployed. For all of {}, give --inputs as a folder with an entry for each."
)
_OVERLAP_WARNING = (
    "Vela lets an operation of this file read a transposed tensor before all of it is written. "
    "armsdk's firmware makes it wait. With another runtime, hardware may give wrong values."
)


class CompiledModel(OpenModel):
    def __init__(self, request: Request, workspace: Workspace, *, is_tflite: bool = False) -> None:
        super().__init__(request, workspace)
        self._pte, self._program, self._bundle, self.suppression = read_compiled(
            request.model, is_tflite, request.board.memory_modes, request.calls
        )
        self.selects_by_calls, self._notes = not is_tflite, tuple[str, ...]()
        names = self._program.methods
        has_plain_data = request.inputs is not None and not by_method(request.inputs, names)
        if FORWARD in names and (has_plain_data or self._bundle):
            self._program = read_program(self._pte, self._program.memory_mode or _OPEN, [FORWARD])
            self._notes = (_ONLY_FORWARD.format(", ".join(names)),)
        elif names:
            refuse_with_methods(request, request.preparation)
        specs = [model_spec(port) for port in self._program.inputs]
        self.intake = Intake(specs, self._program.has_state, request.preparation)

    def lower(self) -> Prepared:
        evidence, warnings = Evidence(checks=UNCHECKED), index_warnings(self._program)
        program = _with_velas_overlaps_mended(self._program)
        warnings = (*warnings, *[_OVERLAP_WARNING] * (program is not self._program))
        return Prepared(self._pte, program, evidence=evidence, notes=self._notes, warnings=warnings)

    def check_to_ship(self, prepared: Prepared) -> Prepared:
        return self._with_stages(prepared)

    def analyze(self, prepared: Prepared) -> Analysis:
        raise lowered_already(self.request)

    def _with_evidence(self, prepared: Prepared) -> Prepared:
        request, program, bundle = self.request, self._program, self._bundle
        notes: tuple[str, ...] = ()
        if program.methods:
            data = self._calls()
            evidence, notes = Evidence.on(data), data.notes
        elif request.inputs is not None:
            data = self.intake.read(request.inputs, "inputs")
            evidence, notes = Evidence.on(data), data.notes
        elif bundle and bundle.inputs and not self.intake.front:
            inputs = _bundled(bundle.inputs, program.inputs, "inputs")
            expected = bundle.expected and _bundled(bundle.expected, program.outputs, "expected")
            evidence = Evidence(inputs=inputs, expected=expected or None)
        elif request.expected is not None:
            raise InputError(_NO_INPUTS)
        elif self.intake.front:
            evidence, notes = Evidence.on(self.intake.raw_stand_in(None)), (SEEDED_NOTE,)
        else:
            evidence, notes = Evidence(inputs=seeded_samples(self.intake.specs)), (SEEDED_NOTE,)
        evidence = msgspec.structs.replace(evidence, checks=UNCHECKED)
        return replace(prepared, evidence=evidence).noting(*notes)

    def _calls(self) -> DataSet:
        request, methods = self.request, self._program.each_method
        specs = {name: list(map(model_spec, method.inputs)) for name, method in methods.items()}
        if request.inputs is not None:
            sets = read_each(request.inputs, specs, "inputs", request.preparation)
            return in_order(sets, request.calls, "inputs")
        if request.expected is not None:
            raise InputError(_NO_INPUTS)
        calls = [MethodSample.of(x, seeded_samples(specs[x])[0]) for x in request.calls or specs]
        return DataSet(as_set(calls), notes=(SEEDED_NOTE,))


def _with_velas_overlaps_mended(program: Program) -> Program:
    """Any other fault of order is a damaged stream, which the simulator refuses."""
    steps = tuple(
        replace(step, stream=safely_ordered(step.stream, only_after_transposes=True))
        if isinstance(step, DelegateCall)
        else step
        for step in program.steps
    )
    mended = replace(program, steps=steps)
    pairs = zip(mended.delegates, program.delegates, strict=True)
    return program if all(new.stream is old.stream for new, old in pairs) else mended


def lowered_already(request: Request) -> InputError:
    return InputError(f"{request.model_name} is lowered already. Give the model that it came from.")


def read_compiled(
    path: Path, is_tflite: bool, modes: Sequence[MemoryMode] = (), methods: Sequence[str] = ()
) -> tuple[bytes, Program, Bundle | None, Suppression | None]:
    """Give the model as a .pte. One that leaves its memory mode open gets one of `modes`."""
    sram_only = MemoryMode.SRAM_ONLY in modes and MemoryMode.SHARED_SRAM not in modes
    open_mode = MemoryMode.SRAM_ONLY if sram_only else _OPEN
    suppression = None
    with reading(path) as data:
        if is_tflite:
            from armsdk.tflite.compiled import compiled_program
            from armsdk.tflite.flatbuffer import read_tflite

            file = read_tflite(data)
            data, suppression = write_program(compiled_program(file, open_mode)), file.suppression
        bundle = read_bundle(data) if is_bundle(data) else None
        pte = bundle.pte if bundle else data
        return pte, read_program(pte, open_mode, methods), bundle, suppression


def _bundled(samples: list[Sample], ports: tuple[Port, ...], role: Role) -> list[Sample]:
    specs = [TensorSpec(port.tensor.shape, port.tensor.dtype) for port in ports]
    return [tuple(map(from_device, ports, sample)) for sample in read_samples(samples, specs, role)]
