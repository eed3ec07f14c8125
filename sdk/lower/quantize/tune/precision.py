"""Finds the fewest operators whose 16 bits bring a tuned graph to a goal."""

import bisect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from armsdk.lower.graph.origin import module_path
from armsdk.lower.quantize.tune.mixes import Mixes
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.scorer import Score, Scorer
from armsdk.lower.quantize.tune.state import TuningState
from armsdk.lower.quantize.tune.units import Names, Units
from armsdk.lower.quantize.tune.weights import fit_weights
from armsdk.lower.quantize.tune.widening import widened
from armsdk.reference.signal import RUINED_DB
from armsdk.spec.npu import Npu
from armsdk.spec.options import Goal, LowerOptions

# Other inputs do not measure quite like a few held-out samples, so a part must be well clear.
_NEARLY_RUINED_DB, _MENDED_DB = RUINED_DB + 2, RUINED_DB + 5
_MOST_NAMES = 16


@dataclass(frozen=True)
class Mix:
    state: TuningState
    modules: tuple[str, ...]  # Those that got 16 bits, in the fewest names.


def falls_short(score: Score, scorer: Scorer, goal: Goal) -> bool:
    return score.worst < goal.least_db or any(_lost(score, scorer, _NEARLY_RUINED_DB))


def find_mix(
    state: TuningState,
    score: Score,
    samples: Split,
    scorer: Scorer,
    options: LowerOptions,
    *,
    npu: Npu,
    tunes: bool,
    progress: Callable[[str], None],
) -> Mix | Score:
    """Where 16 bits do not help, it gives the score that they would reach throughout."""
    goal, units = options.goal, Units(state.network, options)
    assert goal is not None
    ranges = Ranges(state.network, state.plan, samples.fitted)
    wide_grids, everything = ranges.grids(bits=16), units.given | units.free

    plan = state.plan
    if tunes and score.worst < RUINED_DB:  # So much noise hid what better ranges are worth.
        plan = replace(plan, grids=ranges.grids())
    widest = TuningState(*widened(units, plan, wide_grids, everything))
    if tunes:  # Weights that were fitted to noisy inputs would hide what 16 bits can do.
        widest = replace(widest, plan=fit_weights(widest.network, widest.plan, samples))
    best = scorer(widest.network, widest.plan)
    aims = [min(goal.aim_db, ratio - goal.slack_db) for ratio in best.ratios]
    # A part that 16 bits throughout cannot bring to a level is not held to it.
    levels = {level: _lost(best, scorer, level) for level in (_MENDED_DB, RUINED_DB)}

    def suffices(found: Score) -> bool:
        return all(ratio >= aim for ratio, aim in zip(found.ratios, aims, strict=True)) and all(
            ours <= hopeless
            for level, lost in levels.items()
            for ours, hopeless in zip(_lost(found, scorer, level), lost, strict=True)
        )

    if suffices(score):
        return best
    plan = replace(plan, rounded=widest.plan.rounded)
    mixes = Mixes(units, plan, samples.fitted, ranges.powers, npu)

    def tried(number: int) -> bool:
        wide = mixes[number]
        progress(f"Trying 16 bits for {len(wide - units.given)} of {len(units.free)} parts")
        return suffices(scorer(*widened(units, plan, wide_grids, wide)))

    wide = mixes[bisect.bisect_left(range(len(mixes) - 1), True, key=tried)]
    if mixes.cost(wide) >= mixes.cost(everything):  # Each change of precision takes a pass.
        return Mix(widest, _modules(units, everything))
    mix = TuningState(*widened(units, plan, wide_grids, wide))
    return Mix(mix, _modules(units, wide))


def _lost(score: Score, scorer: Scorer, below_db: float) -> list[bool]:
    return [signal.lost_part(below_db) is not None for signal in scorer.signals(score.values)]


def _modules(units: Units, wide: Names) -> tuple[str, ...]:
    flags: dict[str, list[bool]] = {}
    for node, unit in units.of_operator.items():
        if unit in units.free:
            flags.setdefault(module_path(node), []).append(unit in wide)
    depths = range(max((name.count(".") for name in flags), default=0) + 1, 0, -1)
    lists = [tuple(fewest_names(flags, depth)) for depth in depths]
    return next((names for names in lists if len(names) <= _MOST_NAMES), lists[-1])


def fewest_names(flags: Mapping[str, list[bool]], levels: int, parent: str = "") -> Iterator[str]:
    """`flags` tell for the operators of each module within `parent` whether they are wide."""
    if all(map(all, flags.values())):
        yield parent or "the whole model"
        return
    if any(flags.get(parent, ())) or (not levels and any(map(any, flags.values()))):
        yield f"part of {parent or 'the model itself'}"
    depth = parent.count(".") + 2 if parent else 1
    children: dict[str, dict[str, list[bool]]] = {}
    for module, own in flags.items():
        if module != parent and levels:
            children.setdefault(".".join(module.split(".")[:depth]), {})[module] = own
    for child, inside in children.items():
        yield from fewest_names(inside, levels - 1, child)
