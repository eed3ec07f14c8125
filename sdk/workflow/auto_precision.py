"""Finds a cheap mix of 8-bit and 16-bit layers that reaches a target accuracy."""

import bisect
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.lower.analysis.measure import Measurement
from armsdk.program.lowered import Lowered
from armsdk.reference.compare import MAX_SQNR_DB
from armsdk.spec.options import LowerOptions, Precision
from armsdk.workflow.analysis import MAX_SAMPLES, measure, modules_to_widen
from armsdk.workflow.job import Job
from armsdk.workflow.tuned_precision import lower_tuned_mix


def lower_to_target(job: Job, target_db: float | None) -> Lowered:
    """Widen layers in the order of the error that they cause, as few as reach the target.

    Each mix is really lowered, and must reach the target on calibration samples and on the inputs.
    """
    if job.model.is_quantized:
        raise InputError("--precision auto cannot apply: the model is quantized already.")
    if job.request.lowering.tune or target_db is None:
        return lower_tuned_mix(job, target_db)
    calibration = job.calibration[:MAX_SAMPLES]
    narrow = replace(job.request.lowering, precision="int8")
    wide = replace(narrow, precision="a16w8")

    @cache
    def accuracy(options: LowerOptions) -> float:
        try:
            lowered = job.lower(options)
        except InputError:
            if options == narrow:
                raise
            return -MAX_SQNR_DB  # This mix does not fit, or cannot be lowered.
        ratios = [job.worst_sqnr(lowered, samples) for samples in (calibration, job.inputs)]
        return min(-MAX_SQNR_DB if ratio is None else ratio for ratio in ratios)

    def finish(options: LowerOptions, finding: str) -> Lowered:
        lowered = job.lower(options)
        note = f"--precision auto: {finding}, which gives {accuracy(options):.1f} dB."
        return replace(lowered, notes=(*lowered.notes, note))

    if accuracy(narrow) >= target_db:
        return finish(narrow, "int8 throughout")
    if accuracy(wide) < target_db:
        best = max(narrow, wide, key=accuracy)
        missed = f"no mix was found that reaches {target_db:g} dB"
        return finish(best, f"{missed}; the closest is {best.precision} throughout")

    mixes = _mixes(measure(job, job.lower(narrow), calibration), narrow)
    first = bisect.bisect_left(mixes, True, key=lambda mix: accuracy(mix) >= target_db)
    if first == len(mixes):
        return finish(wide, "a16w8 throughout")
    chosen = mixes[first]
    settings = (f"{name or 'the model'}={precision}" for name, precision in chosen.module_precision)
    return finish(chosen, f"int8 with {', '.join(settings)}")


def _mixes(measurements: Sequence[Measurement], narrow: LowerOptions) -> list[LowerOptions]:
    """Ever wider mixes. What the user set for a module stays as it is."""
    fixed = dict(narrow.module_precision)
    free = {
        module
        for measurement in measurements
        for module in measurement.modules
        if not any(_is_within(module, name) for name in fixed)
    }
    widened: set[str] = set()
    mixes = []
    for index in sorted(range(len(measurements)), key=lambda i: -measurements[i].output_noise):
        widened |= modules_to_widen(index, measurements) & free
        chosen: dict[str, Precision] = dict.fromkeys(widened, "a16w8")
        # A name covers its children, so those that stay narrow are named too.
        chosen |= {m: "int8" for m in free - widened if any(_is_within(m, w) for w in widened)}
        if widened and widened != free:
            mixes.append(replace(narrow, module_precision=tuple(sorted((chosen | fixed).items()))))
    return list(dict.fromkeys(mixes))


def _is_within(module: str, parent: str) -> bool:
    return parent in ("", module) or module.startswith(f"{parent}.")
