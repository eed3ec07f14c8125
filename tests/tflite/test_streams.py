"""Command streams for .tflite models: equal to LiteRT, or found out and worked round."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile import run_vela
from armsdk.lower.tflite import segment, verify
from armsdk.lower.tflite.partition import Partition
from armsdk.lower.tflite.prepare import settled, trace
from armsdk.lower.tflite.segment import Segment
from armsdk.lower.tflite.verify import Verifier
from armsdk.npu import run_stream
from armsdk.spec.npu import Npu
from armsdk.tflite.flatbuffer import read_tflite
from benchmarks.npu_trials import settings_for
from tests.tflite.models import RELU, Net
from tests.tflite.operators import CASES, SHAPE

U55, U85 = settings_for(Npu.U55_128), settings_for(Npu.U85_256)


def traced(net, *outputs):
    file = read_tflite(net.file(*outputs))
    return file, [trace(file, net.sample()) for _ in range(4)]


def dense_with(scales):
    def build(net):
        x = net.tensor((64, 8), "int8", scales[0])
        net.inputs.append(x)
        weights = net.constant(net.rng.integers(-3, 4, (16, 8)), "int8", scales[1])
        y = net.tensor((64, 16), "int8", scales[2])
        return net.add("FULLY_CONNECTED", [x, weights, None], y, "FullyConnected")

    return build


def dense_at_16_bits(net):
    return net.dense(net.input((16, 32), "int16"), 16)


def product_at_16_bits(net):
    x, y = (net.input((1, 32, 32, 8), "int16") for _ in range(2))
    return net.add("MUL", [x, y], net.result(x, reach=16), "Mul")


def table_with_a_near_tie(net):
    net.inputs.append(net.tensor((1, 2048), "int8", 0.04505, 0))
    return net.add("LOGISTIC", net.inputs, net.tensor((1, 2048), "int8", 2**-8, -128))


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (lambda net: net.dense(net.input((256, 4), "int8"), 16), U55),
        (lambda net: net.dense(net.input((256, 4), "int8"), 16), U85),
        (dense_with([0.05, 0.02, 0.1]), U55),  # Their product in float32 lies across a tie.
        (dense_with([0.5, 0.25, 1]), U85),
        (dense_at_16_bits, U55),
        (product_at_16_bits, U85),
        (table_with_a_near_tie, U55),
    ],
)
def test_equal_to_litert_where_vela_alone_is_not(build, settings):
    net = Net()
    file, cases = traced(net, y := build(net))
    assert Segment(file.graph).steps_off(settings, cases) == 0
    plain = run_vela(file.data, settings).stream
    results = [run_stream(plain, [case[x.index].tobytes() for x in net.inputs]) for case in cases]
    assert results != [[case[y.index].tobytes()] for case in cases]


def test_a_convolution_after_a_fully_connected_layer_still_rounds_twice():
    net = Net()
    x = net.reshape(net.dense(net.input((256, 4), "int8"), 4), (1, 16, 16, 4))
    file, cases = traced(net, net.conv(x, 16, kernel=1))
    assert [Segment(file.graph).steps_off(settings, cases) for settings in (U55, U85)] == [0, 0]


def repaired(file, cases, settings):
    verifier = Verifier(Partition(settled(file.graph, cases[0])), cases)
    while True:
        stages = verifier.partition.stages(settings)
        if all(verifier.accepts(s, settings) for s in stages if isinstance(s, Segment)):
            return verifier, stages


def kinds(stages):
    return [
        [op.kind for op in s.graph.operators] if isinstance(s, Segment) else s.kind for s in stages
    ]


def chain(*names):
    net = Net()
    x = net.conv(net.input(SHAPE, "int8"), 4)
    for name in names:
        x = CASES[name](net, x)
    return net, x


def test_what_vela_refuses_runs_on_the_cpu_between_the_fewest_streams():
    net, x = chain()
    ends = [
        net.conv(CASES[name](net, x), 4, activation=RELU) for name in ("depth_to_space", "bilinear")
    ]
    verifier, stages = repaired(*traced(net, *ends), U55)
    assert kinds(stages) == [["CONV_2D"], "DEPTH_TO_SPACE", "RESIZE_BILINEAR", ["CONV_2D"] * 2]
    assert not verifier.repairs


def test_an_operator_that_vela_gets_wrong_moves_to_the_cpu(monkeypatch):
    file, cases = traced(*chain("sum"))
    verifier, stages = repaired(file, cases, U85)
    assert kinds(stages) == [["CONV_2D"], "SUM"]
    assert "SUM in layer" in verifier.repairs[0]
    monkeypatch.setattr(verify, "has_kernel", lambda _: False)
    with pytest.raises(MiscompileError, match=r"SUM in layer .* steps from LiteRT"):
        repaired(file, cases, U85)


def plant_fault(monkeypatch, is_affected):
    """Vela is given another zero point for the result of each graph that is affected."""

    def faulty(graph, family):
        if not is_affected([operator.kind for operator in graph.operators]):
            return graph
        *earlier, last = graph.operators
        moved = replace(last.output, zero_points=(last.output.zero_points[0] + 1,))
        return replace(
            graph, outputs=(moved,), operators=(*earlier, replace(last, outputs=(moved,)))
        )

    monkeypatch.setattr(segment, "for_vela", faulty)


def test_one_step_that_only_fusion_brings_is_a_fault(monkeypatch):
    plant_fault(monkeypatch, lambda kinds: kinds[-2:] == ["ABS", "CONV_2D"])
    verifier, stages = repaired(*traced(*chain("abs", "dilated")), U55)
    assert kinds(stages) == [["CONV_2D", "ABS"], ["CONV_2D"]]
    assert not verifier.unverified


def test_one_step_without_a_known_cause_is_not_verified(monkeypatch):
    plant_fault(monkeypatch, lambda kinds: kinds[-1] == "CONV_2D")
    verifier, _ = repaired(*traced(*chain()), U55)
    assert "for no known reason" in next(iter(verifier.unverified.values()))


def test_an_operator_without_a_kernel_is_refused_by_name():
    net = Net()
    x = net.input(SHAPE, "float32")
    y = net.add("CUMSUM", [x, net.ints(1)], net.like(x, SHAPE), "Cumsum")
    with pytest.raises(InputError, match="CUMSUM in layer 'tensor2'"):
        repaired(*traced(net, y), U55)


def test_shapes_that_a_file_computes_are_folded():
    """This is how Keras flattens with an open batch size, and what it stores of the result."""
    net, x = chain()
    shape = net.add("SHAPE", [x], net.tensor([4], "int32"), "Shape", outType=2)
    bounds = map(net.ints, ([0], [1], [1]))
    batch = net.add(
        "STRIDED_SLICE", [shape, *bounds], net.tensor([], "int32"), "StridedSlice", shrinkAxisMask=1
    )
    sizes = net.add("PACK", [batch, net.ints(-1)], net.tensor([2], "int32"), "Pack", valuesCount=2)
    file, cases = traced(net, net.add("RESHAPE", [x, sizes], net.like(x, [1, 1])))
    verifier, stages = repaired(file, cases, U55)
    assert kinds(stages) == [["CONV_2D", "RESHAPE"]]
    assert verifier.partition.graph.outputs[0].shape == (1, np.prod(SHAPE))
