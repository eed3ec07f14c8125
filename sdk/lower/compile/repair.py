"""Finds each fault of a graph's stream in turn, and works round it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.locate import Site, locate
from armsdk.lower.compile.remedies import FLOOR_SHIFTS, REWRITES, SWITCHES
from armsdk.lower.compile.tosa import DType, Graph, rewrite
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaSettings
from armsdk.lower.compile.verify import Fault, Symptom, examine
from armsdk.target import Family, Npu

MOST_REPAIRS = 24  # A rewrite mends every fault of its kind at once, so few are ever needed.


@dataclass(frozen=True)
class Outcome:
    variant: Variant
    fault: Fault | None = None  # What is still wrong.
    site: Site | None = None


def prevent(graph: Graph, npu: Npu) -> Variant:
    """Mend what is always wrong, but by so little that later rounding can hide it from samples."""
    rewritten = graph if npu.family is Family.U85 else rewrite(graph, FLOOR_SHIFTS.rule)
    if rewritten is graph:
        return Variant(graph)
    return Variant(rewritten, repairs=(f"{npu} rounds every right shift: {FLOOR_SHIFTS.action}",))


def repair(variant: Variant, settings: VelaSettings, cases: Sequence[Case]) -> Outcome:
    """Change the variant until its stream gives what the cases expect, or nothing helps."""
    while fault := examine(variant, settings, cases):
        site = locate(variant, settings, fault)
        mended = None
        if site and len(variant.repairs) < MOST_REPAIRS:
            mended = next(_cures(variant, site, fault, settings), None)
        if mended is None:
            return Outcome(variant, fault, site)
        variant = mended
    return Outcome(variant)


def _cures(whole: Variant, site: Site, fault: Fault, settings: VelaSettings) -> Iterator[Variant]:
    """Try each remedy on the failing part, and apply those that work there to the whole."""
    part = site.variant

    def works(candidate: Variant) -> bool:
        return examine(candidate, settings, site.cases) is None

    def noted(candidate: Variant, action: str) -> Variant:
        record = f"{site.culprit.label} {_COMPLAINTS[fault.symptom]}: {action}"
        return replace(candidate, repairs=(*whole.repairs, record))

    for remedy in REWRITES:
        rewritten = remedy.apply(part.graph, site.culprit)
        if rewritten is not part.graph and works(replace(part, graph=rewritten)):
            graph = remedy.apply(whole.graph, site.culprit)
            if graph is not whole.graph:
                yield noted(replace(whole, graph=graph), remedy.action)

    inner = [
        value
        for value in part.graph.producers
        if value not in (*part.source.outputs, *whole.source.outputs)
        and value.dtype is not DType.INT48
    ]
    for values in (*([value] for value in inner[::-1][:8]), *([inner] if len(inner) > 1 else [])):
        pinned = (*whole.pinned, *values)
        if works(replace(part, pinned=pinned)):
            yield noted(
                replace(whole, pinned=pinned), "kept Vela from fusing it with its neighbours"
            )

    for feature, action in SWITCHES:
        disabled = (*whole.disabled, feature)
        if feature not in whole.disabled and works(replace(part, disabled=disabled)):
            yield noted(replace(whole, disabled=disabled), action)


_COMPLAINTS = {
    Symptom.REFUSED: "was refused by Vela",
    Symptom.WRONG: "was miscompiled",
    Symptom.NOT_MODELLED: "could not be verified",
}
