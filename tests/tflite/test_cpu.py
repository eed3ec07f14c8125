"""TFLite operators as CPU kernels, against LiteRT's reference kernels."""

import numpy as np
import pytest

import armsdk
from armsdk.errors import InputError
from armsdk.program.reader import read_program
from armsdk.program.writer import write_program
from armsdk.reference.program import Reference
from armsdk.tflite.cpu import run_on_cpu
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.steps import Steps
from testkit.random_tflite import run_litert
from testkit.random_tflite.nets import Net
from testkit.random_tflite.operators import CASES, EXACT, SHAPE

AT_16_BITS = ["add", "average_pool", "conv", "dense_by_channel", "matmul", "mean", "mul", "pad"]


def side_by_side(names, dtype):
    """A model of these cases, and its .pte with every operator on the CPU."""
    net = Net()
    x = net.input(SHAPE, dtype)
    results = [CASES[name](net, x) for name in names]
    model = net.file(*(y for r in results for y in (r if isinstance(r, list) else [r])))
    graph = read_tflite(model).graph
    steps = Steps(graph)
    for operator in graph.operators:
        run_on_cpu(steps, operator)
    return net, model, write_program(steps.finish(None, None))


def both_results(name, dtype):
    net, model, pte = side_by_side([name], dtype)
    for sample in (net.sample() for _ in range(3)):
        actual = Reference(read_program(pte), []).run(sample)
        yield from zip(actual, run_litert(model, sample), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, "int8") for name in CASES] + [(name, "int16") for name in AT_16_BITS]
)
def test_codes(name, dtype):
    for actual, expected in both_results(name, dtype):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        allowed = 0 if name in EXACT and dtype == "int8" else 1
        assert np.abs(actual.astype(int) - expected).max() <= allowed


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_floats(name):
    for actual, expected in both_results(name, "float32"):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_the_firmware_gives_the_same_codes(tmp_path):
    net, model, pte = side_by_side(CASES, "int8")
    (tmp_path / "all.pte").write_bytes(pte)
    sample = tuple(net.sample())
    expected = tuple(run_litert(model, sample))
    report = armsdk.deploy_model(
        tmp_path / "all.pte", inputs=sample, expected=expected, build_dir=tmp_path / "build"
    )
    assert report.verdict == "pass", report.reasons


def test_a_form_without_a_kernel_is_refused_by_name():
    net = Net()
    x = net.input(SHAPE, "int8")
    y = net.add(
        "RESIZE_BILINEAR", [x, net.ints([7, 9])], net.like(x, (1, 7, 9, 4)), "ResizeBilinear"
    )
    graph = read_tflite(net.file(y)).graph
    with pytest.raises(InputError, match=r"RESIZE_BILINEAR in layer 'tensor2'.*align_corners"):
        run_on_cpu(Steps(graph), graph.operators[0])
