"""Finds each fault of a graph's stream in turn, and works round it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.locate import Site, locate
from armsdk.lower.compile.repair_rewrites import (
    COPY,
    COPY_OPERAND,
    FLOOR_SHIFTS,
    REWRITES,
    SWITCHES,
    Rewrite,
)
from armsdk.lower.compile.repair_rewrites.movement import copy_cached_factor
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import Feature, VelaSettings
from armsdk.lower.compile.verify import Fault, Symptom, examine
from armsdk.spec.npu import Family, Npu
from armsdk.tosa import DType, Graph, Operator, Value, rewrite

_MOST_REPAIRS = 64  # Most rewrites mend every fault of their kind at once, so few are needed.
_MOST_NEIGHBOURS = 16

_PIN_ACTION = "kept Vela from fusing it with its neighbours"
_COMPLAINTS = {
    Symptom.REFUSED: "was refused by Vela",
    Symptom.WRONG: "was miscompiled",
    Symptom.NOT_MODELLED: "could not be verified",
}

Change = Callable[[Variant], Variant | None]  # Gives None where it does not apply.


@dataclass(frozen=True)
class RepairResult:
    variant: Variant
    fault: Fault | None = None  # What is still wrong.
    site: Site | None = None


def prevent(graph: Graph, npu: Npu) -> Variant:
    """Mend what is always wrong, but by so little that later rounding can hide it from samples."""
    graph = rewrite(graph, copy_cached_factor)  # Finding this in each layer would take long.
    rewritten = graph if npu.family is Family.U85 else rewrite(graph, FLOOR_SHIFTS.rule)
    if rewritten is graph:
        return Variant(graph)
    return Variant(rewritten, repairs=(f"{npu} rounds every right shift: {FLOOR_SHIFTS.action}",))


def repair(variant: Variant, settings: VelaSettings, cases: Sequence[Case]) -> RepairResult:
    """Change the variant until its stream gives what the cases expect, or nothing helps."""
    while fault := examine(variant, settings, cases):
        # To bisect a hang would take many times the time limit.
        site = None if fault.symptom is Symptom.HUNG else locate(variant, settings, fault)
        mended = None
        if site and len(variant.repairs) < _MOST_REPAIRS:
            mended = _cure(variant, site, fault, settings)
        if mended is None:
            return RepairResult(variant, fault, site)
        variant = mended
    return RepairResult(variant)


def _cure(whole: Variant, site: Site, fault: Fault, settings: VelaSettings) -> Variant | None:
    """Find a change that mends the failing part, and make it to the whole."""
    for change, action in _changes(site):
        part = change(site.variant)
        if part is None or examine(part, settings, site.cases):
            continue
        mended = change(whole)
        # A wrong stream is not to be traded for none.
        if mended and (fault.symptom is Symptom.REFUSED or not examine(mended, settings, [])):
            record = f"{site.culprit.label} {_COMPLAINTS[fault.symptom]}: {action}"
            return replace(mended, repairs=(*whole.repairs, record))
    return None


def _changes(site: Site) -> Iterator[tuple[Change, str]]:
    """All that may help, roughly from the cheapest to the dearest."""
    for remedy in REWRITES:
        yield partial(_rewritten, remedy, site.culprit), remedy.action
    earlier = site.variant.graph.operators[-2::-1]
    # An operand may be made long before it is read, as are the values of an attention layer.
    nearest = sorted(earlier, key=lambda x: x.output not in site.culprit.inputs)[:_MOST_NEIGHBOURS]
    for operator in nearest:
        yield partial(_pinned, [operator.output]), _PIN_ACTION
    for operator in nearest:
        yield partial(_rewritten, COPY, operator), COPY.action
    for feature, action in SWITCHES:
        yield partial(_without, feature), action
    yield partial(_pinned, [operator.output for operator in earlier]), _PIN_ACTION
    yield partial(_rewritten, COPY_OPERAND, site.culprit), COPY_OPERAND.action
    # A slice that is misread may corrupt memory that only a much later operator uses.
    for operator in earlier:
        if operator.kind == "SLICE" and operator not in nearest:
            yield partial(_rewritten, COPY, operator), COPY.action


def _rewritten(remedy: Rewrite, operator: Operator, variant: Variant) -> Variant | None:
    graph = remedy.apply(variant.graph, operator)
    return None if graph is variant.graph else replace(variant, graph=graph)


def _pinned(values: Sequence[Value], variant: Variant) -> Variant | None:
    new = [v for v in values if v not in variant.source.outputs and v.dtype is not DType.INT48]
    return replace(variant, pinned=(*variant.pinned, *new)) if new else None


def _without(feature: Feature, variant: Variant) -> Variant | None:
    if feature in variant.disabled:
        return None
    return replace(variant, disabled=(*variant.disabled, feature))
