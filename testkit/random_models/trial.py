"""Takes one random model through the public API."""

import runpy
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

import armsdk
from armsdk.spec.options import DEFAULT_GOAL
from testkit.random_models import random_model

_CALIBRATION, _UNSEEN = 64, 16


@dataclass(frozen=True)
class Outcome:
    seed: int
    simulated: bool
    result: Literal["pass", "refused", "fail", "crash"]
    detail: str = ""
    widened: Literal["no", "with need", "without need"] = "no"


def try_model(seed: int, folder: Path, *, simulate: bool, defaults: bool = False) -> Outcome:
    """Without the simulator, every link is checked but that of the device.

    With `defaults` it is tuned, its precision is left open, and it runs on unseen samples.
    """
    model, file = random_model(seed), folder / "model.py"
    file.write_text(model.source)
    script = runpy.run_path(str(file))
    samples = script["calibration"]
    options = model.options | {"build_dir": folder / "build"}
    if defaults:
        del options["precision"]
        more = [tuple(map(torch.randn_like, samples[0])) for _ in range(_CALIBRATION + _UNSEEN)]
        options |= {"calibration": more[:_CALIBRATION], "inputs": more[_CALIBRATION:]}
    else:
        options |= {"calibration": samples, "inputs": samples[:2], "allow": ["loss", "unverified"]}
    try:
        if not simulate:
            armsdk.lower_model(script["model"], **options)
            return Outcome(seed, simulate, "pass")
        report = armsdk.deploy_model(script["model"], **options)
        if report.verdict != "pass":
            return Outcome(seed, simulate, "fail", " ".join(report.reasons))
        if not report.widened:
            return Outcome(seed, simulate, "pass")
        plain = armsdk.deploy_model(script["model"], precision="int8", **options)
    except armsdk.InputError as error:
        # With a cause, the error is another library's, and only its wording is ours.
        return Outcome(seed, simulate, "crash" if error.__cause__ else "refused", str(error))
    except (armsdk.MiscompileError, armsdk.AccuracyError) as error:
        return Outcome(seed, simulate, "fail", str(error))
    except Exception:
        return Outcome(seed, simulate, "crash", traceback.format_exc(limit=-3))
    worst = min(output.sqnr_db or 0 for output in plain.outputs)
    is_needed = plain.verdict != "pass" or worst < DEFAULT_GOAL.least_db
    detail = " ".join([f"int8 gives {worst:.1f} dB on the unseen samples.", *plain.reasons])
    return Outcome(seed, simulate, "pass", detail, "with need" if is_needed else "without need")
