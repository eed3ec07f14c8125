import copy
import hashlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from executorch.exir._serialize._program import deserialize_pte_binary
from msgspec.structs import replace
from torch import nn

from armsdk.boards import load_board
from armsdk.errors import InputError, MiscompileError
from armsdk.lower import pipeline
from armsdk.lower.compile import placed
from armsdk.lower.compile.placed import NO_DELEGATE_NOTE
from armsdk.lower.source import Source
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import Family, Npu
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph
from tests.helpers import ROOT
from tests.lower.helpers import (
    IMAGE,
    U55,
    U85,
    Function,
    as_arrays,
    exported,
    lower_and_run,
    normal_samples,
    seeded,
)

SAMPLES = normal_samples(IMAGE)


def small_network():
    return seeded(lambda: nn.Sequential(nn.Conv2d(4, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True)))


class RunningProduct(nn.Module):
    def forward(self, x):
        return x.cumprod(1)


CUMPROD_LINE = RunningProduct.forward.__code__.co_firstlineno + 1


def split_network():
    """Three delegates, with operators for the CPU between them."""
    layers = [nn.Conv2d, RunningProduct, nn.Conv2d, RunningProduct, nn.Conv2d]
    return seeded(lambda: nn.Sequential(*(x(4, 4, 1) if x is nn.Conv2d else x() for x in layers)))


@pytest.mark.parametrize("npu", Npu)
def test_every_npu_gets_a_standard_pte(npu, tmp_path):
    board = U85 if npu.family is Family.U85 else U55
    outcome = lower_and_run(small_network(), SAMPLES, tmp_path, board, npu)

    assert outcome.program.npu is npu
    assert outcome.sqnr_db > 35
    assert outcome.lowered.notes == ()
    (plan,) = deserialize_pte_binary(outcome.lowered.pte).program.execution_plan
    (delegate,) = plan.delegates
    assert delegate.id == "EthosUBackend"
    assert {spec.key: spec.value for spec in delegate.compile_specs}["target"] == npu.encode()
    assert {operator.name.split("::")[0] for operator in plan.operators} == {"quantized_decomposed"}


def test_pte_holds_no_path_and_the_program_is_left_alone(tmp_path):
    program = exported(small_network(), SAMPLES)
    code, weights = program.graph_module.code, copy.deepcopy(program.state_dict)
    source = Source.for_npu(program, as_arrays(SAMPLES), Npu("ethos-u55-128"))
    lowered = pipeline.lower(source, load_board(U55), LowerOptions(), tmp_path)

    for path in (tmp_path, ROOT, sys.prefix):
        assert os.fsencode(path) not in lowered.pte + lowered.delegates[0].tosa
    assert program.graph_module.code == code
    torch.testing.assert_close(program.state_dict, weights, rtol=0, atol=0)


def digest_of_split_network(folder):
    lowered = lower_and_run(split_network(), SAMPLES, folder).lowered
    return hashlib.sha256(lowered.pte).hexdigest()


def test_another_process_gives_the_same_bytes(tmp_path):
    script = (
        "import pathlib, sys; from tests.lower.test_pipeline import digest_of_split_network;"
        "print(digest_of_split_network(pathlib.Path(sys.argv[1])))"
    )
    other = subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert digest_of_split_network(tmp_path) in other.stdout.split()


def test_tosa_operators_name_their_modules(tmp_path):
    outcome = lower_and_run(split_network(), SAMPLES, tmp_path)
    assert [op.module for op in outcome.tosa_operators if op.kind == "CONV2D"] == ["0", "2", "4"]


def test_model_without_a_delegate_gets_a_note(tmp_path):
    outcome = lower_and_run(RunningProduct(), SAMPLES, tmp_path)
    assert outcome.lowered.warnings == (NO_DELEGATE_NOTE,)
    assert outcome.program.delegates == ()


def test_cpu_operators_come_with_layer_line_and_reason(tmp_path):
    operators = lower_and_run(split_network(), SAMPLES, tmp_path).lowered.cpu_operators
    assert [(op.name, op.module, op.source) for op in operators] == [
        ("aten::cumprod", module, f"test_pipeline.py:{CUMPROD_LINE}") for module in ("1", "3")
    ]
    assert "no lowering" in operators[0].reason


def test_decomposed_cpu_operator_keeps_its_layer(tmp_path):
    model = seeded(lambda: nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 4)))
    outcome = lower_and_run(model, [(torch.tensor([[1, 9, 4]]),)], tmp_path)
    (lookup,) = (op for op in outcome.lowered.cpu_operators if op.name == "aten::index_select")
    assert (lookup.module, lookup.reason) == ("0", "Op is not supported on U55.")
    assert outcome.sqnr_db > 30


def test_16_bit_attention_on_u55_names_its_products(tmp_path):
    attend = Function(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x))
    outcome = lower_and_run(nn.Sequential(attend), SAMPLES, tmp_path, precision="a16w8")
    places = [(op.name, op.module, op.source.split(":")[0]) for op in outcome.lowered.cpu_operators]
    assert places == [("aten::bmm", "0", "helpers.py")] * 2
    assert outcome.sqnr_db > 55


def test_require_npu_names_what_stays_on_the_cpu(tmp_path):
    place = re.escape(f"aten::cumprod in 1 (test_pipeline.py:{CUMPROD_LINE})")
    with pytest.raises(InputError, match=rf"(?s)--require-npu.*{place}"):
        lower_and_run(split_network(), SAMPLES, tmp_path, require_npu=True)
    lower_and_run(small_network(), SAMPLES, tmp_path, require_npu=True)


def test_failure_inside_executorch_names_the_layer(tmp_path, monkeypatch):
    def refuse(self, node, *_):
        raise KeyError("no such mode")

    monkeypatch.setattr(
        "executorch.backends.arm.operators.op_tosa_conv2d.Conv2dVisitor.define_node", refuse
    )
    with pytest.raises(InputError, match=r"convolution in 0 .*KeyError: 'no such mode'"):
        lower_and_run(nn.Sequential(nn.Conv2d(4, 4, 1)), SAMPLES, tmp_path, require_npu=True)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda _, x: x * x.sum().item(), "aten::item .*Python number"),
        (lambda _, x: x.mT.as_strided((2, 2), (1, 2)), "aten::as_strided .*behind a view"),
    ],
)
def test_operator_that_cannot_be_lowered_is_refused_by_name(forward, message, tmp_path):
    with pytest.raises(InputError, match=message):
        lower_and_run(Function(forward), SAMPLES, tmp_path)


def test_tensors_of_rank_zero(tmp_path):
    samples = normal_samples((), count=16)
    assert lower_and_run(Function(lambda _, x: (x * 2, x > 0)), samples, tmp_path).sqnr_db > 35


def test_nested_unused_and_repeated_tensors(tmp_path):
    def forward(self, image, unused, row, like):
        features = self.net(image)
        return {"pair": (features, None, features), "rest": [row + torch.ones_like(like), row, 3]}

    samples = normal_samples(IMAGE, (3,), (2, 5), (2, 5))
    outcome = lower_and_run(Function(forward, net=small_network()), samples, tmp_path)
    assert (len(outcome.program.inputs), len(outcome.program.outputs)) == (4, 4)
    assert outcome.sqnr_db > 35


@pytest.mark.parametrize("board", [U55, U85])
def test_integer_and_bool_tensors(board, tmp_path):
    model = Function(lambda _, x, count, mask: (torch.where(mask, x, -x), count + 1, ~mask))
    samples = [(x, (x * 1000).int(), y > 0) for x, y in normal_samples((2, 9), (2, 9))]
    outcome = lower_and_run(model, samples, tmp_path, board)
    assert outcome.sqnr_db > 35
    for actual, exact in zip(outcome.actual[1:], outcome.exact[1:], strict=True):
        np.testing.assert_array_equal(actual, exact, strict=True)


def test_work_in_place_and_without_gradients_stays_on_the_npu(tmp_path):
    def forward(self, x):
        with torch.no_grad():
            y = self.net(x.clamp_(-1, 1))
        y[:, :1] *= -2
        return y

    outcome = lower_and_run(Function(forward, net=small_network()), SAMPLES, tmp_path)
    assert outcome.steps == ["quantize_per_tensor", "npu", "dequantize_per_tensor"]
    assert outcome.sqnr_db > 30


@pytest.mark.parametrize("decomposing_helps", [True, False])
def test_sigmoid_is_decomposed_when_its_stream_fails(decomposing_helps, tmp_path, monkeypatch):
    def compile_program(graphs, package, board, options, *rest):
        if options.sigmoid == "auto" or not decomposing_helps:
            raise MiscompileError(f"wrong with {options.sigmoid}")
        return real(graphs, package, board, options, *rest)

    real = placed.compile_program
    monkeypatch.setattr(placed, "compile_program", compile_program)
    if decomposing_helps:
        outcome = lower_and_run(nn.Sigmoid(), SAMPLES, tmp_path)
        assert outcome.lowered.notes == (pipeline.SIGMOID_NOTE,)
        assert sum(op.kind == "TABLE" for op in outcome.tosa_operators) > 1
    else:
        with pytest.raises(MiscompileError, match="wrong with auto"):
            lower_and_run(nn.Sigmoid(), SAMPLES, tmp_path)


def to_tosa(model, profile, **options):
    options = replace(LowerOptions(), **options)
    program = exported(model, SAMPLES)
    return pipeline.lower_to_tosa(program, as_arrays(SAMPLES), profile, options).graph


def test_float_tosa_computes_the_model():
    model, (x,) = small_network().eval(), SAMPLES[0]
    (actual,) = run_tosa(to_tosa(model, "fp"), [x.numpy()])
    np.testing.assert_allclose(actual, model(x).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_float_tosa_keeps_a_branch(sign):
    model = Function(lambda _, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    x = sign * SAMPLES[0][0]
    (actual,) = run_tosa(to_tosa(model, "fp"), [x.numpy()])
    np.testing.assert_allclose(actual, (x.sin() if x.sum() > 0 else x.cos()).numpy(), atol=1e-5)


def test_integer_tosa_takes_codes_in_the_chosen_layout():
    graph = read_graph(to_tosa(small_network(), "int", layout="nhwc", precision="a16w8"))
    assert [(value.dtype.name, value.shape) for value in (*graph.inputs, *graph.outputs)] == [
        ("INT16", (1, 8, 6, 4)),
        ("INT16", (1, 6, 4, 3)),
    ]


@pytest.mark.parametrize("profile", ["int", "fp"])
def test_tosa_output_names_what_it_cannot_express(profile):
    with pytest.raises(InputError, match="aten::cumprod in 1 "):
        to_tosa(split_network(), profile)
