"""Describes a broken link by the first operator that differs."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from armsdk.lower.check.witnesses import Allowed
from armsdk.lower.graph.listing import Call, Listing
from armsdk.program.plan import Array
from armsdk.reference.checks import Check, LinkName


@dataclass(frozen=True)
class Deviation:
    symptom: str
    call: Call | None = None

    def as_check(self, stage: LinkName, claim: str) -> Check:
        if self.call is None:
            return Check(stage, "broken", f"{claim}: {self.symptom}.")
        place = f"The first layer that differs is {self.call.description}."
        detail = f"{claim}: {self.symptom}. {place}"
        return Check(stage, "broken", detail, self.call.layer, self.call.source or None)


def symptom_of(actual: Array, allowed: Allowed, output: int, sample: int) -> str | None:
    place = f"output_{output} of sample {sample}"
    # The quantizer gives a scalar an axis.
    if np.squeeze(actual).shape != np.squeeze(allowed.centre).shape:
        return f"{place} has shape {list(actual.shape)}, not {list(allowed.centre.shape)}"
    actual = actual.reshape(allowed.centre.shape)
    missed = allowed.misses(actual)
    if not missed.any():
        return None
    furthest = np.abs(actual[missed].astype(np.float64) - allowed.centre[missed]).max()
    share = f"{np.count_nonzero(missed)} of {missed.size} values"
    return f"in {place}, {share} differ by more than rounding, by up to {furthest:.3g}"


def first_difference(listing: Listing, output: str, confirmed: Collection[str]) -> Call | None:
    """The earliest call that `output` depends on with no confirmed tensor in between."""
    suspects = {output}
    for call in reversed(listing.calls):
        if call.name in suspects and call.name not in confirmed:
            suspects.update(call.operands)
    varying = listing.varying
    calls = [call for call in listing.calls if call.name in suspects and call.name in varying]
    differing = [call for call in calls if call.name not in confirmed]
    layers = [call for call in differing if not call.target.startswith("quantized_decomposed")]
    # If all that it reads is confirmed and so is the output, only its order is wrong.
    return next(iter(layers or differing or calls[::-1]), None)
