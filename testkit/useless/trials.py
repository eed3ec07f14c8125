"""Deploys one planted or sound model, and judges the result by a measure of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

import armsdk
from armsdk.program.plan import Sample
from testkit.models import Case
from testkit.useless.models import MISSING

Result = Literal["caught", "mended", "false pass", "false alarm"]

# The share of a column's variance that the device explains. It is 0.9 at 10 dB.
_USELESS_BELOW, _SOUND_ABOVE = 0.8, 0.97


def deploy(case: Case, folder: Path, **options: Any) -> armsdk.Report:
    data = {"calibration": case.calibration, "inputs": case.evaluation}
    return armsdk.deploy_model(case.module, build_dir=folder, **data | options)


@torch.no_grad()
def explained_share(case: Case, outputs: Sequence[Sample]) -> float:
    """R squared of the columns (axis 1) of the output: that of the worst eighth of them."""
    exact = np.stack([case.module(*sample).numpy() for sample in case.evaluation]).astype(float)
    actual = np.stack([output for (output,) in outputs])
    is_real = np.isfinite(exact).reshape(len(exact), -1).all(1)
    is_real &= [MISSING not in x for (x,) in case.evaluation]
    exact, actual = (np.moveaxis(x[is_real], 2, 0).reshape(x.shape[2], -1) for x in (exact, actual))
    # A mask is no signal, and need only lie below all that is shown.
    is_shown = exact > exact.min()
    errors = np.where(is_shown, actual - exact, (actual - exact[is_shown].min()).clip(0))
    shares = 1 - np.square(errors).mean(1) / exact.var(1, where=is_shown)
    return float(np.sort(shares)[len(shares) // 8])


def try_planted(case: Case, folder: Path, **options: Any) -> Result:
    report = deploy(case, folder, **options)
    share = explained_share(case, report.device_outputs)
    if report.verdict == "pass":
        return "false pass" if share < _USELESS_BELOW else "mended"
    is_caught = report.blame == "quantization" and share < _SOUND_ABOVE
    return "caught" if is_caught else "false alarm"
