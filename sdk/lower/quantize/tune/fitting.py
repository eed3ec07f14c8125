"""The steps of tuning in their order. Each is kept only if it helps on the held-out samples."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from armsdk.lower.quantize.tune.equalize import equalize, equalize_for_weights
from armsdk.lower.quantize.tune.network import Network
from armsdk.lower.quantize.tune.operators import writer_of
from armsdk.lower.quantize.tune.plan import Grid, Plan
from armsdk.lower.quantize.tune.pools import with_own_scales
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.scorer import Scorer
from armsdk.lower.quantize.tune.state import TuningState
from armsdk.lower.quantize.tune.weights import fit_weights
from armsdk.spec.options import DEFAULT_GOAL

Progress = Callable[[str], None]

_MOST_HEADROOM_DB = 12


def candidates(
    start: TuningState, samples: Split, scorer: Scorer, progress: Progress
) -> Iterator[TuningState]:
    """From the most promising to the most modest."""
    fitted = _fit_activations(start, samples, scorer, progress)
    for state in (fitted,) if fitted is start else (fitted, start):
        progress("Tuning: weights and biases")
        yield _fit_weights(state, samples, scorer)


def _fit_weights(state: TuningState, samples: Split, scorer: Scorer) -> TuningState:
    if not state.network.layers:
        return state
    options = [state]
    if equalized := equalize_for_weights(state.network, state.plan, samples):
        options.append(state.after("equalized channels", equalized))
    options = [
        x.after("fitted weights and biases", fit_weights(x.network, x.plan, samples))
        for x in options
    ]
    return max(options, key=lambda x: scorer(x.network, x.plan).mean) if equalized else options[0]


def _fit_activations(
    start: TuningState, samples: Split, scorer: Scorer, progress: Progress
) -> TuningState:
    """These steps are judged with exact weights, since those are fitted afterwards."""
    best = start
    first = score = scorer(start.network, start.plan, "activations")

    def attempt(
        step: str, network: Network, plan: Plan, grids: dict[str, Grid], doubt_db: float = 0
    ) -> bool:
        nonlocal best, score
        plan = replace(plan, grids=grids)
        found = scorer(network, plan, "activations")
        if helps := found.beats(score, doubt_db) and found.spares(first, doubt_db):
            best, score = best.after(step, plan, network), found
        return helps

    progress("Tuning: ranges")
    pooled = with_own_scales(start.network) or start.network
    plan = pooled.untuned_plan()
    plan = replace(plan, grids=plan.grids | start.plan.grids)
    ranges = Ranges(pooled, plan, samples.fitted)
    grids = ranges.grids()
    # Untuned ranges have seen the held-out samples and never clip them, so headroom shows only
    # its price there. That is paid out of the accuracy that the model has to spare.
    price = max(scorer.doubt_db, min(first.worst - DEFAULT_GOAL.aim_db, _MOST_HEADROOM_DB))
    if not attempt("ranges by error", start.network, start.plan, _shared(start, grids), price):
        # So few samples seldom show what headroom is for, so each of the others has its turn.
        roomy = ranges.grids(ranges.gains_by_headroom)
        if (shared := _shared(start, roomy)) != start.plan.grids:
            best = start.after("headroom", replace(start.plan, grids=shared))
            score = scorer(best.network, best.plan, "activations")
        pools = pooled.layers.keys() - start.network.layers.keys()
        behind = {x for x in pooled.groups if any(writer_of(s).name in pools for s in x.sites)}
        grids = ranges.grids(lambda group: group in behind or ranges.gains_by_headroom(group))
    losses = (before - after for before, after in zip(first.ratios, score.ratios, strict=True))
    best, first = replace(best, headroom_db=max(0, *losses)), score
    if pooled is not start.network:
        attempt("pools' own scales", pooled, plan, grids)
    progress("Tuning: equalizing channels")
    for equalized in equalize(best.network, best.plan, samples):
        attempt("equalized channels", best.network, equalized, equalized.grids)
    return best


def _shared(state: TuningState, grids: dict[str, Grid]) -> dict[str, Grid]:
    """Where `grids` differ within a group, as they do across a pool, all take the widest."""
    shared = dict(state.plan.grids)
    for group in state.network.groups:
        widest = max((grids[node.name] for node in group.members), key=lambda grid: grid.scale)
        shared |= {} if group.is_fixed else {node.name: widest for node in group.members}
    return shared
