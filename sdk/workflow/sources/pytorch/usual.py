"""Runs a lowered float model on some of its calibration samples, to judge its inputs beside."""

from collections.abc import Sequence

import numpy as np

from armsdk.data.sample_set import SampleSet, as_set
from armsdk.lower.check.floats import Watchable
from armsdk.program.plan import Sample
from armsdk.reference.baseline import measure_baselines
from armsdk.reference.program import outputs_of
from armsdk.workflow.judge.calibration_fit import InputRanges, what_it_lacks
from armsdk.workflow.judge.evidence import Evidence, Usual

ENOUGH_TO_JUDGE = 16
_MOST_SAMPLES, _MOST_RECORDINGS = 64, 4


def measure_usual(
    model: Watchable,
    reference: Watchable,
    calibration: Sequence[Sample],
    evidence: Evidence,
    witnesses: int,
    *,
    has_state: bool,
    is_trial: bool,
) -> Usual:
    """If the inputs are too few to judge by, the integer reference runs on `witnesses` samples."""
    judged = {
        tuple(x.tobytes() for x in sample)
        for sample in (evidence.exact or [])[: 4 * ENOUGH_TO_JUDGE]
        if any(np.isfinite(x).any() for x in sample)
    }
    if len(judged) >= ENOUGH_TO_JUDGE or len(calibration) == 1:
        witnesses = 0
    chosen = _some_recordings(calibration) if has_state else as_set(_spread(calibration))

    def run(samples: Sequence[Sample]) -> list[Sample]:
        starts = [start for start in chosen.starts if start < len(samples)]
        return outputs_of(
            model, SampleSet(samples.__getitem__, range(len(samples)), starts).sequences
        )

    exact = run(chosen)
    baselines = measure_baselines(chosen, exact, run, is_trial=is_trial)
    # Errors pile up in state, so those samples are run in order, and all of them if that is cheap.
    count = len(chosen) if has_state and witnesses >= ENOUGH_TO_JUDGE else witnesses
    step = 1 if has_state else max(1, len(chosen) // max(1, count))
    return Usual(
        model=model,
        baselines=baselines,
        ranges=InputRanges.of(calibration),
        reference=outputs_of(reference, chosen[::step][:count].sequences),
        exact=exact[::step][:count],
        lack=what_it_lacks(calibration),
    )


def _spread(samples: Sequence[Sample]) -> Sequence[Sample]:
    return list(samples[:: -(-len(samples) // _MOST_SAMPLES)])


def _some_recordings(calibration: Sequence[Sample]) -> SampleSet[Sample]:
    recordings = as_set(calibration).sequences
    recordings = recordings[:: -(-len(recordings) // _MOST_RECORDINGS)]
    return SampleSet.of([steps[: 2 * _MOST_SAMPLES // len(recordings)] for steps in recordings])
