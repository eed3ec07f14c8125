"""`--precision auto` with `--tune`: finds the few 16-bit layers in simulation, and prices them."""

import bisect
from collections.abc import Collection, Iterator

from executorch.backends.arm.ethosu import EthosUCompileSpec
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.lower.pipeline import quantize_model
from armsdk.lower.prepare import prepare_model
from armsdk.lower.quantize.tune.mixes import Mixes, Modules
from armsdk.program.lowered import Lowered, TradeOff
from armsdk.spec.options import LowerOptions, Precision
from armsdk.support.sizes import format_size
from armsdk.workflow.job import Job

_DEFAULT_GOAL_DB = 30.0
_NEARLY_THE_BEST_DB = 2.0
_MARGIN_DB = 1.5  # Other inputs do not measure quite like the few held-out samples.
_MOST_LOWERINGS = 2
_NEARLY_ALL = 0.5


def lower_tuned_mix(job: Job, target_db: float | None) -> Lowered:
    """Goes by the calibration data alone."""
    narrow = replace(job.request.lowering, precision="int8")
    wide, spec = (
        replace(narrow, precision="a16w8"),
        EthosUCompileSpec(str(job.request.board.npu.name)),
    )
    progress = job.workspace.progress
    progress("Quantizing")
    module = prepare_model(job.model.program, job.passes)
    findings = quantize_model(module, job.calibration, spec, narrow, progress=progress).findings
    if findings is None:
        lowered = job.lower(narrow)
        warning = "--precision auto kept int8: it measures each mix by tuning, which could not run."
        return replace(lowered, warnings=(*lowered.warnings, warning))
    goal = _DEFAULT_GOAL_DB if target_db is None else target_db + _MARGIN_DB
    if findings.sqnr_db >= goal:
        return _noted(job.lower(narrow), f"int8 throughout reaches the goal of {goal:.1f} dB.")

    progress("Tuning: finding the layers that need 16 bits")
    mixes = Mixes(findings, narrow, spec.tosa_spec.is_U55_subset)
    best = mixes.sqnr_db(mixes.free)
    if target_db is None:
        goal = min(goal, best - _NEARLY_THE_BEST_DB)
    if findings.sqnr_db >= min(goal, best):
        return _noted(job.lower(narrow), f"int8 throughout; 16 bits would give {best:.1f} dB.")

    plain = job.lower(replace(narrow, tune=False))
    try:
        lowered, layers = _lower_mix(job, mixes, narrow, goal, target_db) or (job.lower(wide), None)
    except InputError as error:
        lowered = job.lower(narrow)
        warning = f"--precision auto kept int8, since the layers that need 16 bits fail. {error}"
        return replace(lowered, warnings=(*lowered.warnings, warning))
    choice = f"int8 with {', '.join(layers)}" if layers else "a16w8 throughout"
    return _noted(
        lowered,
        f"{choice}, which gives {lowered.tuned_sqnr_db:.1f} dB where int8 gives "
        f"{findings.sqnr_db:.1f} dB and the goal is {goal:.1f} dB.{_price(lowered, plain)}",
    )


def _lower_mix(
    job: Job, mixes: Mixes, narrow: LowerOptions, goal: float, target_db: float | None
) -> tuple[Lowered, list[str]] | None:
    """None if 16 bits throughout are needed, or cost no more."""
    aim = goal
    for _ in range(_MOST_LOWERINGS):
        index = bisect.bisect_left(mixes.widening, True, key=lambda x: mixes.sqnr_db(x) >= aim)
        modules = mixes.widening[min(index, len(mixes.widening) - 1)]
        if modules == mixes.free:
            return None
        settings = dict(module_settings(modules, mixes.free))
        given = dict(narrow.module_precision)
        lowered = job.lower(
            replace(narrow, module_precision=tuple(sorted((settings | given).items())))
        )
        shortfall = goal - (lowered.tuned_sqnr_db or 0)
        if shortfall > (_MARGIN_DB if target_db is None else _MARGIN_DB / 2):
            aim = mixes.sqnr_db(modules) + shortfall
            continue
        if mixes.share(modules) > _NEARLY_ALL and _is_slower_than_wide(job, lowered, narrow):
            return None
        return lowered, _described(settings)
    return None


def _is_slower_than_wide(job: Job, lowered: Lowered, narrow: LowerOptions) -> bool:
    """Each change of precision takes a pass over a tensor."""
    try:
        wide = _chosen(job.lower(replace(narrow, precision="a16w8", tune=False)))
    except InputError:
        return False
    mixed = _chosen(lowered)
    return bool(wide and mixed and mixed.cycles_estimate >= wide.cycles_estimate)


def module_settings(
    wide: Modules, modules: Collection[str], name: str = "", inherited: Precision = "int8"
) -> Iterator[tuple[str, Precision]]:
    """The fewest entries of `module_precision` that give 16 bits to `wide` among `modules`."""
    own = inherited
    if name in modules:
        own = "a16w8" if name in wide else "int8"
    elif wide.issuperset(modules) or wide.isdisjoint(modules):
        own = "int8" if wide.isdisjoint(modules) else "a16w8"
    if own != inherited:
        yield name, own
    depth = name.count(".") + 2 if name else 1
    children: dict[str, list[str]] = {}
    for module in sorted(set(modules) - {name}):
        children.setdefault(".".join(module.split(".")[:depth]), []).append(module)
    for child, inside in children.items():
        yield from module_settings(wide, inside, child, own)


def _described(settings: dict[str, Precision]) -> list[str]:
    """As --module-precision takes them."""
    return [f"{name or 'the model'}={precision}" for name, precision in settings.items()]


def _price(lowered: Lowered, plain: Lowered) -> str:
    ours, theirs = _chosen(lowered), _chosen(plain)
    if not ours or not theirs:
        return ""
    price = (
        f" That costs {ours.cycles_estimate:,} NPU cycles against {theirs.cycles_estimate:,} in "
        f"int8 ({ours.cycles_estimate / max(1, theirs.cycles_estimate) - 1:+.0%}, estimated), and "
        f"{format_size(ours.ram_bytes)} of RAM against {format_size(theirs.ram_bytes)}."
    )
    if (more := len(lowered.cpu_operators) - len(plain.cpu_operators)) > 0:
        price += f" It also leaves {more} more of the operators to the CPU."
    return price


def _chosen(lowered: Lowered) -> TradeOff | None:
    return next((setting for setting in lowered.trade_offs if setting.chosen), None)


def _noted(lowered: Lowered, finding: str) -> Lowered:
    return replace(lowered, notes=(*lowered.notes, f"--precision auto: {finding}"))
