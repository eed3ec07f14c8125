"""The links that need no device, in their order."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec.structs import replace
from torch.export import ExportedProgram

import armsdk.lower.graph.features  # Listings name these two operators.
import armsdk.lower.norm.operator  # noqa: F401
from armsdk.errors import InputError
from armsdk.lower.check import floats, grids, integers
from armsdk.lower.check.faults import Deviation
from armsdk.lower.check.floats import ListedGraph, Recording, Watchable, agree
from armsdk.lower.graph.listing import Listing
from armsdk.lower.graph.trail import Snapshot, Trail
from armsdk.program.plan import Sample
from armsdk.reference.checks import Check, LinkName
from armsdk.reference.program import outputs_of
from armsdk.support.host_memory import is_out_of_memory

_FITTED_SAMPLES = 4
_RESTART = "The chain restarts after your own passes, which may change the numbers on purpose."
_LOST_IN_EXPORT = (
    "Export records one call. It loses state that is kept outside the module's buffers, "
    "random numbers, and code that runs only when the module is not being exported."
)
_MISREAD = (
    "armsdk has misread an operator of the file, or the model draws random numbers. Please "
    "report it. Saving the model with that layer in another form may avoid it."
)


class Chain:
    """Checks on `recordings`. `exported` holds the exported program's outputs for them."""

    def __init__(self, program: ExportedProgram, recordings: Sequence[Recording]) -> None:
        self._listing = Listing.of(program.module(check_guards=False))
        self._recordings = recordings
        count = sum(map(len, recordings))
        self._samples = f"on {count} sample{'s' * (count != 1)}"
        self.model = ListedGraph(
            self._listing
        )  # The float model, or what the user's passes made of it.
        self.exported = outputs_of(self.model, recordings)
        self.after_passes: list[Sample] | None = None
        self.notes: list[str] = []

    def check_export(
        self, original: Watchable, outputs: Sequence[Sample], runtime: str | None = None
    ) -> Check:
        """`outputs` are those of `original`, which for another format's file `runtime` runs."""

        def find_fault() -> Deviation | None:
            if agree(outputs, self.exported):
                return None
            return floats.find_fault(self._listing, original, self._recordings)

        ours, theirs = "The exported program", "your model"
        if runtime:
            ours, theirs = "The model as armsdk read it", f"what {runtime} computes"
        holds = f"{ours} equals {theirs} {self._samples}."
        check = _check("export", find_fault, holds, f"{ours} differs from {theirs}")
        if check.result != "broken":
            return check
        return replace(check, detail=f"{check.detail} {_MISREAD if runtime else _LOST_IN_EXPORT}")

    def check_rewrites(self, snapshots: Sequence[Snapshot], calibration: Recording) -> Check:
        def find_fault() -> Deviation | None:
            listing, outputs = self._listing, self.exported
            for snapshot in snapshots:
                graph = ListedGraph(snapshot.listing)
                results, fault = outputs_of(graph, self._recordings), None
                if snapshot.relation == "user":
                    self.notes.append(_RESTART)
                    self.model, self.after_passes = graph, results
                elif snapshot.relation == "fitted":
                    # On other data this is a matter of ranges, like all clipping.
                    fitted = [calibration[:_FITTED_SAMPLES]]
                    fault = floats.find_fault(listing, graph, fitted, floats.FITTED)
                elif not agree(outputs, results):
                    fault = floats.find_fault(listing, graph, self._recordings)
                if fault:
                    return fault
                listing, outputs = snapshot.listing, results
            return None

        holds = f"The rewritten float graph equals the exported program {self._samples}."
        if any(snapshot.relation == "user" for snapshot in snapshots):
            holds = f"Apart from your own passes, no rewrite changes the model {self._samples}."
        return _check("rewrite", find_fault, holds, "Rewriting the float graph changed the model")

    def check_lowering(
        self, trail: bytes, calibration: Recording, tosa: integers.Lowering | str
    ) -> list[Check]:
        """`tosa` may be the reason why there is no reference to check."""
        snapshots = Trail.from_bytes(trail).snapshots
        float_count = sum(x.relation not in ("tuned", "rounded") for x in snapshots)
        return [
            self.check_rewrites(snapshots[:float_count], calibration),
            _check_quantizer(snapshots[float_count - 1 :]),
            self._check_tosa(snapshots[-1].listing, tosa),
        ]

    def _check_tosa(self, quantized: Listing, tosa: integers.Lowering | str) -> Check:
        if isinstance(tosa, str):
            return Check("tosa", "unchecked", tosa)
        try:
            return _check(
                "tosa",
                lambda: integers.find_fault(quantized, tosa, self._recordings),
                f"TOSA is within each operator's rounding of the quantized graph {self._samples}.",
                "Lowering the quantized graph to TOSA changed the model",
            )
        except InputError as error:  # The reference has no result for some sample.
            return Check("tosa", "unchecked", str(error))


def _check_quantizer(snapshots: Sequence[Snapshot]) -> Check:
    def find_fault() -> Deviation | None:
        faults = (
            grids.find_fault(old.listing, new.listing, weights_may_move=new.relation == "tuned")
            for old, new in pairwise(snapshots)
        )
        return next(filter(None, faults), None)

    holds = "The quantized graph is the float graph, with rounding and nothing else."
    if len(snapshots) == 1:
        holds = "The model was not quantized here, and is lowered as it is."
    elif any(snapshot.relation == "tuned" for snapshot in snapshots):
        holds = "The quantized graph is the float graph, with tuned weights and rounding."
    return _check("quantizer", find_fault, holds, "Quantizing changed more than rounding")


def _check(
    stage: LinkName, find_fault: Callable[[], Deviation | None], holds: str, claim: str
) -> Check:
    try:
        fault = find_fault()
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        # The graph before it ran on the same inputs, so this is no reason to let it pass.
        fault = Deviation(f"it cannot be run ({next(iter(str(error).splitlines()), '')})")
    return fault.as_check(stage, claim) if fault else Check(stage, "holds", holds)
