"""Works out the references of a lowered model, and checks each link that needs no device."""

from collections.abc import Sequence
from itertools import cycle, islice

from msgspec.structs import replace

from armsdk.data.noise import is_trial
from armsdk.data.sample_set import SampleSet, as_set
from armsdk.errors import InputError, ToolError
from armsdk.lower.check import Chain, Lowering
from armsdk.model.exported import Model
from armsdk.program.interface import model_spec
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Program, Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check, compiler_check, first_broken
from armsdk.reference.compare import output_scales
from armsdk.reference.program import ModelReference, outputs_of
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.sources.pytorch.usual import ENOUGH_TO_JUDGE, measure_usual

# One sample may leave a channel unused, and shows nothing of state.
_FEWEST_CALLS = 4
_CHEAP_TO_RUN_BYTES = 512 << 10

Recordings = Sequence[Sequence[Sample]]  # Each runs from the model's first state.


def gather_evidence(
    model: Model, lowered: Lowered, recordings: Recordings, calibration: Sequence[Sample]
) -> tuple[Evidence, list[str]]:
    """Also gives notes."""
    program = read_program(lowered.pte)
    inputs, lengths = SampleSet.of(recordings), tuple(map(len, recordings))
    first = as_set(calibration).sequences[0]
    is_cheap = len(lowered.pte) <= _CHEAP_TO_RUN_BYTES
    if program.has_state or is_cheap:
        recordings = _with_more_calls(recordings, first, program)
    chain, export, exact = check_export(model, recordings)
    if export.result != "broken":
        _check_outputs_match(program, exact[0])

    reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
    tosa = Lowering(reference, output_scales(program))
    compiler = compiler_check(lowered)
    checks = (export, *chain.check_lowering(lowered.trail, first, tosa), compiler)
    evidence = Evidence(inputs=inputs, lengths=lengths, checks=checks)
    if not model.is_quantized and _fits(program, exact):
        evidence = with_float_model(evidence, chain, exact)
    try:
        evidence = replace(evidence, reference=tosa.outputs(recordings)[: len(inputs)])
        if evidence.exact and not first_broken(checks):
            most = ENOUGH_TO_JUDGE if is_cheap else _FEWEST_CALLS
            usual = measure_usual(
                chain.model,
                reference,
                calibration,
                evidence,
                most,
                has_state=program.has_state,
                is_trial=is_trial(calibration, model.program.parameters()),
            )
            usual = usual if lowered.is_calibrated else replace(usual, lack=None)
            evidence = replace(evidence, usual=usual)
    except InputError as error:
        evidence = replace(evidence, reference=None, no_reference=str(error))
    return evidence, chain.notes


def with_float_model(evidence: Evidence, chain: Chain, exact: list[Sample]) -> Evidence:
    """For a chain whose rewrites have been checked."""
    count = len(evidence.inputs)
    after_passes = chain.after_passes and chain.after_passes[:count]
    return replace(evidence, exact=exact[:count], after_passes=after_passes)


def check_export(model: Model, recordings: Recordings) -> tuple[Chain, Check, list[Sample]]:
    """Starts a chain. Also gives the float outputs, from the user's own module if there is one."""
    original = model.original
    exact = None if isinstance(original, str) else outputs_of(original, recordings)
    try:
        chain = Chain(model.program, recordings)
    except (IndexError, RuntimeError) as error:
        raise InputError(f"PyTorch cannot run the model on these inputs: {error}") from error
    if exact is None or isinstance(original, str):
        return chain, Check("export", "unchecked", str(original)), chain.exported
    return chain, chain.check_export(original, exact, model.runtime), exact


def _with_more_calls(
    recordings: Recordings, calibration: Sequence[Sample], program: Program
) -> Recordings:
    """Calibration samples make up the number. Only the checks see them."""
    if program.has_state:
        is_short = max(map(len, recordings)) < _FEWEST_CALLS
        more = list(islice(cycle(calibration), _FEWEST_CALLS * is_short))
    else:
        missing = _FEWEST_CALLS - sum(map(len, recordings))
        more = list(calibration[: max(missing, 0)])
    return [*recordings, more] if more else recordings


def _fits(program: Program, exact: Sequence[Sample]) -> bool:
    shapes = [model_spec(port).shape for port in program.outputs]
    return all(shapes == [array.shape for array in sample] for sample in exact)


def _check_outputs_match(program: Program, exact: Sample) -> None:
    if not _fits(program, [exact]):
        raise ToolError(
            f"Lowering changed the model's outputs from {[array.shape for array in exact]} "
            f"to {[model_spec(port).shape for port in program.outputs]}."
        )
