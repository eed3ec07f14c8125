"""One delegate on its way from a TOSA graph to a stream that is known to be right."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from armsdk.boards.board import Board
from armsdk.lower.compile.cases import Case, random_cases
from armsdk.lower.compile.diagnosis import failure, is_shippable, unverified_reason
from armsdk.lower.compile.loads import stream_loads
from armsdk.lower.compile.repair import RepairResult, prevent, repair
from armsdk.lower.compile.speed_rewrites import (
    Improvement,
    further_rewrites_for,
    speed_rewrites_for,
)
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import CompiledGraph, VelaError, VelaSettings
from armsdk.lower.compile.verify import examine, examine_stream
from armsdk.npu.overlaps import DEPENDENCY_REPAIR
from armsdk.program.guards import Guard
from armsdk.program.loads import Load
from armsdk.program.lowered import Delegate
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import LowerOptions, Objective
from armsdk.tosa import read_graph

_FEWEST_CYCLES = 5000  # A graph that is quicker than this has too little to gain.
# The timing model's usual error. A rewrite must gain more of the cycles of the layers it changes.
_DOUBT = 0.05
_UNCHANGED = 0.02  # A layer's cycles move this much with its neighbours alone.
_MOST_FLASH = 1.01  # What speed may cost where flash is short.
_MOST_RAM = 1.25  # What speed may cost, over the RAM of the graph as it came.


class DelegateCompiler:
    """Holds the current variant of a graph. Whatever it becomes, the original judges its stream."""

    def __init__(self, tosa: bytes, board: Board, stem: Path) -> None:
        """Find a variant that Vela accepts. If none is right, files at `stem` will show why."""
        self._tosa = tosa
        self._stem = stem
        self._cases: list[Case] = []
        self._outcomes: dict[tuple[Variant, VelaSettings], RepairResult] = {}
        self.original = read_graph(tosa)

        settings = VelaSettings.for_board(board, board.memory_modes[0])
        outcome = repair(prevent(self.original, settings.npu), settings, [])
        if outcome.fault:
            raise failure(outcome, outcome.fault, settings, stem)
        self.variant = outcome.variant
        self.first = self.variant.compile(settings)
        self._earlier: list[tuple[Variant, tuple[str, ...]]] = []  # To fall back on.
        self._objective: Objective = "speed"
        self._spares_flash = False
        self.strips: tuple[str, ...] = ()  # The layers that run in strips, in words.

    def improve(self, settings: VelaSettings, objective: Objective, options: LowerOptions) -> None:
        """Keep each improvement of which Vela makes something better."""
        self._objective, self._spares_flash = objective, options.flash_budget is not None
        if self.variant.is_large:
            return
        # With a budget, the user has said how much RAM there is to spend.
        most_ram = options.sram_budget or _MOST_RAM * self.variant.compile(settings).ram_bytes
        if settings.memory_mode is MemoryMode.DEDICATED_SRAM or objective == "size":
            most_ram = math.inf
        rewrites = speed_rewrites_for(settings.npu.family, options.sigmoid)
        self._keep_better(rewrites, settings, most_ram)
        if self._cases and self.variant.compile(settings).cycles_estimate >= _FEWEST_CYCLES:
            self._keep_better(further_rewrites_for(settings, objective), settings, most_ram)

    def _keep_better(
        self, improvements: Sequence[Improvement], settings: VelaSettings, most_ram: float
    ) -> None:
        best = self.variant
        for improvement in improvements:
            graph = improvement(best.graph)
            if graph is not best.graph:
                other = replace(best, graph=graph)
                with contextlib.suppress(VelaError):
                    fits = other.compile(settings).ram_bytes <= most_ram
                    if fits and self._is_better(other, best, settings):
                        best = other
        self.adopt(best)

    def _is_better(self, new: Variant, old: Variant, settings: VelaSettings) -> bool:
        if self._cost(new, settings) >= self._cost(old, settings):
            return False
        after, before = new.compile(settings), old.compile(settings)
        if self._spares_flash and after.flash_bytes > _MOST_FLASH * before.flash_bytes:
            return False
        if after.ram_bytes < before.ram_bytes:  # That gain is certain.
            return True
        ours, theirs = (
            stream_loads(compiled, variant.module_at).by_module
            for variant, compiled in ((new, after), (old, before))
        )
        changed = sum(
            load.cycles
            for module, load in theirs.items()
            if abs(ours.get(module, Load()).cycles - load.cycles) > _UNCHANGED * load.cycles
        )
        return before.cycles_estimate - after.cycles_estimate > _DOUBT * changed

    def _cost(self, variant: Variant, settings: VelaSettings) -> tuple[int, int]:
        compiled = variant.compile(settings)
        cycles, size = compiled.cycles_estimate, compiled.ram_bytes
        return (size, cycles) if self._objective == "size" else (cycles, size)

    def adopt(self, variant: Variant, strips: tuple[str, ...] = ()) -> None:
        if variant is not self.variant:
            self._earlier.append((self.variant, self.strips))
            self.variant, self.strips = variant, strips
            self._objective = "size" if strips else self._objective

    def step_back(self) -> bool:
        """Undo the latest round of improvements, if there is one."""
        if not self._earlier:
            return False
        self.variant, self.strips = self._earlier.pop()
        return True

    def set_cases(
        self, calibration: Sequence[Case], random_count: int, guard: Guard | None
    ) -> None:
        self._cases = [*calibration, *random_cases(self.original, self._tosa, random_count, guard)]

    def repair(self, settings: VelaSettings) -> None:
        if (self.variant, settings.without(*self.variant.disabled)) in self._outcomes:
            return
        outcome = repair(self.variant, settings, self._cases)
        if self._earlier and self._is_worse_than_earlier(outcome, settings):
            self.step_back()
            return
        self.variant = outcome.variant
        self._outcomes[self.variant, settings.without(*self.variant.disabled)] = outcome

    def _is_worse_than_earlier(self, outcome: RepairResult, settings: VelaSettings) -> bool:
        """Its repairs may have failed, or have cost more than the improvements gained."""
        if outcome.fault or outcome.variant is self.variant:
            return outcome.fault is not None
        cost, (earlier, _) = self._cost(outcome.variant, settings), self._earlier[-1]
        with contextlib.suppress(VelaError):
            if self._cost(earlier, settings) < cost:
                rival = repair(earlier, settings, self._cases)
                return not rival.fault and self._cost(rival.variant, settings) < cost
        return False

    def agrees(self, compiled: CompiledGraph) -> bool:
        """Whether one of the current variant's streams is exact."""
        if compiled.stream.resident:
            return examine_stream(compiled.stream, self._cases) is None
        return self._outcome(compiled.settings).fault is None

    def _outcome(self, settings: VelaSettings) -> RepairResult:
        key = self.variant, settings.without(*self.variant.disabled)
        if key not in self._outcomes:
            self._outcomes[key] = RepairResult(
                self.variant, examine(self.variant, settings, self._cases)
            )
        return self._outcomes[key]

    def describe(self, compiled: CompiledGraph) -> Delegate:
        """What is known of one of its streams. Raises if that must not be shipped."""
        settings = compiled.settings
        outcome = self._outcome(settings)
        reason = None
        if outcome.fault and not is_shippable(outcome):
            raise failure(outcome, outcome.fault, settings, self._stem)
        if outcome.fault:
            reason = unverified_reason(outcome, outcome.fault, settings, self._stem)
        elif not self._cases:
            reason = "The TOSA reference model accepted no sample to compare the stream with."
        return Delegate(
            tosa=self._tosa,
            unverified_reason=reason,
            repairs=(*self.variant.repairs, *[DEPENDENCY_REPAIR] * compiled.is_reordered),
            loads=stream_loads(compiled, self.variant.module_at),
        )
