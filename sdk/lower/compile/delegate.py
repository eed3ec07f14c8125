"""One delegate on its way from a TOSA graph to a stream that is known to be right."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from armsdk.boards.board import Board
from armsdk.lower.compile.cases import Case, random_cases
from armsdk.lower.compile.diagnosis import failure, is_shippable, unverified_reason
from armsdk.lower.compile.repair import Outcome, prevent, repair
from armsdk.lower.compile.speed_rewrites import speed_rewrites_for
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaError, VelaSettings
from armsdk.lower.compile.verify import examine
from armsdk.program.lowered import Delegate, LayerCycles
from armsdk.spec.options import Objective, SigmoidForm
from armsdk.tosa import read_graph


class DelegateCompiler:
    """Holds the current variant of a graph. Whatever it becomes, the original judges its stream."""

    def __init__(self, tosa: bytes, board: Board, stem: Path) -> None:
        """Find a variant that Vela accepts. If none is right, files at `stem` will show why."""
        self._tosa = tosa
        self._stem = stem
        self._cases: list[Case] = []
        self._outcomes: dict[tuple[Variant, VelaSettings], Outcome] = {}
        self.original = read_graph(tosa)

        settings = VelaSettings.for_board(board, board.memory_modes[0])
        outcome = repair(prevent(self.original, settings.npu), settings, [])
        if outcome.fault:
            raise failure(outcome, outcome.fault, settings, stem)
        self.variant = outcome.variant
        self.first = self.variant.compile(settings)
        self._unimproved: Variant | None = None

    def improve(self, settings: VelaSettings, objective: Objective, sigmoid: SigmoidForm) -> None:
        """Keep each improvement of which Vela makes something better."""

        def cost(variant: Variant) -> tuple[int, int]:
            compiled = variant.compile(settings)
            size = compiled.stream.scratch_size + compiled.stream.fast_scratch_size
            cycles = compiled.cycles_estimate
            return (size, cycles) if objective == "size" else (cycles, size)

        start = self.variant
        for improvement in speed_rewrites_for(settings.npu.family, sigmoid):
            graph = improvement(self.variant.graph)
            if graph is not self.variant.graph:
                with contextlib.suppress(VelaError):
                    self.variant = min(self.variant, replace(self.variant, graph=graph), key=cost)
        self._unimproved = None if self.variant is start else start

    def undo_improvements(self) -> None:
        self.variant, self._unimproved = self._unimproved or self.variant, None

    def set_cases(self, calibration: Sequence[Case], random_count: int) -> None:
        self._cases = [*calibration, *random_cases(self.original, self._tosa, random_count)]

    def repair(self, settings: VelaSettings) -> None:
        if (self.variant, settings) in self._outcomes:
            return
        outcome = repair(self.variant, settings, self._cases)
        if outcome.fault and self._unimproved:
            self.undo_improvements()
            return
        self.variant = outcome.variant
        self._outcomes[self.variant, settings] = outcome

    def agrees(self, settings: VelaSettings) -> bool:
        return self._outcome(settings).fault is None

    def _outcome(self, settings: VelaSettings) -> Outcome:
        key = self.variant, settings
        if key not in self._outcomes:
            self._outcomes[key] = Outcome(
                self.variant, examine(self.variant, settings, self._cases)
            )
        return self._outcomes[key]

    def describe(self, settings: VelaSettings) -> Delegate:
        """What is known of the stream for these settings. Raises if it must not be shipped."""
        outcome = self._outcome(settings)
        reason = None
        if outcome.fault and not is_shippable(outcome):
            raise failure(outcome, outcome.fault, settings, self._stem)
        if outcome.fault:
            reason = unverified_reason(outcome, outcome.fault, settings, self._stem)
        elif not self._cases:
            reason = "The TOSA reference model accepted no sample to compare the stream with."
        cycles = self.variant.cycles_by_module(self.variant.compile(settings))
        return Delegate(
            tosa=self._tosa,
            unverified_reason=reason,
            repairs=self.variant.repairs,
            layers=tuple(LayerCycles(module, count) for module, count in cycles.items()),
        )
