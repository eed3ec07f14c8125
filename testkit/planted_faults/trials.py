"""Runs the real workflow with one stage made faulty."""

import copy
import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import torch

import armsdk
from armsdk.lower import source
from armsdk.lower.compile import variant
from armsdk.model import state
from armsdk.program.reader import read_program
from armsdk.workflow import steps
from armsdk.workflow.device import build
from armsdk.workflow.folder.workspace import open_workspace
from armsdk.workflow.request import make_request
from armsdk.workflow.sources import accept, open_model
from testkit.planted_faults.faults import applies, plant, plant_in_tosa

STAGES = ("export", "rewrite", "quantizer", "tosa", "compiler", "device")


@dataclass(frozen=True)
class Finding:
    blame: str | None
    layer: str | None = None
    source: str | None = None


def can_plant(stage, fault, subject):
    """A command stream has no state of its own to go stale."""
    return applies(fault, subject.module) and (stage, fault) != ("compiler", "stale_state")


def steps_moved(fault, subject, step):
    """How far the fault moves the float model's output, in steps of its quantization."""
    sound, faulty = (_graph_of(copy.deepcopy(subject.module), subject) for _ in range(2))
    plant(fault, faulty)
    with torch.no_grad():
        return max(float((sound(*x) - faulty(*x)).abs().max()) for x in subject.inputs) / step


def _graph_of(module, subject):
    return torch.export.export(module, subject.inputs[0]).module(check_guards=False)


def summary(subject, folder):
    """What `armsdk lower` finds, with the lowered model."""
    options = _options(subject, folder)
    request = make_request(subject.module, options)
    with open_workspace(request) as workspace:
        with open_model(accept(request), request, workspace) as model:
            checked = model.check_to_ship(model.lower())
        return checked, steps.summarize(request, checked)


def run_trial(stage, fault, subject, folder):
    if stage == "device":
        with _faulty("tosa", fault, subject):
            wrong = read_program(summary(subject, folder)[0].pte)
        with patch.object(build, "build_firmware", partial(_flash, build.build_firmware, wrong)):
            return _finding(armsdk.deploy_model(subject.module, **_options(subject, folder)))
    with _faulty(stage, fault, subject):
        try:
            return _finding(summary(subject, folder)[1])
        except armsdk.MiscompileError as error:
            return Finding("compiler", "target" if "'target'" in str(error) else None)
        except armsdk.InputError as error:
            if "export does not see" not in str(error):
                raise
            return Finding("export")  # Lost state is refused before anything is lowered.


def _options(subject, folder):
    data = {"calibration": subject.calibration, "inputs": subject.inputs}
    return {"precision": "int8", "tune": False, **subject.options, **data, "build_dir": folder}


def _finding(report):
    broken = next((check for check in report.checks if check.result == "broken"), None)
    return Finding(report.blame, broken and broken.layer, broken and broken.source)


def _flash(build_firmware, wrong, program, *arguments, **options):
    """The device runs another model than the one that the host believes it does."""
    return replace(build_firmware(wrong, *arguments, **options), program=program)


@contextmanager
def _faulty(stage, fault, subject):
    def export(original, module, example):
        graph = original(module, example).module(check_guards=False)
        plant(fault, graph)
        return torch.export.export(graph, subject.inputs[0])

    def rewrite(original, module, *rest, **named):
        result = original(module, *rest, **named)
        plant(fault, module)
        return result

    def quantize(original, *arguments, **named):
        quantized = original(*arguments, **named)
        plant(fault, quantized.graph)
        return quantized

    def lower(original, module, *rest):
        plant(fault, module)
        original(module, *rest)

    def compile_(original, graph, *rest, **named):
        return original(plant_in_tosa(fault, graph), *rest, **named)

    owner, name, wrapper = {
        "export": (state, "export_module", export),
        "rewrite": (source, "rewrite_model", rewrite),
        "quantizer": (source, "quantize", quantize),
        "tosa": (source, "restore_scalar_results", lower),
        "compiler": (variant, "run_vela", compile_),
    }[stage]
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, ARMSDK_CACHE_DIR=cache),
        patch.object(owner, name, partial(wrapper, getattr(owner, name))),
    ):
        yield
