"""Decides whether a program runs in strips, and tells the user what that costs."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from armsdk.boards.board import Board
from armsdk.lower.compile.delegate import DelegateCompiler
from armsdk.lower.compile.settings_search import Candidate, Search
from armsdk.lower.compile.strips import Stretch, StripPlanner, cut_into_strips
from armsdk.program.lowered import TradeOff
from armsdk.program.plan import Program
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import LowerOptions

# The peaks to plan for, over the least that seems possible. The first are the cheapest in cycles.
_MARGINS = (1.5, 1.2, 1.03)
_LEAST_SAVING = 0.03  # Of the RAM. Less is not worth the cycles.


def use_strips(
    program: Program,
    compilers: Sequence[DelegateCompiler],
    board: Board,
    options: LowerOptions,
    start: Candidate,
) -> bool:
    """For the least RAM, or if nothing else fits. `start` is the best without strips."""
    mode = start.settings.memory_mode
    # With Dedicated_Sram, Vela reports only what is in its cache.
    if (start.fits and options.optimize == "speed") or mode is MemoryMode.DEDICATED_SRAM:
        return False
    variants = [compiler.variant for compiler in compilers]
    planners = [
        StripPlanner(variant.graph, variant.usage_by_operator(compiled))
        for variant, compiled in zip(variants, start.compiled, strict=True)
    ]
    least = max(planner.least_peak for planner in planners)
    best, tried = start, set()
    for margin in _MARGINS:
        plans = [planner.plan(margin * least) for planner in planners]
        if not any(plans) or tuple(plans) in tried:
            continue
        tried.add(tuple(plans))
        cut = [
            replace(variant, graph=cut_into_strips(variant.graph, plan)) if plan else variant
            for variant, plan in zip(variants, plans, strict=True)
        ]
        candidate = Search(program, cut, board, options).attempt(start.settings)
        if candidate and _is_better(candidate, best):
            best = candidate
            changes = dict(zip(compilers, zip(cut, plans, strict=True), strict=True))
            for compiler, (variant, plan) in changes.items():
                compiler.adopt(variant, _in_words(plan))
        if best.fits and options.optimize == "speed":
            break
    return best is not start


def _is_better(candidate: Candidate, best: Candidate) -> bool:
    """With less RAM it may still not fit, since strips can repeat weights."""
    if candidate.fits != best.fits:
        return candidate.fits
    return candidate.memory.ram_bytes < (1 - _LEAST_SAVING) * best.memory.ram_bytes


def _in_words(plan: Sequence[Stretch]) -> tuple[str, ...]:
    ends = ([op.module for op in stretch.operators if op.module] or ["model"] for stretch in plan)
    return tuple(" to ".join(map(repr, dict.fromkeys([names[0], names[-1]]))) for names in ends)


def strips_note(compilers: Sequence[DelegateCompiler], whole: Candidate, chosen: Candidate) -> str:
    places = ", ".join(dict.fromkeys(place for each in compilers for place in each.strips))
    return (
        f"To save RAM, these layers run in strips: {places}. That takes "
        f"{chosen.memory.ram_bytes:,} bytes and an estimated {chosen.cycles:,} cycles, against "
        f"{whole.memory.ram_bytes:,} bytes and {whole.cycles:,} cycles without strips."
    )


def in_strips(row: TradeOff) -> TradeOff:
    return msgspec.structs.replace(row, setting=f"{row.setting}, in strips")
