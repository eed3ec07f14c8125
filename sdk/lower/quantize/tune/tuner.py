"""The steps of tuning in their order. Each is kept only if it helps on the held-out samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.fx import GraphModule

from armsdk.lower.graph.listing import Listing
from armsdk.lower.graph.trail import Snapshot
from armsdk.lower.quantize.calibration import Samples
from armsdk.lower.quantize.tune import joins
from armsdk.lower.quantize.tune.editing import float_listing, quantized_graph
from armsdk.lower.quantize.tune.equalize import equalize, equalize_for_weights
from armsdk.lower.quantize.tune.judge import Judge, Score
from armsdk.lower.quantize.tune.network import Group, Network, labelled_copy
from armsdk.lower.quantize.tune.operators import writer_of
from armsdk.lower.quantize.tune.plan import Grid, Plan
from armsdk.lower.quantize.tune.pools import with_own_scales
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.samples import HELD_OUT_ONE_IN, Split, split_samples
from armsdk.lower.quantize.tune.weights import fit_weights, round_to_nearest

Progress = Callable[[str], None]

ENOUGH_SAMPLES = 16
_MORE_SAMPLES = "Give 64 or more different, real samples as `calibration` or with --calibration."
_JOIN_NOTE = (
    "An output joins parts of very different range. Each has a scale of its own, and the CPU "
    "joins them as floats."
)


@dataclass(frozen=True)
class Stage:
    network: Network
    plan: Plan
    steps: tuple[str, ...] = ()  # Those that led to it.

    def after(self, step: str, plan: Plan, network: Network | None = None) -> "Stage":
        return Stage(network or self.network, plan, tuple(dict.fromkeys((*self.steps, step))))


@dataclass(frozen=True)
class Findings:
    """What a search for a mix of precisions goes on from."""

    stage: Stage
    samples: Split
    judge: Judge
    sqnr_db: float  # Of the worst output, on the held-out samples.


@dataclass(frozen=True)
class Tuned:
    graph: GraphModule
    snapshots: tuple[Snapshot, ...] = ()  # The float graphs after the one that was given.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    gains: dict[str, Tensor] = field(default_factory=dict)  # As in `Plan`.
    findings: Findings | None = None  # None unless samples were held out.


@torch.no_grad()
def tune(
    quantized: GraphModule,
    unrounded: Listing,
    calibration: Samples,
    *,
    may_join_on_cpu: bool,
    progress: Progress,
) -> Tuned:
    """`unrounded` is `quantized` before rounding. Neither is changed."""
    if any(isinstance(value, Listing) for value in unrounded.constants.values()):
        return Tuned(quantized, warnings=("The model is not tuned: it has branches or loops.",))
    network = Network(labelled_copy(quantized, unrounded))
    if not network.sites or not network.targets:
        return Tuned(quantized, notes=("There is nothing to tune: no output is quantized.",))

    progress("Tuning: choosing samples")
    samples = split_samples(network, calibration)
    apart = joins.with_parts_apart(network, samples.fitted) if may_join_on_cpu else None
    untuned = Stage(apart or network, (apart or network).untuned_plan())
    judge = Judge(untuned.network, samples)
    before = judge(untuned.network, untuned.plan)
    start = _with_narrow_parts(untuned, samples) if apart else untuned

    tuned, stage, after = Tuned(quantized), untuned, before
    for candidate in _candidates(start, samples, judge, progress):
        written, score = _written(candidate, judge)
        if score.mean > before.mean and score.spares(before):
            tuned, stage, after = written, candidate, score
            break
    notes = [_JOIN_NOTE] if apart and stage is not untuned else []
    if not samples.held_out_count:
        return replace(tuned, notes=tuple(notes), warnings=_warnings(samples))
    notes.append(_summary(stage, samples, before, after))
    findings = Findings(stage, samples, judge, after.worst)
    return replace(tuned, notes=tuple(notes), warnings=_warnings(samples), findings=findings)


def _with_narrow_parts(untuned: Stage, samples: Split) -> Stage:
    """Only the parts that the common grid was far too wide for get a new one."""
    ranges = Ranges(untuned.network, untuned.plan, samples.fitted)

    def is_narrow(group: Group) -> bool:
        grid = untuned.plan.grids[group.name]
        return ranges.span(group) * joins.UNEVEN / 2 <= grid.high - grid.low

    plan = replace(untuned.plan, grids=ranges.grids(is_narrow))
    return Stage(untuned.network, plan, ("a scale for each part of an output",))


def _candidates(start: Stage, samples: Split, judge: Judge, progress: Progress) -> Iterator[Stage]:
    """From the most promising to the most modest."""
    if samples.held_out_count:
        fitted = _fit_activations(start, samples, judge, progress)
        for stage in (fitted,) if fitted is start else (fitted, start):
            progress("Tuning: weights and biases")
            yield _fit_weights(stage, samples, judge)
    if start.steps:
        yield replace(start, plan=round_to_nearest(start.network, start.plan))


def _fit_weights(stage: Stage, samples: Split, judge: Judge) -> Stage:
    if not stage.network.layers:
        return stage
    options = [stage]
    if equalized := equalize_for_weights(stage.network, stage.plan, samples):
        options.append(stage.after("equalized channels", equalized))
    options = [
        x.after("fitted weights and biases", fit_weights(x.network, x.plan, samples))
        for x in options
    ]
    return max(options, key=lambda x: judge(x.network, x.plan).mean) if equalized else options[0]


def _fit_activations(start: Stage, samples: Split, judge: Judge, progress: Progress) -> Stage:
    """These steps are judged with exact weights, since those are fitted afterwards."""
    best = start
    first = score = judge(start.network, start.plan, "activations")

    def attempt(step: str, network: Network, plan: Plan, grids: dict[str, Grid]) -> bool:
        nonlocal best, score
        plan = replace(plan, grids=grids)
        found = judge(network, plan, "activations")
        if helps := found.mean > score.mean and found.spares(first):
            best, score = best.after(step, plan, network), found
        return helps

    progress("Tuning: ranges")
    pooled = with_own_scales(start.network) or start.network
    plan = pooled.untuned_plan()
    plan = replace(plan, grids=plan.grids | start.plan.grids)
    ranges = Ranges(pooled, plan, samples.fitted)
    grids = ranges.grids()
    if not attempt("ranges by error", start.network, start.plan, _shared(start, grids)):
        # So few samples seldom show what headroom is for, so each of the others has its turn.
        roomy = ranges.grids(ranges.gains_by_headroom)
        if (shared := _shared(start, roomy)) != start.plan.grids:
            best = start.after("headroom", replace(start.plan, grids=shared))
            score = judge(best.network, best.plan, "activations")
        pools = pooled.layers.keys() - start.network.layers.keys()
        behind = {x for x in pooled.groups if any(writer_of(s).name in pools for s in x.sites)}
        grids = ranges.grids(lambda group: group in behind or ranges.gains_by_headroom(group))
    if pooled is not start.network:
        attempt("pools' own scales", pooled, plan, grids)
    progress("Tuning: equalizing channels")
    for equalized in equalize(best.network, best.plan, samples):
        attempt("equalized channels", best.network, equalized, equalized.grids)
    return best


def _shared(stage: Stage, grids: dict[str, Grid]) -> dict[str, Grid]:
    """Where `grids` differ within a group, as they do across a pool, all take the widest."""
    shared = dict(stage.plan.grids)
    for group in stage.network.groups:
        widest = max((grids[node.name] for node in group.members), key=lambda grid: grid.scale)
        shared |= {} if group.is_fixed else {node.name: widest for node in group.members}
    return shared


def _written(stage: Stage, judge: Judge) -> tuple[Tuned, Score]:
    """The score is that of the graph itself, read back, and not of the plan for it."""
    graph = quantized_graph(stage.network, stage.plan)
    exact = Snapshot(float_listing(stage.network, stage.plan.exact), "exact")
    moved = Snapshot(float_listing(stage.network, stage.plan.rounded), "tuned")
    network = Network(labelled_copy(graph, moved.listing))
    score = judge(network, network.untuned_plan())
    return Tuned(graph, (exact, moved), gains=stage.plan.gains), score


def _summary(stage: Stage, samples: Split, before: Score, after: Score) -> str:
    count = samples.held_out_count
    place = f"simulated on {count} held-out calibration sample{'s' * (count != 1)}"
    if not stage.steps:
        return f"Tuning found no gain on {before.worst:.1f} dB, {place}, and changed nothing."
    return (
        f"Tuned from {before.worst:.1f} dB to {after.worst:.1f} dB, {place}. "
        f"Kept: {', '.join(stage.steps)}."
    )


def _warnings(samples: Split) -> tuple[str, ...]:
    count = samples.distinct_count
    if count >= ENOUGH_SAMPLES:
        return ()
    few = f"Too few calibration samples for --tune: {count} distinct."
    if count < HELD_OUT_ONE_IN:
        return (f"{few} None can be held out, so the weights are not tuned. {_MORE_SAMPLES}",)
    return (f"{few} Its gain may not carry over to other inputs. {_MORE_SAMPLES}",)
