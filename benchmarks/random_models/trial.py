"""Takes one random model through the public API."""

import runpy
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import armsdk
from benchmarks.random_models import random_model


@dataclass(frozen=True)
class Outcome:
    seed: int
    simulated: bool
    result: Literal["pass", "refused", "fail", "crash"]
    detail: str = ""


def try_model(seed: int, folder: Path, *, simulate: bool) -> Outcome:
    """Without the simulator, every link is checked but that of the device."""
    model, file = random_model(seed), folder / "model.py"
    file.write_text(model.source)
    script = runpy.run_path(str(file))
    samples = script["calibration"]
    options = model.options | {
        "calibration": samples,
        "inputs": samples[:2],
        "build_dir": folder / "build",
    }
    try:
        if not simulate:
            armsdk.lower_model(script["model"], **options)
        elif (report := armsdk.deploy_model(script["model"], **options)).verdict != "pass":
            return Outcome(seed, simulate, "fail", " ".join(report.reasons))
    except armsdk.InputError as error:
        # With a cause, the error is another library's, and only its wording is ours.
        return Outcome(seed, simulate, "crash" if error.__cause__ else "refused", str(error))
    except armsdk.MiscompileError as error:
        return Outcome(seed, simulate, "fail", str(error))
    except Exception:
        return Outcome(seed, simulate, "crash", traceback.format_exc(limit=-3))
    return Outcome(seed, simulate, "pass")
