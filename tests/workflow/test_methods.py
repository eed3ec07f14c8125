import dataclasses
import runpy

import numpy as np
import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass

import armsdk
from armsdk.data.calls import in_order
from armsdk.data.sample_set import as_set
from armsdk.data.samples import DataSet
from armsdk.errors import InputError
from armsdk.program.plan import Storage, method_of
from armsdk.program.reader import read_program
from armsdk.workflow.judge import prepared
from tests.helpers import ROOT

pytestmark = pytest.mark.xdist_group("methods")

MODEL = ROOT / "tests" / "methods_model.py"
RANDOM = np.random.default_rng(0)
TAKES = {
    "enroll": RANDOM.normal(size=(2, 4, 64)).astype(np.float32),
    "match": RANDOM.normal(size=(4, 1, 64)).astype(np.float32),
}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return {"build_dir": tmp_path_factory.mktemp("methods") / "build", "tune": False}


def test_each_method_is_judged_and_they_share_their_state(options):
    with armsdk.open_device(MODEL, inputs=TAKES, **options) as device:
        report = device.report
        assert (report.verdict, report.cpu_ops) == ("pass", ())
        assert [(x.name, x.samples) for x in report.methods] == [("enroll", 2), ("match", 4)]
        assert [x.name for x in report.outputs] == ["enroll.output_0", "match.output_0"]
        assert all(x.max_steps == 0 and x.sqnr_db > 25 for x in report.outputs)
        (fresh,) = device.run(TAKES["match"][0], method="match")
        device.reset()
        device.assert_matches(TAKES["enroll"][0], method="enroll")
        assert not np.allclose(device.run(TAKES["match"][0], method="match")[0], fresh, atol=0.02)
        device.assert_matches(TAKES["match"][1], method="match")
        with pytest.raises(InputError, match="one of enroll, match"):
            device.run(TAKES["match"][0])


def test_one_standard_file_holds_the_weights_and_the_state_once(options, tmp_path):
    pte = armsdk.lower_model(MODEL, **options)
    official = deserialize_pte_binary(pte).program
    assert [plan.name for plan in official.execution_plan][:2] == ["enroll", "match"]
    program = read_program(pte)
    used = {x.buffer for step in program.steps for x in step.inputs}
    assert [x.size for x in used if x.storage is Storage.STATE] == [16]  # As codes.
    (constants,) = {call.stream.constants for call in program.delegates}
    assert len(constants) < 2 * 64 * 192  # So the first layer is there once.
    assert pte.count(constants) == 1

    (tmp_path / "two.pte").write_bytes(pte)
    for name, takes in TAKES.items():
        (tmp_path / "takes").mkdir(exist_ok=True)
        np.save(tmp_path / "takes" / name, takes)
    with armsdk.open_device(MODEL, inputs=TAKES, **options) as device:
        outputs = device.report.device_outputs
    report = armsdk.deploy_model(
        tmp_path / "two.pte",
        inputs=tmp_path / "takes",
        calls="enroll,match,match",
        expected={"enroll": outputs[::3], "match": outputs[1:3] + outputs[4:]},
        max_steps=0,
        build_dir=options["build_dir"],
    )
    assert report.verdict == "pass"


def test_a_method_that_loses_its_state_fails(options, monkeypatch):
    def forgetful(program):
        steps = (x for x in program.steps if (x.method, getattr(x, "operator", "")) != lost)
        return dataclasses.replace(program, steps=tuple(steps))

    lost = "enroll", "aten::copy"
    monkeypatch.setattr(prepared, "with_state_in_place", forgetful)
    report = armsdk.deploy_model(MODEL, inputs=TAKES, **options)
    assert report.verdict == "fail"
    assert report.reasons[0].startswith("In match: output_0:")


def test_a_limit_holds_for_each_method(options):
    with pytest.raises(armsdk.AccuracyError, match=r"(?s)In enroll: .*In match: "):
        armsdk.lower_model(MODEL, min_sqnr=80, **options)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"calls": "enroll,mach"}, "match"),
        ({"calls": "match"}, "leaves out enroll"),
        ({"inputs": TAKES["match"]}, "nothing for the method enroll"),
        ({"inputs": TAKES | {"match": TAKES["match"][:1]}}, "do not come out even"),
        ({"inputs": TAKES | {"match": np.zeros((4, 7))}}, "Method match: "),
        ({"profile": True}, "--profile cannot apply"),
    ],
)
def test_what_does_not_suit_the_methods_is_refused(given, said, options):
    with pytest.raises(InputError, match=said):
        armsdk.deploy_model(MODEL, **given, **options)


def test_a_name_that_c_cannot_hold_is_refused(options):
    model = runpy.run_path(str(MODEL))["model"]
    type(model).größe = type(model).match
    with pytest.raises(InputError, match="cannot name a method in C"):
        armsdk.lower_model(model, inputs={"größe": TAKES["match"]}, **options)


def test_without_an_order_the_methods_take_turns_and_no_sample_is_left():
    sets = {name: DataSet(as_set([(x,) for x in takes])) for name, takes in TAKES.items()}
    (calls,) = in_order(sets, (), "inputs").samples.sequences
    assert "".join(method_of(call)[0] for call in calls) == "ememmm"


class Counter(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        return self.total.add_(self.step * x) + 0.5


@pytest.mark.parametrize(("is_shared", "last"), [(True, 11.5), (False, 10.5)])
def test_methods_from_executorch_share_state_as_their_file_says(is_shared, last, tmp_path):
    ones = torch.ones(2)
    steps = {"forward": 1, "leap": 10}
    edge = to_edge({x: torch.export.export(Counter(step), (ones,)) for x, step in steps.items()})
    planning = MemoryPlanningPass(share_mutable_buffers=is_shared)
    config = ExecutorchBackendConfig(memory_planning_pass=planning, emit_mutable_buffer_names=True)
    (tmp_path / "two.pte").write_bytes(edge.to_executorch(config).buffer)
    report = armsdk.deploy_model(
        tmp_path / "two.pte",
        inputs={"forward": ones, "leap": ones},
        expected={"forward": 1.5 * ones, "leap": last * ones},
        build_dir=tmp_path / "build",
    )
    assert report.verdict == "pass", report.reasons
    if is_shared:
        alone = {"inputs": ones, "expected": 1.5 * ones, "build_dir": tmp_path / "build"}
        assert armsdk.deploy_model(tmp_path / "two.pte", **alone).verdict == "pass"
