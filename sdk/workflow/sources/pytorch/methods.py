"""A model with several methods: it is lowered as one, and each method is judged by itself."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from armsdk.data.calls import in_order, read_each
from armsdk.data.items import Data
from armsdk.data.noise import is_trial
from armsdk.data.sample_set import SampleSet, as_set
from armsdk.data.samples import DataSet
from armsdk.data.tensors import Role
from armsdk.errors import InputError
from armsdk.lower.check import Lowering
from armsdk.lower.check.floats import agree
from armsdk.model.exported import Model
from armsdk.program.joint import Threaded
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample, method_of
from armsdk.program.reader import read_program
from armsdk.program.splitting import part_for
from armsdk.reference.baseline import measure_baselines
from armsdk.reference.checks import Check, compiler_check
from armsdk.reference.compare import output_scales
from armsdk.reference.program import Computation, ModelReference, outputs_of
from armsdk.report.model import Analysis
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.calibration_fit import MORE_SAMPLES, InputRanges, what_it_lacks
from armsdk.workflow.judge.evidence import Evidence, Usual
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.sources.opened import OpenModel, refuse_with_methods
from armsdk.workflow.sources.pytorch.checking import check_export
from armsdk.workflow.sources.pytorch.loaded import Loaded, refuse_if_unusable
from armsdk.workflow.sources.pytorch.usual import ENOUGH_TO_JUDGE

_CHAINED_SAMPLES = 4
_MOST_USUAL_CALLS = 128
_ON_CALIBRATION = (
    "There are no --inputs, so the methods were tested on calibration samples, on which their "
    "accuracy is higher than it will be on other data."
)
_LOST_STATE = (
    "The methods give other results when only the module's buffers pass between their calls. "
    "Keep all state in buffers of a fixed shape."
)


class MethodsModel(OpenModel):
    def __init__(self, request: Request, workspace: Workspace, model: Model) -> None:
        super().__init__(request, workspace)
        assert model.methods
        self._model, self._methods, self.intake = model, model.methods, model.intake
        refuse_if_unusable(model)
        refuse_with_methods(request, model.preparation)
        if model.passes or request.passes or model.is_quantized:
            raise InputError("A model with several methods must be float, and takes no passes.")
        if request.lowering.layout == "nhwc" and self._methods.joint.first_state:
            raise InputError("--layout nhwc cannot apply to several methods that have state.")

        self._order = request.calls or self._methods.order
        if request.calibration is not None:
            self._calibration = self._read(request.calibration, "calibration")
        elif self._methods.calibration:
            self._calibration = in_order(self._methods.calibration, self._order, "calibration")
        else:
            examples = {name: DataSet(as_set([x])) for name, x in self._methods.examples.items()}
            self._calibration = in_order(examples, list(dict.fromkeys(self._order)), "calibration")
        self._inputs = DataSet(self._first_calls(_MOST_USUAL_CALLS), notes=(_ON_CALIBRATION,))
        if request.inputs is not None:
            self._inputs = self._read(request.inputs, "inputs")
        calibration, inputs = (
            DataSet(as_set(self._methods.joint_samples(data.samples.sequences)))
            for data in (self._calibration, self._inputs)
        )
        self._loaded = Loaded(model, calibration, inputs, request, workspace)

    def lower(self) -> Prepared:
        prepared = Prepared.of(self._loaded.lower(), self._model.dependencies)
        notes = (*self._model.notes, *self._calibration.notes, *self._inputs.notes)
        return replace(prepared, notes=notes + prepared.notes)

    def analyze(self, prepared: Prepared) -> Analysis:
        raise InputError("Layers are analyzed only in a model with one method.")

    def _with_evidence(self, prepared: Prepared) -> Prepared:
        assert prepared.lowered
        self.workspace.progress("Checking each stage against the one before it")
        lowered, methods, recordings = (
            prepared.lowered,
            self._methods,
            self._inputs.samples.sequences,
        )
        whole, graphs = read_program(lowered.joint_pte), [x.tosa for x in lowered.delegates]
        parts = {name: part_for(whole, methods.joint, name) for name in methods.joint.entries}
        # It carries the state itself, so the device also shows whether the split is right.
        reference = Threaded(
            methods.joint, {name: ModelReference(x, graphs).run for name, x in parts.items()}
        )
        exact = outputs_of(methods.original, recordings)
        checks = self._checks(
            lowered, Lowering(ModelReference(whole, graphs), output_scales(whole))
        )
        if not agree(exact, outputs_of(methods.threaded(), recordings)):
            checks = (Check("export", "broken", _LOST_STATE), *checks[1:])
        evidence = Evidence.on(self._inputs, checks=checks, exact=exact)
        try:
            evidence = structs.replace(evidence, reference=outputs_of(reference, recordings))
            usual = self._usual(reference, evidence)
        except InputError as error:
            evidence = structs.replace(evidence, reference=None, no_reference=str(error))
            return replace(prepared, evidence=evidence)
        lacking = {name: x for name, x in usual.items() if x.lack}
        evidence = structs.replace(
            evidence, usual_by_method=usual, usual=next(iter((lacking or usual).values()))
        )
        warnings = (
            f"{name} was calibrated on {x.lack}, so other inputs may clip. {MORE_SAMPLES}"
            for name, x in lacking.items()
        )
        return replace(prepared, evidence=evidence, reference=reference).noting(
            warnings=tuple(warnings)
        )

    def _read(self, data: Data, role: Role) -> DataSet:
        with self._model.surroundings():
            sets = read_each(data, self._methods.specs, role, self._model.preparation)
        return in_order(sets, self._order, role)

    def _first_calls(self, most: int) -> SampleSet[Sample]:
        """Of the calibration data. Each method has at least one among them."""
        samples = self._calibration.samples
        names = list(map(method_of, samples))
        return samples[: max(most, *(names.index(name) + 1 for name in set(names)))]

    def _checks(self, lowered: Lowered, tosa: Lowering) -> tuple[Check, ...]:
        inputs = self._loaded.inputs
        samples = inputs[:: -(-len(inputs) // _CHAINED_SAMPLES)]
        chain, export, _ = check_export(self._model, [samples])
        links = chain.check_lowering(lowered.trail, self._loaded.calibration, tosa)
        return export, *links, compiler_check(lowered)

    def _usual(self, reference: Computation, evidence: Evidence) -> dict[str, Usual]:
        methods, calls = self._methods, self._first_calls(_MOST_USUAL_CALLS)
        met = list(methods.with_state(calls.sequences))
        exact = outputs_of(methods.original, calls.sequences)
        witnesses: list[Sample] = []
        fewest = min(len(evidence.places_of(name)) for name in methods.joint.entries)
        if self.request.inputs is not None and fewest < ENOUGH_TO_JUDGE:
            witnesses = outputs_of(reference, self._first_calls(ENOUGH_TO_JUDGE).sequences)
        usual = {}
        for name, entry in methods.joint.entries.items():
            places = [place for place, (method, _) in enumerate(met) if method == name]
            own = [call for call in self._calibration.samples if method_of(call) == name]
            witnessed = [place for place in places if place < len(witnesses)]
            baselines = measure_baselines(
                [met[place][1] for place in places],
                [exact[place] for place in places],
                partial(self._own_outputs, name, entry.output_count),
                is_trial=is_trial(own, self._model.program.parameters()),
            )
            usual[name] = Usual(
                model=methods.original,
                baselines=baselines,
                ranges=InputRanges.of(own),
                reference=[witnesses[place] for place in witnessed],
                exact=[exact[place] for place in witnessed],
                lack=what_it_lacks([met[place][1] for place in places]),
            )
        return usual

    def _own_outputs(self, name: str, count: int, samples: Sequence[Sample]) -> list[Sample]:
        return [self._methods.run_alone(name, sample)[:count] for sample in samples]
