import numpy as np
import pytest
import torch
from torch import nn

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from armsdk.reference.compare import sqnr_db
from tests.lower.helpers import IMAGE, U55, U85, Function, lower_and_run, normal_samples, seeded


def convolution():
    return seeded(lambda: nn.Conv2d(4, 3, 3))


@pytest.mark.parametrize(("board", "precision"), [(U55, "int8"), (U85, "a16w8")])
def test_quantized_nhwc_leaves_only_the_npu_and_changes_no_value(board, precision, tmp_path):
    def run(**options):
        samples = normal_samples(IMAGE)
        return lower_and_run(
            convolution(), samples, tmp_path, board, precision=precision, **options
        )

    plain, lean = run(), run(io="quantized", layout="nhwc")

    assert lean.steps == ["npu"]
    assert [op.kind for op in plain.tosa_operators].count("TRANSPOSE") == 2
    assert [op.kind for op in lean.tosa_operators].count("TRANSPOSE") == 0
    ports = (*lean.program.inputs, *lean.program.outputs)
    assert [port.tensor.shape for port in ports] == [(1, 8, 6, 4), (1, 6, 4, 3)]
    assert {port.tensor.dtype.name for port in ports} == {"int8" if board == U55 else "int16"}
    np.testing.assert_array_equal(lean.actual, plain.actual)


def test_only_rank_four_is_permuted_and_only_floats_are_quantized(tmp_path):
    model = Function(lambda s, row, x, n: (n + 1, s.conv(x), row * 2, x), conv=convolution())
    samples = [(row, x, (x * 9).int()) for row, x in normal_samples((2, 3, 5), IMAGE)]
    outcome = lower_and_run(model, samples, tmp_path, U85, io="quantized", layout="nhwc")

    def described(ports):
        return [(port.layout, port.quantization is not None) for port in ports]

    assert described(outcome.program.inputs) == [("nchw", True), ("nhwc", True), ("nhwc", False)]
    assert described(outcome.program.outputs) == [
        ("nhwc", False),
        ("nhwc", True),
        ("nchw", True),
        ("nhwc", True),
    ]
    assert outcome.sqnr_db > 35


def test_ports_that_the_cpu_handles_as_floats_stay_float_with_a_note(tmp_path):
    def half_quantized(_, x, y):
        grid = (0.04, 0, -128, 127, torch.int8)
        rounded = DEQUANTIZE(QUANTIZE(x, *grid), *grid)
        return DEQUANTIZE(QUANTIZE(rounded.abs(), *grid), *grid), y.cumprod(1)

    samples = normal_samples(IMAGE, IMAGE)
    outcome = lower_and_run(Function(half_quantized), samples, tmp_path, io="quantized")

    for ports in (outcome.program.inputs, outcome.program.outputs):
        assert [port.quantization is not None for port in ports] == [True, False]
    notes = [note.partition(":")[0] for note in outcome.lowered.notes if "float" in note]
    assert notes == ["Output 1 stays float", "Input 1 stays float"]
    exact = [[x.numpy() for x in half_quantized(None, *sample)] for sample in samples]
    assert min(map(sqnr_db, outcome.actual, zip(*exact, strict=True))) > 35
