""".tflite files with state, loops, float weights or several graphs, against LiteRT."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import armsdk
from armsdk.errors import InputError
from armsdk.workflow.sources import load_model
from testkit.random_tflite import run_in_order, run_litert, stateful
from testkit.random_tflite.nets import Net
from tests.helpers import BOARDS


def saved(model, folder):
    (folder / "m.tflite").write_bytes(model)
    return folder / "m.tflite"


@pytest.mark.parametrize(
    ("make", "board"),
    list(
        zip(
            [stateful.variables, stateful.lstm, stateful.svdf, stateful.loop],
            BOARDS * 2,
            strict=True,
        )
    ),
)
def test_the_device_follows_litert_over_a_sequence_and_a_reset(make, board, tmp_path):
    net, model = make("int8")
    samples = [tuple(net.sample()) for _ in range(6)]
    expected = run_in_order(model, samples)
    assert len(np.unique(expected[-1][0])) > 16
    options = {"board": board, "max_steps": 0, "build_dir": tmp_path / "b"}
    with armsdk.open_device(saved(model, tmp_path), inputs=[samples], **options) as device:
        assert (device.report.verdict, bool(device.report.delegates)) == ("pass", True)
        for _ in range(2):
            device.reset()
            np.testing.assert_array_equal([device.run(*x) for x in samples], expected)


@pytest.mark.parametrize("make", [stateful.variables, stateful.lstm, stateful.loop])
def test_a_float_file_is_read_as_litert_runs_it(make, tmp_path):
    net, model = make("float32")
    samples = [tuple(net.sample()) for _ in range(4)]
    module = load_model(saved(model, tmp_path)).program.module()
    for sample, expected in zip(samples, run_in_order(model, samples), strict=True):
        actual = module(*map(torch.tensor, sample))
        np.testing.assert_allclose(tree_leaves(actual)[0], expected[0], atol=1e-5)


@pytest.mark.parametrize("weights", ["float16", "int8"])
def test_narrow_weights_of_a_float_file_are_quantized_anew(weights, tmp_path):
    net = Net()
    x, codes = net.input((1, 32), "float32"), net.rng.integers(-127, 128, (32, 32))
    if weights == "float16":
        narrow = net.constant(codes / 512, weights)
        w = net.add("DEQUANTIZE", [narrow], net.tensor(codes.shape, "float32"))
    else:
        w = net.constant(codes, weights, 1 / 512)
    y = net.add("FULLY_CONNECTED", [x, w, None], net.like(x, x.shape), "FullyConnected")
    data = [tuple(net.sample()) for _ in range(20)]
    report = armsdk.deploy_model(
        saved(net.file(y), tmp_path), calibration=data, inputs=data[:4], build_dir=tmp_path / "b"
    )
    assert (report.verdict, report.delegates, report.cpu_ops) == ("pass", 1, ())
    assert "LiteRT" in report.checks[0].detail
    np.testing.assert_allclose(report.device_outputs[0][0], data[0][0] @ codes.T / 512, atol=0.08)


def test_the_served_signature_is_deployed_and_not_the_first_graph(tmp_path):
    alone, net = Net(), Net()
    model = alone.file(alone.dense(alone.input((1, 32), "int8"), 32))
    served = net.graph(net.dense(net.input((1, 32), "int8"), 32))
    both = net.file(net.dense(net.input((1, 32), "int8"), 32), served=served)
    sample = tuple(alone.sample())
    report = armsdk.deploy_model(saved(both, tmp_path), inputs=sample, build_dir=tmp_path / "b")
    assert report.verdict == "pass"
    assert np.array_equal(report.device_outputs[0][0], run_litert(model, sample)[0])
    assert not np.array_equal(report.device_outputs[0][0], run_litert(both, sample)[0])


def test_a_loop_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="more than 1,024 turns"):
        armsdk.lower_model(
            saved(stateful.loop("int8", 1025)[1], tmp_path), build_dir=tmp_path / "b"
        )
