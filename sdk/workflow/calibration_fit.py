"""Notices when a model was tuned to calibration data that is unlike what it is run on."""

from collections.abc import Iterator, Sequence

import numpy as np

from armsdk.program.lowered import Lowered
from armsdk.program.plan import Array, Sample
from armsdk.reference.compare import sqnr_db
from armsdk.workflow.evidence import Evidence

_MOST_SAMPLES = 256
_ALIKE = 1 / 50  # Of the spread within a sample.
_OUTSIDE = 0.05
_NARROWER = 8
# One sample alone may well be 6 dB from the average.
_DROP_DB, _DROP_DB_OF_FEW, _FEW = 6, 12, 8


def unrepresentative(
    calibration: Sequence[Sample], lowered: Lowered, evidence: Evidence
) -> tuple[str, ...]:
    """A warning, or none."""
    if lowered.tuned_sqnr_db is None:
        return ()
    signs = [
        *_in_inputs(calibration, evidence.inputs),
        *_in_outputs(lowered.tuned_sqnr_db, evidence),
    ]
    warning = (
        f"The calibration samples seem unrepresentative: {'; '.join(signs)}. --tune fits the "
        "model to them, so give --calibration data from real use, prepared as the inputs are."
    )
    return (warning,) if signs else ()


def _in_inputs(calibration: Sequence[Sample], inputs: Sequence[Sample]) -> Iterator[str]:
    ports = [i for i, array in enumerate(calibration[0]) if array.dtype.kind == "f" and array.size]
    seen = {port: _stacked(calibration, port) for port in ports}
    all_are_floats = len(ports) == len(calibration[0])
    if all_are_floats and all(x.std(0).mean() < _ALIKE * x.std() for x in seen.values()):
        yield "they are nearly all alike"
    for port in ports if inputs else ():
        known, given = seen[port], _stacked(inputs, port)
        slack = np.ptp(known) / 16
        outside = np.mean((given < known.min() - slack) | (given > known.max() + slack))
        if outside > _OUTSIDE:
            yield f"{outside:.0%} of the values of input_{port} lie outside their range"
        elif len(given) >= _FEW and np.ptp(given) * _NARROWER < np.ptp(known):
            yield f"input_{port} spans {np.ptp(given):.3g}, and they span {np.ptp(known):.3g}"


def _in_outputs(held_out_db: float, evidence: Evidence) -> Iterator[str]:
    if not evidence.reference or not evidence.exact:
        return
    pairs = zip(
        zip(*evidence.reference, strict=True), zip(*evidence.exact, strict=True), strict=True
    )
    ratios = [
        sqnr_db(ours, exact)
        for ours, exact in pairs
        if exact[0].dtype.kind == "f" and np.any(exact)
    ]
    worst = min((ratio for ratio in ratios if ratio is not None), default=held_out_db)
    if worst < held_out_db - (_DROP_DB if len(evidence.exact) >= _FEW else _DROP_DB_OF_FEW):
        yield f"the inputs give {worst:.1f} dB, and held-out samples gave {held_out_db:.1f} dB"


def _stacked(samples: Sequence[Sample], port: int) -> Array:
    chosen = samples[:: -(-len(samples) // _MOST_SAMPLES)]
    return np.nan_to_num(np.stack([sample[port] for sample in chosen]), posinf=0, neginf=0)
