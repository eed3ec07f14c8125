"""What the device's outputs are compared with."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from armsdk.data.labels import Labels
from armsdk.data.samples import DataSet
from armsdk.program.plan import Array, Sample, method_of
from armsdk.reference.baseline import Baseline
from armsdk.reference.checks import Check
from armsdk.reference.program import Computation
from armsdk.stages.boxes import Head
from armsdk.workflow.judge.calibration_fit import InputRanges
from armsdk.workflow.judge.stages import Stages


class Usual(Struct, frozen=True, kw_only=True):
    """How a float model does on its calibration samples, beside which its inputs are judged."""

    model: Computation  # After the user's own passes, which may change it on purpose.
    baselines: Sequence[Baseline]
    ranges: InputRanges
    # Where the inputs are too few to show a loss, the results of some calibration samples.
    reference: Sequence[Sample] = ()
    exact: Sequence[Sample] = ()
    lack: str | None = None  # What it was calibrated on, if that is no data to ship with.


class Evidence(Struct, frozen=True, kw_only=True):
    """Inputs, and what is known of their outputs. All are in the model's own form."""

    inputs: Sequence[Sample] = ()
    lengths: tuple[int, ...] = ()  # Of the recordings in them. Without any, they are one.
    labels: Labels | None = None  # Those that came with them.
    classes: Array | None = None  # Those, or the ones that were given, as indices.
    # The model's example only gives shapes if it is random and the calibration data is real.
    are_placeholders: bool = False
    reference: list[Sample] | None = None  # The integer reference.
    reference_name: str = "the integer reference"
    exact: list[Sample] | None = None  # The float model.
    after_passes: list[Sample] | None = None  # The same after the user's own passes, if any.
    usual: Usual | None = None
    usual_by_method: Mapping[str, Usual] = {}
    expected: list[Sample] | None = None  # The user's, or a .bpte's.
    checks: tuple[Check, ...] = ()  # The links that need no device.
    no_reference: str | None = None  # Why a model that was lowered here has none.
    raw: Sequence[Sample] | None = None  # The frames or the sound that the inputs were made from.
    # With stages, all the above is from sensor to answer, and `inner` is from tensor to tensor.
    stages: Stages | None = None
    inner: "Evidence | None" = None

    @classmethod
    def on(cls, data: DataSet, **known: Any) -> "Evidence":
        lengths = tuple(map(len, data.samples.sequences))
        return cls(inputs=data.samples, lengths=lengths, labels=data.labels, raw=data.raw, **known)

    def places_of(self, method: str) -> list[int]:
        return [place for place, sample in enumerate(self.inputs) if method_of(sample) == method]

    def only(self, method: str) -> "Evidence":
        """The calls of one of several methods."""
        places = self.places_of(method)
        chosen: dict[str, Any] = {
            name: [values[place] for place in places]
            for name in ("inputs", "reference", "exact", "expected")
            if (values := getattr(self, name))
        }
        return replace(self, lengths=(), usual=self.usual_by_method.get(method), **chosen)

    @property
    def head(self) -> Head | None:
        return self.stages.head if self.stages else None

    @property
    def recordings(self) -> list[Sequence[Sample]]:
        """Each is run from the model's first state."""
        ends = accumulate(self.lengths or [len(self.inputs)], initial=0)
        return [self.inputs[start:end] for start, end in pairwise(ends)]
