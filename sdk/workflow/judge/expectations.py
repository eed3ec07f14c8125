"""What the user says that the outputs should be: tensors, or classes."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from armsdk.data.calls import by_method
from armsdk.data.items import Data
from armsdk.data.samples import Intake
from armsdk.errors import InputError
from armsdk.program.interface import model_spec
from armsdk.program.plan import Program, Sample, method_of
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.task_accuracy import labels_of_data, read_labels
from armsdk.workflow.request import Request


def with_classes(
    evidence: Evidence, request: Request, program: Program
) -> tuple[Evidence, tuple[str, ...]]:
    """Turns the labels into class indices. Also gives notes."""
    classes = None
    notes: list[str] = []
    if request.labels is not None:
        classes = read_labels(
            request.labels, request.preparation.classes, program, evidence.recordings
        )
    elif evidence.labels:
        classes, *notes = labels_of_data(evidence.labels, program, len(evidence.inputs))
    if classes is None and request.limits.max_top1_drop is not None:
        need = "--max-top1-drop needs labels: give --labels, or --inputs that have them."
        raise InputError(" ".join([need, *notes]))
    return replace(evidence, classes=classes), tuple(notes)


def read_expected_calls(data: Data, program: Program, calls: Sequence[Sample]) -> list[Sample]:
    """For a model with one method or several."""
    if not program.methods:
        return read_expected(data, program, len(calls))
    counts = Counter(map(method_of, calls))
    parts = by_method(data, program.methods) or {}
    if missing := [name for name in counts if name not in parts]:
        raise InputError(f"`expected` has nothing for the method {missing[0]}.")
    outputs = {x: iter(read_expected(parts[x], program.only(x), counts[x])) for x in counts}
    return [next(outputs[method_of(call)]) for call in calls]


def read_expected(data: Data, program: Program, count: int) -> list[Sample]:
    specs = [model_spec(port) for port in program.outputs]
    expected = list(Intake(specs, program.has_state).read(data, "expected").samples)
    if len(expected) != count:
        raise InputError(
            f"There are {len(expected)} samples of expected outputs, but {count} of inputs. "
            "Give --inputs and --expected with the same number."
        )
    return expected
