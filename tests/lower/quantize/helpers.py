"""Deploys several small cases as one model, and measures its outputs in quantization steps."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from armsdk.program.interface import from_device, to_device
from armsdk.program.plan import Program
from armsdk.program.reader import read_program
from armsdk.reference.compare import sqnr_db

BOARDS = ("corstone-300", "corstone-320")
PRECISIONS = ("int8", "a16w8")

every_board = pytest.mark.parametrize("board", BOARDS)
every_precision = pytest.mark.parametrize("precision", PRECISIONS)
# Each board and each precision once. The other two pairs are slow tests.
every_board_and_precision = pytest.mark.parametrize(
    ("board", "precision"),
    [
        *zip(BOARDS, PRECISIONS[::-1], strict=True),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in zip(BOARDS, PRECISIONS, strict=True)
        ),
    ],
)


class SideBySide(nn.Module):
    """Each case has its own input and output."""

    def __init__(self, cases):
        super().__init__()
        self.cases = nn.ModuleDict(cases)
        self.eval()

    def forward(self, *inputs):
        return tuple(case(x) for case, x in zip(self.cases.values(), inputs, strict=True))


@dataclass
class Deployed:
    report: armsdk.Report
    program: Program
    model: nn.Module
    inputs: list

    @torch.no_grad()
    def sqnr_db(self):
        """With the mean counted as signal, as the stock flow's figures are."""
        exact = [self.model(*sample).numpy() for sample in self.inputs]
        return sqnr_db([output for (output,) in self.report.device_outputs], exact)

    def errors_in_steps(self):
        """For each output, the firmware's greatest distance from float on the rounded inputs."""
        exact = copy.deepcopy(self.model).double()
        errors = []
        for sample, outputs in zip(self.inputs, self.report.device_outputs, strict=True):
            rounded = map(_rounded, self.program.inputs, sample)
            with torch.no_grad():
                results = exact(*(torch.from_numpy(x).double() for x in rounded))
            results = results if isinstance(results, tuple) else (results,)
            errors.append(list(map(_steps, self.program.outputs, results, outputs)))
        return np.max(errors, axis=0)


def _rounded(port, tensor):
    return from_device(port, to_device(port, tensor.numpy()))


def _steps(port, expected, actual):
    lowest, highest = (_rounded(port, torch.full(expected.shape, end)) for end in (-1e9, 1e9))
    return np.abs(expected.numpy().clip(lowest, highest) - actual).max() / port.quantization.scale


def deploy(model, calibration, inputs, tmp_path, **options):
    """The firmware must match the integer reference exactly, with nothing left on the CPU."""
    # One folder for all of a worker's tests, so that each build compiles only the model.
    folder = tmp_path.parent / f"passes-{options.get('board', 'default')}"
    options |= {"calibration": calibration, "inputs": inputs, "io": "quantized"}
    options = {"precision": "int8", "tune": False, "allow": ["loss", "uncalibrated"]} | options
    report = armsdk.deploy_model(model, build_dir=folder, max_steps=0, require_npu=True, **options)
    assert (report.verdict, report.delegates, report.unverified_streams) == ("pass", 1, ()), (
        report.reasons
    )
    pte = armsdk.lower_model(model, build_dir=folder, require_npu=True, **options)
    return Deployed(report, read_program(pte), model, inputs)
