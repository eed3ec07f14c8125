"""The stages around a model, and the model between them as the references compute it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from armsdk.program.plan import Array, Program, Sample
from armsdk.reference.program import Computation
from armsdk.stages.boxes import Head
from armsdk.stages.fronts import Front


@dataclass(frozen=True)
class Stages:
    model: Program  # From tensor to tensor.
    front: Front | None
    head: Head | None

    @property
    def names(self) -> tuple[str, ...]:
        return (
            *([self.front.operator] if self.front else ()),
            *["armsdk::boxes"] * bool(self.head),
        )

    def answer(self, outputs: Sample) -> Sample:
        return self.head.boxes(self.reals(outputs)) if self.head else outputs

    def reals(self, outputs: Sample) -> list[Array]:
        """A .tflite gives codes."""
        grids = (port.quantization if port.in_codes else None for port in self.model.outputs)
        return [
            (array.astype(np.float32) - grid.zero_point) * np.float32(grid.scale) if grid else array
            for array, grid in zip(outputs, grids, strict=True)
        ]


@dataclass
class Pipeline:
    """A computation of the model, from the sensor to the answer."""

    stages: Stages
    model: Computation
    given: Sample = ()  # What the model was last given.
    _latest: Sequence[Array] = field(default_factory=list)

    def reset(self) -> None:
        self._latest = []
        self.model.reset()

    def run(self, sample: Sample) -> Sample:
        self.given = sample
        if front := self.stages.front:
            self._latest = [*self._latest, *sample][-front.memory :]
            self.given = (front.last_input(self._latest),)
        return self.stages.answer(self.model.run(self.given))
