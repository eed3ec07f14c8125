"""The quicker kernels: generated loops and top-k, which are exact, and those in float32."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import armsdk
from armsdk.generate.kernels import function
from armsdk.program.fast_kernels import has_fast_kernel
from tests.kernels.cases import Case, Draw, assert_same, make_case
from tests.kernels.device import run_on_device
from tests.kernels.generators import GENERATOR_OF, draw_case
from tests.lower.helpers import Function, normal_samples

pytestmark = [pytest.mark.xdist_group("kernels"), pytest.mark.filterwarnings("ignore::UserWarning")]

TOLERANCE = 1e-5  # Of the largest magnitude in the result, as docs/cpu-kernels.md states.


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 9), marks=pytest.mark.slow)])
def test_generated_loops_give_the_bits_of_the_general_kernels(host, monkeypatch, seeds):
    cases = [draw_case(name, seed) for name in GENERATOR_OF for seed in seeds]
    results = []
    for fewest in 1, 1 << 30:
        monkeypatch.setattr(function, "FEWEST_IN_LOOPS", fewest)
        results.append(host.run(cases))
    for case, looped, general in zip(cases, *results, strict=True):
        assert looped[0] == general[0], str(case)
        for tensor, *both in zip(case.call.outputs, looped[1], general[1], strict=True):
            one, other = map(tensor.from_bytes, both)
            # Which NaN a sum of two gives is the compiler's choice.
            assert (one.tobytes() == other.tobytes()) or (
                np.isnan(one).any() and np.array_equal(one, other, equal_nan=True)
            ), str(case)


def test_a_gather_in_loops_stops_at_an_index_out_of_range(host):
    table, indices = Draw(0).finite(2, 300), np.zeros((2, 300), np.int64)
    cases = []
    for last in 299, 300, -1:
        indices[-1, -1] = last
        cases.append(make_case("gather.out", (table, 1, indices, False), [table]))
    assert [status != 0 for status, _ in host.run(cases)] == [False, True, True]


def test_top_k_of_long_rows_with_ties_and_nan(host):
    draw = Draw(0)
    x = draw.numpy.choice(np.float32([*range(-20, 20), -0.0, np.nan, np.inf, -np.inf]), (3, 70))
    cases = [
        make_case("topk.values", (x, count, 1, largest, True), draw=draw)
        for count in (1, 5, 70)
        for largest in (True, False)
    ]
    cases += [make_case(name, (x, 1, False)) for name in ("argmax.out", "argmin.out")]
    for case, (_, outputs) in zip(cases, host.run(cases), strict=True):
        assert_same(case, outputs, exact=True)


def exact_cases():
    draw = Draw(0)
    for length in 1, 3, 16, 37, 1000:
        x = draw.finite(3, length) * 3
        masked = np.where(np.arange(length) % 3 == 1, np.float32(-np.inf), x)
        for rows in x, masked, np.where(x > 8, np.float32(np.nan), x):
            yield make_case("_softmax.out", (rows, -1, False))
        yield make_case("_log_softmax.out", (x, 1, False))
        weight, bias = (draw.maybe(draw.finite(length)) for _ in range(2))
        yield make_case("native_layer_norm.out", (x + 1000, (length,), weight, bias, 1e-5))
        weight, bias = (draw.maybe(draw.finite(6)) for _ in range(2))
        grouped = draw.finite(2, 6, length), weight, bias, 2, 6, length, 2, 1e-5
        yield make_case("native_group_norm.out", grouped)
        columns = min(length, 40)
        yield make_case("bmm.out", (draw.finite(2, 3, 50), draw.finite(2, 50, columns)))
        yield make_case("addmm.out", (draw.finite(columns), x, draw.finite(length, columns), 1, 1))


@pytest.mark.parametrize("where", ["host", "corstone-300"])
def test_fast_kernels_match_their_reference_and_stay_near_the_exact_ones(host, tmp_path, where):
    exact = list(exact_cases())
    assert all(has_fast_kernel(case.call) for case in exact)
    fast = [Case(replace(case.call, fast=True)) for case in exact]
    if where == "host":
        results = [outputs for _, outputs in host.run(fast)]
    else:
        results = run_on_device(fast, tmp_path, where)
    for case, original, outputs in zip(fast, exact, results, strict=True):
        assert_same(case, outputs, exact=True)
        expected, x = original.expected(), case.call.inputs[0]
        sizes = [np.abs(np.nan_to_num(array)).max() for array in expected]
        if len(sizes) > 1:  # The mean of a norm may cancel to nothing, so its input sets the scale.
            sizes[1] = np.abs(x.from_bytes(x.buffer.data)).max()
        for actual, wanted, size in zip(case.expected(), expected, sizes, strict=True):
            np.testing.assert_allclose(actual, wanted, 0, TOLERANCE * size, err_msg=str(case))


def test_the_option_reaches_the_device_and_the_reference(tmp_path):
    """An Ethos-U55 has no product of two 16-bit tensors, so that is left to the CPU."""
    model = Function(lambda self, x: torch.relu(x @ x.transpose(1, 2)))
    samples = normal_samples((2, 24, 16))
    options = {"board": "corstone-300", "precision": "a16w8", "max_steps": 0, "build_dir": tmp_path}
    exact, fast = (
        armsdk.deploy_model(model, calibration=samples, inputs=samples, fast_kernels=on, **options)
        for on in (False, True)
    )
    assert (exact.verdict, fast.verdict) == ("pass", "pass")
    assert fast.cpu_instructions < exact.cpu_instructions / 2
