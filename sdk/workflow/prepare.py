"""From a request to a .pte and the tensors that the device's outputs will be compared with."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from armsdk.data.items import Data
from armsdk.data.samples import DataSet, Intake, read_samples
from armsdk.data.tensors import Role
from armsdk.errors import InputError
from armsdk.model.dependencies import Dependencies
from armsdk.program.indices import index_warnings
from armsdk.program.interface import TensorSpec, from_device, model_spec
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Port, Program, Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check, Stage
from armsdk.report.model import Analysis
from armsdk.workflow.accuracy_limits import AccuracyLimits
from armsdk.workflow.evidence import Evidence, Outcome
from armsdk.workflow.model_files import SEEDED_NOTE, is_tflite, read_compiled, seeded_samples
from armsdk.workflow.request import Request
from armsdk.workflow.task_accuracy import labels_of_data, read_labels
from armsdk.workflow.workspace import Workspace

_BEFORE_THE_DEVICE: tuple[Stage, ...] = ("export", "rewrite", "quantizer", "tosa", "compiler")
_OF_A_PTE = tuple(
    Check(stage, "unchecked", "A compiled file holds neither the model nor its graphs.")
    for stage in _BEFORE_THE_DEVICE
)


@dataclass
class Prepared:
    pte: bytes
    program: Program
    evidence: Evidence
    lowered: Lowered | None = None  # None for a .pte that was made elsewhere.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    dependencies: Dependencies = field(default_factory=Dependencies)
    analysis: Analysis | None = None

    def limits(self, request: Request) -> AccuracyLimits:
        return AccuracyLimits(request.limits, self.lowered)


def prepare(request: Request, workspace: Workspace, *, with_evidence: bool) -> Prepared:
    if request.is_lowered:
        workspace.progress(f"Reading {request.model_name}")
        prepared = _from_pte(request, with_evidence)
    else:
        with workspace.quiet():
            workspace.progress(f"Loading {request.model_name}")
            outcome = _lower(request, workspace, with_evidence)
        lowered, program = outcome.lowered, read_program(outcome.lowered.pte)
        prepared = Prepared(
            lowered.pte,
            program,
            outcome.evidence,
            lowered,
            notes=lowered.notes,
            warnings=lowered.warnings,
            dependencies=outcome.dependencies,
            analysis=outcome.analysis,
        )
    program, count = prepared.program, len(prepared.evidence.inputs)
    prepared.warnings += tuple(x for x in index_warnings(program) if x not in prepared.notes)
    if with_evidence and request.expected is not None:
        expected = read_expected(request.expected, program, count)
        prepared.evidence = replace(prepared.evidence, expected=expected)
    if with_evidence:
        prepared.evidence, notes = _with_classes(prepared.evidence, request, program)
        prepared.notes += notes
    return prepared


def _with_classes(
    evidence: Evidence, request: Request, program: Program
) -> tuple[Evidence, tuple[str, ...]]:
    """Turns the labels into class indices. Also gives notes."""
    classes = None
    notes: list[str] = []
    if request.labels is not None:
        classes = read_labels(request.labels, program, evidence.recordings)
    elif evidence.labels:
        classes, *notes = labels_of_data(evidence.labels, program, len(evidence.inputs))
    if classes is None and request.limits.max_top1_drop is not None:
        need = "--max-top1-drop needs labels: give --labels, or --inputs that have them."
        raise InputError(" ".join([need, *notes]))
    return replace(evidence, classes=classes), tuple(notes)


def read_inputs(request: Request, program: Program) -> DataSet:
    specs = [model_spec(port) for port in program.inputs]
    return Intake(specs, program.has_state, request.preparation).read(request.inputs, "inputs")


def read_expected(data: Data, program: Program, count: int) -> list[Sample]:
    specs = [model_spec(port) for port in program.outputs]
    expected = list(Intake(specs, program.has_state).read(data, "expected").samples)
    if len(expected) != count:
        raise InputError(
            f"There are {len(expected)} samples of expected outputs, but {count} of inputs. "
            "Give --inputs and --expected with the same number."
        )
    return expected


def _lower(request: Request, workspace: Workspace, with_evidence: bool) -> Outcome:
    """Imports are late because each of them costs seconds."""
    if is_tflite(request.model):
        from armsdk.workflow.tflite import lower_and_evaluate

        return lower_and_evaluate(request, workspace)
    from armsdk.workflow.torch_model import lower_and_evaluate as from_torch

    return from_torch(request, workspace, with_evidence)


def _from_pte(request: Request, with_evidence: bool) -> Prepared:
    pte, program, bundle = read_compiled(request.model, request.board.memory_modes)
    if not with_evidence:
        return Prepared(pte, program, Evidence(checks=_OF_A_PTE))

    if request.inputs is not None:
        data = read_inputs(request, program)
        return Prepared(pte, program, Evidence.on(data, checks=_OF_A_PTE), notes=data.notes)
    expected, notes = None, []
    if bundle and bundle.inputs:
        inputs = _bundled(bundle.inputs, program.inputs, "inputs")
        expected = (
            _bundled(bundle.expected, program.outputs, "expected") if bundle.expected else None
        )
    elif request.expected is not None:
        raise InputError("--expected needs the --inputs that it belongs to.")
    else:
        inputs = seeded_samples([model_spec(port) for port in program.inputs])
        notes.append(SEEDED_NOTE)
    evidence = Evidence(inputs=inputs, expected=expected, checks=_OF_A_PTE)
    return Prepared(pte, program, evidence, notes=tuple(notes))


def _bundled(samples: list[Sample], ports: tuple[Port, ...], role: Role) -> list[Sample]:
    specs = [TensorSpec(port.tensor.shape, port.tensor.dtype) for port in ports]
    return [tuple(map(from_device, ports, sample)) for sample in read_samples(samples, specs, role)]
