"""Holds each stream against LiteRT on the NPU model, and works round what differs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from armsdk.errors import MiscompileError
from armsdk.lower.compile.vela import VelaError, VelaSettings
from armsdk.lower.tflite.partition import Partition
from armsdk.lower.tflite.prepare import Values
from armsdk.lower.tflite.segment import Segment
from armsdk.npu import NotModelledError
from armsdk.reference.compare import BEYOND_ANY_TOLERANCE
from armsdk.reference.litert import run_litert
from armsdk.tflite.cpu import has_kernel
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import VIEWS, Operator

_TOLERATED_STEPS = 1  # An operator that is this close to LiteRT stays on the NPU.
_ROUNDED_OTHERWISE = ("FULLY_CONNECTED", "LEAKY_RELU")
_AT_16_BITS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LEAKY_RELU", "TRANSPOSE_CONV")


@dataclass
class Verifier:
    partition: Partition
    cases: Sequence[Values]
    repairs: list[str] = field(default_factory=list)
    unverified: dict[Segment, str] = field(default_factory=dict)  # With the reason.
    inexact: dict[Segment, list[Operator]] = field(default_factory=dict)  # By one step.

    def accepts(self, segment: Segment, settings: VelaSettings) -> bool:
        """Whether the stream may be shipped. If it may not, the partition has been changed."""
        self.unverified.pop(segment, None)
        self.inexact.pop(segment, None)
        try:
            return not segment.steps_off(settings, self.cases) or self._explain(segment, settings)
        except NotModelledError as error:
            self.unverified[segment] = f"The stream could not be run. {error}."
            return True

    def _explain(self, segment: Segment, settings: VelaSettings) -> bool:
        operators = segment.graph.operators
        alone = {operator: self._steps_alone(operator, settings) for operator in operators}
        if wrong := [operator for operator, steps in alone.items() if steps > _TOLERATED_STEPS]:
            for operator in wrong:
                self._move_to_cpu(operator, alone[operator], settings)
            return False

        # Later layers can make much of one step, or hide a real fault behind it. So the stream must
        # equal LiteRT with only these operators' own results put in.
        inexact = [operator for operator, steps in alone.items() if steps]
        cases = [self._with_results_of(inexact, operators, settings, case) for case in self.cases]
        if inexact and not segment.steps_off(settings, cases):
            self.inexact[segment] = inexact
            if unknown := [operator for operator in inexact if not _is_known_to_differ(operator)]:
                self.unverified[segment] = (
                    f"{unknown[0].label} differs from LiteRT for no known reason."
                )
            return True

        def fails(count: int) -> bool:
            return bool(self.partition.segment(operators[:count]).steps_off(settings, cases))

        if len(operators) == 1:
            self._move_to_cpu(operators[0], BEYOND_ANY_TOLERANCE, settings)
            return False
        culprit = operators[bisect_left(range(len(operators)), True, 2, key=fails) - 1]
        self.partition.cuts.add(culprit)
        self.repairs.append(f"{culprit.label} was miscompiled: started a new stream before it")
        return False

    def _steps_alone(self, operator: Operator, settings: VelaSettings) -> int:
        """0 if there is no stream to blame: Vela takes some operators only beside others."""
        if operator.kind in VIEWS:
            return 0
        segment = self.partition.segment([operator])
        try:
            segment.compile(settings)
        except VelaError:
            return 0
        return segment.steps_off(settings, self.cases)

    def _with_results_of(
        self,
        inexact: Sequence[Operator],
        operators: Sequence[Operator],
        settings: VelaSettings,
        case: Values,
    ) -> Values:
        changed: Values = {}
        for operator in operators:
            segment, values = self.partition.segment([operator]), case | changed
            inputs, outputs = (
                [t.index for t in side] for side in (segment.graph.inputs, segment.graph.outputs)
            )
            if operator in inexact:
                changed |= segment.run(settings, values)
            elif changed.keys() & inputs:
                results = run_litert(
                    write_tflite(segment.graph), [values[index] for index in inputs]
                )
                changed.update(zip(outputs, results, strict=True))
        return case | changed

    def _move_to_cpu(self, operator: Operator, steps: int, settings: VelaSettings) -> None:
        symptom = "is wrong" if steps == BEYOND_ANY_TOLERANCE else f"is {steps} steps from LiteRT"
        reason = f"Vela's command stream for it {symptom}"
        if not has_kernel(operator):
            raise MiscompileError(
                f"{operator.label} cannot run on {settings.npu}: {reason}, and it has no CPU "
                "kernel. The fault is the compiler's, and another NPU may not have it."
            )
        self.partition.on_cpu[operator] = reason
        self.repairs.append(f"{operator.label} was miscompiled: moved it to the CPU")


def _is_known_to_differ(operator: Operator) -> bool:
    """docs/formats.md lists these."""
    kinds = _ROUNDED_OTHERWISE if operator.output.dtype.itemsize == 1 else _AT_16_BITS
    return operator.kind in kinds
