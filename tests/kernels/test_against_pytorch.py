"""Every kernel, on random calls, against PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest

from armsdk.generate.kernels import kernel_names
from armsdk.generate.kernels.registry import BINDERS
from tests.kernels.cases import assert_same
from tests.kernels.device import run_on_device
from tests.kernels.generators import GENERATOR_OF, draw_case

pytestmark = [pytest.mark.xdist_group("kernels"), pytest.mark.filterwarnings("ignore::UserWarning")]

EXAMPLES = 12


def run_examples(host, seeds):
    cases = {(name, seed): draw_case(name, seed) for name in GENERATOR_OF for seed in seeds}
    return dict(
        zip(cases, zip(cases.values(), host.run(list(cases.values())), strict=True), strict=True)
    )


def check(name, case, status, outputs):
    assert status == 0, str(case)
    assert_same(case, outputs, exact="quantize" in name)


@pytest.fixture(scope="module")
def results(host):
    return run_examples(host, range(EXAMPLES))


def test_every_kernel_has_a_generator():
    names = {
        f"{op.removeprefix('aten::')}.{overload}" for op in BINDERS for overload in BINDERS[op]
    }
    # Our own have no twin in PyTorch, and are held to LiteRT and to their definitions.
    assert {name for name in names if not name.startswith("armsdk::")} == set(GENERATOR_OF)


def test_the_manual_lists_every_kernel():
    manual = (Path(__file__).parents[2] / "docs" / "cpu-kernels.md").read_text()
    table = manual[manual.index("| Group |") : manual.index("A mask works")]
    assert set(re.findall(r"`(\w+)`", table)) == {
        name.split("::")[1] for name in kernel_names() if not name.startswith("armsdk::")
    }


@pytest.mark.parametrize("name", GENERATOR_OF)
def test_on_the_host(results, name):
    for seed in range(EXAMPLES):
        case, (status, outputs) = results[name, seed]
        check(name, case, status, outputs)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(EXAMPLES, EXAMPLES + 100, 20))
def test_many_more_on_the_host(host, first):
    for (name, _), (case, result) in run_examples(host, range(first, first + 20)).items():
        check(name, case, *result)


def test_the_comparison_notices_one_wrong_element(results):
    case, (_, [output]) = results["convolution.out", 0]
    bits = np.frombuffer(output, np.int32).copy()
    bits[np.abs(bits.view(np.float32)).argmax()] += 3
    with pytest.raises(AssertionError):
        assert_same(case, [bits.tobytes()])


def test_working_in_double_keeps_the_meaning_of_each_operator(results):
    """The reference is also PyTorch as a model runs it, but for rounding and the order of ties."""
    for (name, _), (case, _) in results.items():
        tensors = case.call.inputs + case.call.outputs
        if case.native is None or any(tensor.dtype == np.float16 for tensor in tensors):
            continue
        count = 1 if name.startswith(("topk", "sort")) else None
        for expected, native in zip(case.expected()[:count], case.native[:count], strict=True):
            # float32 itself is unreliable on extreme values, which overflow or lose their digits.
            if expected.dtype.kind != "f" or all(map(is_moderate, case.call.inputs)):
                np.testing.assert_allclose(expected, native, 1e-3, 1e-3, err_msg=str(case))


def is_moderate(tensor):
    return (np.abs(tensor.from_bytes(tensor.buffer.data).astype(float)) < 100).all()


@pytest.mark.parametrize(
    ("board", "seeds"),
    [
        ("corstone-320", [0]),
        ("corstone-300", [1, 2]),
        *(pytest.param("corstone-300", range(n, n + 4), marks=pytest.mark.slow) for n in (3, 7)),
    ],
)
def test_through_firmware(tmp_path, board, seeds):
    """This is the Arm compiler, newlib's libm and 32-bit pointers."""
    cases = [draw_case(name, seed) for name in GENERATOR_OF for seed in seeds]
    for case, outputs in zip(cases, run_on_device(cases, tmp_path, board), strict=True):
        check(case.call.operator, case, 0, outputs)
