"""The faster conversion and retracing must give what ExecuTorch's own give."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.lowered_backend_module import get_lowered_submodules
from executorch.exir.pass_base import _ExportPassBase
from torch import nn

from armsdk.lower.emit.backend import LocatedTosaBackend
from armsdk.lower.graph.capture import blank_inputs, export
from armsdk.lower.graph.internals import UNCHECKED
from armsdk.lower.graph.retrace import _FastArmPass, _FastPass
from armsdk.lower.partition import delegate_model
from armsdk.lower.partition.partitioner import Partitioner
from armsdk.reference.tosa import run_tosa
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph, write_graph
from testkit.models import (
    MODEL_CASES,
    Elementwise,
    ResidualBlock,
    build_case,
    classifier,
    normal,
)
from tests.lower.helpers import quantize

SPEC = EthosUCompileSpec("ethos-u55-128")


def mixed_case():
    def make():
        upsample = nn.Upsample(scale_factor=2)
        layers = ResidualBlock(4, 8, 2), nn.GroupNorm(2, 8), nn.SiLU(), upsample, classifier(8, 5)
        return nn.Sequential(*layers, nn.Softmax(1))

    return build_case(make, normal(1, 4, 16, 16))


def contiguous_case():
    def make():
        return nn.Sequential(nn.Linear(8, 8), Elementwise(lambda x: x.mT.contiguous().tanh()))

    return build_case(make, normal(1, 4, 8))


CASES = [
    mixed_case,
    contiguous_case,
    *(pytest.param(case, id=name, marks=pytest.mark.slow) for name, case in MODEL_CASES.items()),
]


def quantized(case):
    return quantize(case.module, case.calibration[:2], SPEC.target).graph


def only_graph(program):
    ((_, lowered, _),) = get_lowered_submodules(program.graph_module)
    return lowered.processed_bytes


def unlabelled(data):
    """Only the fast way tracks the layers of the nodes that Arm's passes add."""
    graph = read_graph(data)
    operators = tuple(replace(operator, module="") for operator in graph.operators)
    return write_graph(replace(graph, operators=operators))


def our_graph(module):
    return only_graph(delegate_model(module, SPEC, LowerOptions(), LocatedTosaBackend).program)


@pytest.mark.parametrize("make_case", CASES)
def test_fast_retracing_changes_no_operator(make_case, monkeypatch):
    fast = unlabelled(our_graph(quantized(make_case())))
    for method in ("__init__", "_fx", "placeholder", "call_submodule"):
        monkeypatch.setattr(_FastPass, method, getattr(_ExportPassBase, method), raising=False)
    monkeypatch.delattr(_FastArmPass, "call_operator")
    assert unlabelled(our_graph(quantized(make_case()))) == fast


@pytest.mark.parametrize("make_case", CASES)
def test_conversion_to_edge_changes_no_value_and_adds_no_operator(make_case):
    module = quantized(make_case())
    program = export(copy.deepcopy(module), blank_inputs(module))
    theirs = to_edge_transform_and_lower(
        program, None, [Partitioner(SPEC, LocatedTosaBackend)], None, UNCHECKED
    )
    stock, ours = only_graph(theirs.exported_program()), our_graph(module)

    shape = read_graph(ours).inputs[0].shape
    codes = np.random.default_rng(0).integers(-128, 128, shape, dtype=np.int8)
    np.testing.assert_array_equal(run_tosa(ours, [codes]), run_tosa(stock, [codes]))
    assert len(read_graph(ours).operators) <= len(read_graph(stock).operators)
