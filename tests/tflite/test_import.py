"""Imported operators give LiteRT's very codes, in TOSA and on the NPU."""

from contextlib import suppress

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.tflite.operators import NotImportedError, import_graph
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import Family, Npu
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.flatten import flattened
from armsdk.tflite.settle import settled, traces
from armsdk.tosa import write_graph
from testkit.npu_trials import settings_for
from testkit.random_tflite import FAMILIES, random_model
from testkit.random_tflite.forms import FORMS
from testkit.random_tflite.nets import Net
from testkit.random_tflite.operators import SHAPE

U55, U85 = Npu.U55_128, Npu.U85_256
ON_THE_CPU = {"argmin", "bilinear", "div", "l2_normalization", "log_softmax", "top_k"}
ONLY_ON_U85 = {
    *("argmax_rows", "bilinear_16", "bilinear_half", "cast_bool", "div_32", "scatter", "select"),
    *("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"),
    *("logical_and", "logical_not", "logical_or", "look_up", "look_up_64"),
    *("reduce_all", "reduce_any"),
}
NOT_AT_16_BITS = {U55: {"dense_computed", "matmul", "matmul_constant"}, U85: {"dense_computed"}}


def imported(data, samples, family):
    """The graph, and cases with LiteRT's results."""
    whole = settled(flattened(read_tflite(data)), samples[0])
    part = whole.part(whole.operators)
    graph = import_graph(part, family)

    def arrays(values, tensors, ports):
        pairs = zip(tensors, ports, strict=True)
        return [values[t].ravel().view(v.dtype.numpy).reshape(v.shape) for t, v in pairs]

    cases = [
        Case(arrays(x, part.inputs, graph.inputs), arrays(x, part.outputs, graph.outputs))
        for x in traces(whole, samples)
    ]
    return graph, cases


def built(form, dtype, shape=SHAPE, seed=0, count=2):
    net = Net(seed)
    results = form(net, net.input(shape, dtype))
    data = net.file(*(results if isinstance(results, list) else [results]))
    return data, [net.sample() for _ in range(count)]


def assert_equal_in_tosa(graph, cases):
    for case in cases:
        for actual, wanted in zip(
            run_tosa(write_graph(graph), case.inputs), case.expected, strict=True
        ):
            np.testing.assert_array_equal(actual.view(wanted.dtype), wanted)


@pytest.mark.parametrize("npu", [U55, U85])
@pytest.mark.parametrize(
    "dtype", ["int8", *(pytest.param(x, marks=pytest.mark.slow) for x in ("uint8", "int16"))]
)
def test_every_form_runs_on_the_npu_and_equals_litert(dtype, npu):
    left, ran = set(), set()
    for name, form in FORMS.items():
        with suppress(InputError):  # LiteRT has not every form for every type.
            try:
                graph, cases = imported(*built(form, dtype), npu.family)
                is_right = not repair(prevent(graph, npu), settings_for(npu), cases).fault
            except NotImportedError:
                is_right = False
            (ran if is_right else left).add(name)
    known = ON_THE_CPU | (ONLY_ON_U85 if npu is U55 else set())
    assert left <= known | (NOT_AT_16_BITS[npu] if dtype == "int16" else set())
    assert len(ran) > 90


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_every_form_equals_litert_in_tosa(dtype):
    count = 0
    for name in sorted(FORMS.keys() - ON_THE_CPU - NOT_AT_16_BITS[U85]):
        try:
            found = imported(*built(FORMS[name], dtype, count=1), Family.U85)
        except InputError:
            continue
        assert_equal_in_tosa(*found)
        count += 1
    assert count > 110


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, "int16") for name in ("logistic", "tanh", "exp", "leaky_relu", "abs", "relu6")),
        *(
            (name, dtype)
            for name in ("softmax", "add", "mul", "prelu")
            for dtype in ("int8", "int16")
        ),
        ("squared_difference", "int8"),
    ],
)
@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 12))]
)
def test_rare_ties_round_as_in_litert(name, dtype, seed):
    assert_equal_in_tosa(
        *imported(*built(FORMS[name], dtype, (1, 4096, 8, 4), seed, 1), Family.U55)
    )


@pytest.mark.parametrize("scales", [(0.05, 0.02, 0.1), (0.5, 0.25, 1), (0.5, 0.25, 0.75)])
def test_a_fully_connected_layer_takes_ties_away_from_zero(scales):
    def dense(net, _):
        net.inputs.append(x := net.tensor((64, 8), "int8", scales[0]))
        weights = net.constant(net.rng.integers(-3, 4, (16, 8)), "int8", scales[1])
        y = net.tensor((64, 16), "int8", scales[2])
        return net.add("FULLY_CONNECTED", [x, weights, None], y, "FullyConnected")

    assert_equal_in_tosa(*imported(*built(dense, "int8"), Family.U55))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)])
def test_random_operators_equal_litert_on_the_npu(family, seeds):
    for seed in seeds:
        model, npu = random_model(family, seed), (U55, U85)[seed % 2]
        graph, cases = imported(model.model, model.samples, npu.family)
        assert not repair(prevent(graph, npu), settings_for(npu), cases).fault, seed
