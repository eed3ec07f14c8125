"""Tunes a quantized graph once, and goes on from there to the 16-bit layers that it needs."""

from dataclasses import dataclass

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.listing import Listing
from armsdk.lower.quantize.calibration import Samples
from armsdk.lower.quantize.tune.coarsening import Coarsener
from armsdk.lower.quantize.tune.fitting import Progress, candidates
from armsdk.lower.quantize.tune.network import Network, labelled_copy
from armsdk.lower.quantize.tune.precision import Mix, falls_short, find_mix
from armsdk.lower.quantize.tune.samples import split_samples
from armsdk.lower.quantize.tune.scorer import Score, Scorer
from armsdk.lower.quantize.tune.state import TuningState, Written
from armsdk.program.lowered import Widening
from armsdk.reference.signal import RUINED_DB
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions

ENOUGH_SAMPLES = 16
_MOST_JUDGED = 128


@dataclass(frozen=True)
class Tuned:
    narrow: Written  # At the precisions that were asked for.
    notes: tuple[str, ...] = ()
    mixed: tuple[Written, Widening] | None = None
    coarsener: Coarsener | None = None  # It goes on from the mix, if there is one.


@torch.no_grad()
def tune(
    quantized: GraphModule,
    unrounded: Listing,
    calibration: Samples,
    options: LowerOptions,
    npu: Npu = Npu.U85_256,
    *,
    is_trial: bool = False,
    progress: Progress = lambda stage: None,
) -> Tuned:
    """`unrounded` is `quantized` before rounding. Neither is changed."""
    written, notes = Written(quantized), []
    network = Network(labelled_copy(quantized, unrounded))
    if not network.sites or not network.targets:
        return Tuned(written)
    samples = split_samples(network, calibration)
    tunes = options.tune and samples.distinct_count >= ENOUGH_SAMPLES
    if options.tune and not tunes and samples.distinct_count > 1:
        notes.append(_too_few_samples(samples.distinct_count))
    if not tunes and not options.goal and options.flash_budget is None:
        return Tuned(written, tuple(notes))
    count = samples.held_out_count if tunes else max(samples.held_out_count, ENOUGH_SAMPLES)
    scorer = Scorer(network, samples, count, is_trial=is_trial)
    state = TuningState(network, network.untuned_plan())
    before = score = scorer(network, state.plan)

    if tunes:
        for candidate in candidates(state, samples, scorer, progress):
            result, found = candidate.write(scorer)
            doubt_db = scorer.doubt_db + candidate.headroom_db
            if found.beats(before, doubt_db) and found.spares(before, doubt_db):
                written, state, score = result, candidate, found
                break
            if max(found.ratios) < RUINED_DB:  # A more modest one cannot mend that.
                break
        notes.append(_summary(state, scorer, before, score))
    coarsener = Coarsener(state, samples, scorer, fits=tunes)
    if options.goal and scorer.has_few_values and samples.count > scorer.count:
        # Few values can miss a rare, large error. One that shows on a fitted sample is real.
        also = min(samples.count, _MOST_JUDGED)
        scorer = Scorer(network, samples, count, is_trial=is_trial, also=also)
        score = scorer(state.network, state.plan)
    if not options.goal or not falls_short(score, scorer, options.goal):
        return Tuned(written, tuple(notes), None, coarsener)
    progress("Finding the layers that need 16 bits")
    mix = find_mix(state, score, samples, scorer, options, npu=npu, tunes=tunes, progress=progress)
    if not isinstance(mix, Mix):
        notes.append(
            f"No layer was widened: int8 gives {score.worst:.1f} dB on calibration samples, and "
            f"16 bits throughout would give {mix.worst:.1f} dB."
        )
        return Tuned(written, tuple(notes), None, coarsener)
    mixed, found = mix.state.write(scorer)
    widening = Widening(modules=mix.modules, int8_db=score.worst, mixed_db=found.worst)
    coarsener = Coarsener(mix.state, samples, scorer, fits=tunes)
    return Tuned(written, tuple(notes), (mixed, widening), coarsener)


def _too_few_samples(count: int) -> str:
    return (
        f"Too few calibration samples for tuning: {count} distinct, and it needs {ENOUGH_SAMPLES}. "
        "Give 64 or more real ones for the best accuracy."
    )


def _summary(state: TuningState, scorer: Scorer, before: Score, after: Score) -> str:
    place = f"simulated on {scorer.count} held-out calibration sample{'s' * (scorer.count != 1)}"
    if not state.steps:
        return f"Tuning found no gain on {before.worst:.1f} dB, {place}, and changed nothing."
    kept = f"Kept: {', '.join(state.steps)}."
    if after.worst < before.worst:
        plain = f"Untuned it gives {before.worst:.1f} dB on those, but has no room for unseen ones."
        return f"Tuned to {after.worst:.1f} dB, {place}. {plain} {kept}"
    return f"Tuned from {before.worst:.1f} dB to {after.worst:.1f} dB, {place}. {kept}"
