"""armsdk::features: a spectrum and what follows it, which the CPU computes with one kernel."""

from typing import Any

import torch
from torch import Tensor

from armsdk.stages.spectrum import Measure

_ARGUMENTS = (
    "Tensor x, Tensor window, Tensor? bank, Tensor? dct, Tensor terms, int hop, int points, "
    "int measure, float? offset, float floor"
)


def features(
    x: Tensor,
    window: Tensor,
    bank: Tensor | None,
    dct: Tensor | None,
    terms: Tensor,
    hop: int,
    points: int,
    measure: int,
    offset: float | None,
    floor: float,
) -> Tensor:
    """The arguments are the fields of a `Spectrum`. `terms` are its gain and its shift."""
    z = torch.fft.rfft(x.unfold(-1, len(window), hop) * window, points)
    if measure == Measure.PAIRS:
        return torch.view_as_real(z).clone(memory_format=torch.contiguous_format)
    y = z.abs().square() if measure == Measure.POWER else z.abs()
    y = y if bank is None else y @ bank.T
    y = y if offset is None else (y + offset).clamp(min=floor).log()
    result: Tensor = (y if dct is None else y @ dct.T) * terms[0] + terms[1]
    return result.contiguous()


def _into(*arguments: Any, out: Tensor) -> Tensor:
    return out.copy_(features(*arguments))


_library = torch.library.Library("armsdk", "FRAGMENT")
for _name, _result, _function in (
    ("features", ") -> Tensor", features),
    ("features.out", ", *, Tensor(a!) out) -> Tensor(a!)", _into),  # A .pte has only such forms.
):
    _library.define(f"{_name}({_ARGUMENTS}{_result}")
    _library.impl(_name, _function, "CompositeExplicitAutograd")

FEATURES = torch.ops.armsdk.features.default
