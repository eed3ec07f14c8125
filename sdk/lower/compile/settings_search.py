"""Tries Vela's settings on a whole program, and ranks them by what the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from armsdk.boards.board import Board
from armsdk.errors import InputError
from armsdk.lower.compile.residency import with_resident_weights
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import CompiledGraph, VelaError, VelaSettings
from armsdk.memory import MemoryPlan, plan_memory
from armsdk.memory.lifetimes import CACHE_LINE
from armsdk.npu.shared_weights import with_shared_weights
from armsdk.program.lowered import TradeOff
from armsdk.program.plan import DelegateCall, Program
from armsdk.spec.npu import Family, MemoryMode
from armsdk.spec.options import LowerOptions, Objective
from armsdk.support.sizes import format_size

_FITTING_STEPS = 6
_RANK = attrgetter("rank")


@dataclass(frozen=True)
class Candidate:
    """A program with a stream for each delegate."""

    settings: VelaSettings  # Of them all, unless the remark says otherwise.
    compiled: tuple[CompiledGraph, ...]
    memory: MemoryPlan
    fits: bool  # Both the board and the budget.
    objective: Objective
    remark: str = ""  # What sets it apart besides its settings.

    @property
    def rank(self) -> tuple[int, ...]:
        """Lower is better. Of those that do not fit, the best is the one that comes closest."""
        memory = self.memory
        excess = 0 if self.fits else 1 + memory.sram_bytes
        if self.objective == "size":
            # Weights in SRAM are no part of ram_bytes, but they do take up RAM.
            holds_weights = self.settings.memory_mode is MemoryMode.SRAM_ONLY
            return excess, memory.ram_bytes, holds_weights, self.cycles
        return excess, self.cycles, memory.ram_bytes, memory.sram_bytes

    @property
    def cycles(self) -> int:
        return sum(graph.cycles_estimate for graph in self.compiled)

    @property
    def arena_bytes(self) -> int:
        """What Vela's --arena-cache-size is about."""
        streams = [graph.stream for graph in self.compiled]
        if self.settings.memory_mode is MemoryMode.DEDICATED_SRAM:
            return max(stream.fast_scratch_size for stream in streams)
        return max(stream.scratch_size for stream in streams)

    def trade_off(self, chosen: bool) -> TradeOff:
        return TradeOff(
            memory_mode=self.settings.memory_mode,
            setting=", ".join(filter(None, [" ".join(self.settings.tuning_flags), self.remark])),
            cycles_estimate=self.cycles,
            ram_bytes=self.memory.ram_bytes,
            sram_bytes=self.memory.sram_bytes,
            fits=self.fits,
            chosen=chosen,
        )


class Search:
    def __init__(
        self, program: Program, variants: Sequence[Variant], board: Board, options: LowerOptions
    ) -> None:
        self._program = program
        self._variants = variants
        self._board = board
        self._options = options
        budget = options.sram_budget
        self._sram_limit = board.sram.size if budget is None else min(board.sram.size, budget)
        self._tried: list[Candidate] = []
        self._refusals: list[VelaError] = []

    def first_choice(self) -> Candidate:
        """Close to the best, for few runs of Vela."""
        if usual := self._usual_for_large():
            return usual
        for mode in self._board.memory_modes:
            fast = self._fastest(VelaSettings.for_board(self._board, mode))
            self.attempt(fast if self._options.optimize == "speed" else _smallest(fast))
            if self._options.optimize == "size" and fast.npu.family is Family.U85:
                self.attempt(_smallest(fast).without("chaining"))
        if not any(
            each.fits and each.settings.memory_mode is not MemoryMode.DEDICATED_SRAM
            for each in self._tried
        ):
            self._try_modes()
        return min(self._tried, key=_RANK)

    def run(self) -> list[Candidate]:
        """The distinct candidates, best first. Those that do not fit come last."""
        if usual := self._usual_for_large():
            return [usual]
        self._try_modes()
        self._try_neighbours(min(self._tried, key=_RANK))
        distinct: dict[object, Candidate] = {}
        for candidate in sorted(self._tried, key=_RANK):
            figures = candidate.cycles, candidate.memory.ram_bytes, candidate.memory.sram_bytes
            distinct.setdefault((candidate.settings.memory_mode, figures), candidate)
        return list(distinct.values())

    def with_own_settings(self, start: Candidate) -> Candidate:
        """Give each delegate the best of the settings that `run` tried in this memory mode.

        Only the largest delegates need a setting that saves RAM at the cost of cycles.
        """
        mode, best = start.settings.memory_mode, start
        others = [each.compiled for each in self._tried if each.settings.memory_mode is mode]
        for index in range(len(start.compiled)):
            for other in dict.fromkeys(compiled[index] for compiled in others):
                if other.cycles_estimate < best.compiled[index].cycles_estimate:
                    mixed = (*best.compiled[:index], other, *best.compiled[index + 1 :])
                    candidate = self._candidate(start.settings, mixed, "varied by delegate")
                    best = min(best, candidate, key=_RANK)
        return best

    def with_resident_weights(self, start: Candidate) -> Candidate:
        """Spend what is left of the user's budget. Without one, SRAM is left to the application."""
        if (
            self._options.sram_budget is None
            or self._options.optimize != "speed"
            or start.settings.memory_mode is not MemoryMode.SHARED_SRAM
            or MemoryMode.SRAM_ONLY not in self._board.memory_modes
            or not start.fits
        ):
            return start
        room = (self._sram_limit - start.memory.sram_bytes) // CACHE_LINE * CACHE_LINE
        compiled = with_resident_weights(start.compiled, room)
        size = sum(size for graph in compiled for _, size in graph.stream.resident)
        remark = ", ".join(filter(None, [start.remark, f"{format_size(size)} of weights in SRAM"]))
        return min(start, self._candidate(start.settings, compiled, remark), key=_RANK)

    def _usual_for_large(self) -> Candidate | None:
        """The first memory mode that fits, of those that leave the weights in external memory."""
        if self._options.optimize != "speed" or not any(x.is_large for x in self._variants):
            return None
        modes = (mode for mode in self._board.memory_modes if mode is not MemoryMode.SRAM_ONLY)
        bases = (VelaSettings.for_board(self._board, mode) for mode in modes)
        tried = (self.attempt(self._fastest(base)) for base in bases)
        return next((candidate for candidate in tried if candidate and candidate.fits), None)

    def _try_modes(self) -> None:
        for mode in self._board.memory_modes:
            self._try_extremes(VelaSettings.for_board(self._board, mode))
        if not self._tried:
            raise self._refusals[0]

    def _fastest(self, base: VelaSettings) -> VelaSettings:
        """These are stock's own settings, so they are always among the candidates."""
        has_cache = base.memory_mode is MemoryMode.DEDICATED_SRAM
        return replace(base, arena_cache_size=self._sram_limit if has_cache else None)

    def _try_extremes(self, base: VelaSettings) -> None:
        """The fastest and the smallest of a memory mode, and the fastest that fits."""
        fast = self.attempt(self._fastest(base))
        smallest = _smallest(base)
        found = [self.attempt(smallest)]
        if self._options.optimize == "size" or not (fast and fast.fits):
            # Vela's own Size still buffers weights, and cannot cascade what it has chained.
            found.append(self.attempt(replace(base, arena_cache_size=0)))
            if base.npu.family is Family.U85:
                found.append(self.attempt(smallest.without("chaining")))
        fitting = [candidate for candidate in found if candidate and candidate.fits]
        if fitting and fast and not fast.fits and self._options.optimize == "speed":
            self._fill(fitting[0], fast)

    def _fill(self, small: Candidate, large: Candidate) -> None:
        """Bisect for the largest arena that fits, since Vela overshoots what it is asked for."""
        excess = large.memory.sram_bytes - self._sram_limit
        low, high = 0, large.arena_bytes - max(excess, 0)
        size = high
        for _ in range(_FITTING_STEPS):
            if high <= low:
                return
            settings = replace(small.settings, optimise="Performance", arena_cache_size=size)
            candidate = self.attempt(settings)
            if candidate and candidate.fits:
                low = size
            else:
                low, high = max(low, small.arena_bytes), size
            size = (low + high) // 2

    def _try_neighbours(self, best: Candidate) -> None:
        """Vela's scheduler is greedy: with less room it may be as fast, or even faster."""
        if self._options.optimize == "speed":
            if best.settings.npu.family is Family.U85:
                self.attempt(best.settings.without("chaining"))
            for quarters in (3, 2):
                size = best.arena_bytes * quarters // 4
                self.attempt(replace(best.settings, optimise="Performance", arena_cache_size=size))

    def attempt(self, settings: VelaSettings) -> Candidate | None:
        if self._options.flash_budget is not None and settings.npu.family is Family.U85:
            settings = settings.without("fwd")  # The fast format compresses far less.
        try:
            compiled = tuple(variant.compile(settings) for variant in self._variants)
        except VelaError as error:  # Not every graph can do with a small cache.
            self._refusals.append(error)
            return None
        self._tried.append(self._candidate(settings, compiled))
        return self._tried[-1]

    def _candidate(
        self, settings: VelaSettings, compiled: tuple[CompiledGraph, ...], remark: str = ""
    ) -> Candidate:
        memory = plan_memory(with_streams(self._program, compiled), self._board)
        fits = memory.fits and memory.sram_bytes <= self._sram_limit
        return Candidate(settings, compiled, memory, fits, self._options.optimize, remark)


def _smallest(base: VelaSettings) -> VelaSettings:
    has_cache = base.memory_mode is MemoryMode.DEDICATED_SRAM
    return replace(base, optimise="Size", arena_cache_size=0 if has_cache else None)


def with_streams(program: Program, compiled: Sequence[CompiledGraph]) -> Program:
    """The program as it would be read back if it were packaged with these streams."""
    steps = tuple(
        replace(step, stream=compiled[step.index].stream)
        if isinstance(step, DelegateCall)
        else step
        for step in program.steps
    )
    return with_shared_weights(replace(program, steps=steps, memory_mode=compiled[0].memory_mode))


def require_fit(plans: Sequence[MemoryPlan], budget: int | None) -> None:
    """Raise unless one of the plans fits both the board and the budget."""
    least = min(plans, key=lambda plan: (plan.excess_bytes, plan.sram_bytes))
    least.check_fit()
    if budget is not None and least.sram_bytes > budget:
        raise InputError(
            f"The model cannot meet an SRAM budget of {budget} bytes. The least that any setting "
            f"needs is {least.sram_bytes} bytes ({format_size(least.sram_bytes)}). "
            "Raise --sram-budget, or make the model's largest tensors smaller."
        )
