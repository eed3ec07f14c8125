"""The graphs that a model passed through in lowering, each with its relation to the last."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.fx import GraphModule

from armsdk.lower.graph.listing import Call, Listing, MemoryFormat, Ref, Tensors

Relation = Literal[
    "exact",  # The same function, up to float rounding.
    "fitted",  # Nearly the same on the calibration data, as with a mask that is made shallow.
    "user",  # Whatever the user's own passes made of it.
    "tuned",  # The same calls, with weights that were moved on purpose.
    "rounded",  # The same calls, with quantize and dequantize between them.
]


@dataclass(frozen=True)
class Snapshot:
    listing: Listing
    relation: Relation  # To the snapshot before it, or to the exported program.


@dataclass
class Trail:
    snapshots: list[Snapshot] = field(default_factory=list)
    state: Tensors = ()  # Set once the graphs take their state as inputs.

    def record(self, module: GraphModule, relation: Relation) -> None:
        self.add(Snapshot(Listing.of(module), relation))

    def add(self, snapshot: Snapshot) -> None:
        """Weights that have not changed are kept once."""
        known = self.snapshots[-1].listing.constants if self.snapshots else {}
        constants = {
            name: known[name] if _is_same(known.get(name), value) else value
            for name, value in snapshot.listing.constants.items()
        }
        listing = replace(snapshot.listing, constants=constants, state=self.state)
        self.snapshots.append(replace(snapshot, listing=listing))

    @contextmanager
    def fitting_to_calibration(self, module: GraphModule) -> Iterator[None]:
        """For edits that keep the function only within the ranges of the calibration data."""
        self.record(module, "exact")
        yield
        self.record(module, "fitted")
        before, after = (snapshot.listing for snapshot in self.snapshots[-2:])
        same_weights = all(before.constants.get(n) is x for n, x in after.constants.items())
        if same_weights and (before.calls, before.results) == (after.calls, after.results):
            del self.snapshots[-2:]

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        torch.save(self.snapshots, file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with torch.serialization.safe_globals(
            [Snapshot, Listing, Call, Ref, MemoryFormat, frozenset]
        ):
            return cls(torch.load(io.BytesIO(data), weights_only=True))


def _is_same(first: Any, second: Any) -> bool:
    if not isinstance(first, Tensor) or not isinstance(second, Tensor):
        return bool(
            type(first) is type(second) and not isinstance(first, Listing) and first == second
        )
    return first.dtype == second.dtype and torch.equal(first, second)
