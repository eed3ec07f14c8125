"""Trained networks within a flash budget: python -m benchmarks.flash [NETWORK ...]

Each is deployed on the simulated corstone-300 with its weights in external memory, without a budget
and with one. Accuracy is on test data that calibration did not see. Cycles are the timing model's.
"""

import sys
import tempfile

import numpy as np
import torch

import armsdk
from benchmarks.trained import TRAINED
from testkit.models import Case

# In bytes, or as a share of the size without a budget.
BUDGETS = {"resnet8": 50_000, "mobilenet_v2": 0.62, "resnet18": 0.5}


def measure(name: str, case: Case, budget: int | None) -> int:
    with tempfile.TemporaryDirectory() as folder:
        report = armsdk.deploy_model(
            case.module,
            calibration=case.calibration,
            inputs=case.evaluation,
            board="corstone-300",
            memory_mode="Shared_Sram",
            flash_budget=budget,
            build_dir=folder,
        )
    with torch.no_grad():
        answers = [int(case.module(*sample).argmax()) for sample in case.evaluation]
    agreement = np.mean(np.equal(answers, [output.argmax() for (output,) in report.device_outputs]))
    size = sum(report.weight_bytes.values())
    figures = f"{size:,} | {report.npu_cycles_estimate:,} | {report.outputs[0].sqnr_db:.1f}"
    print(f"| {name} | {report.verdict} | {figures} | {agreement:.1%} |", flush=True)
    return size


def main() -> None:
    print("| Network | Verdict | Bytes | Cycles | dB | Answers that equal float's |")
    for name in sys.argv[1:] or BUDGETS:
        case, budget = TRAINED[name](), BUDGETS[name]
        whole = measure(name, case, None)
        measure(name, case, int(budget * whole if budget < 1 else budget))


if __name__ == "__main__":
    main()
