"""Bad data stops a kernel with a status, and a bad call is refused before any C is written."""

import dataclasses

import numpy as np
import pytest

from armsdk.errors import DeviceError, InputError
from armsdk.generate.kernels import MissingKernelError, bind_kernel, has_kernel
from armsdk.program.plan import KernelCall, Tensor
from tests.kernels.cases import Case, Draw, constant, make_case, temporary
from tests.kernels.device import program_of, start
from tests.kernels.generators import GENERATOR_OF, draw_case

pytestmark = [pytest.mark.xdist_group("kernels"), pytest.mark.filterwarnings("ignore::UserWarning")]

KERNEL_ERROR = 6
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def bind(call):
    return bind_kernel(call, "step")


def indexing_cases(position):
    index, row = np.array([position]), TABLE[:1]
    return [
        make_case("embedding.out", (TABLE, index, -1, False, False), [row]),
        make_case("index_select.out", (TABLE, 0, index), [row]),
        make_case("index.Tensor_out", (TABLE, [index]), [row]),
        make_case("index_put.out", (TABLE, [index], row, False), [TABLE]),
        make_case("gather.out", (TABLE, 0, index[None], False), [row[:, :1]]),
        make_case("scatter.src_out", (TABLE, 0, index[None], row), [TABLE]),
        make_case("scatter_add.out", (TABLE, 0, index[None], row), [TABLE]),
    ]


def test_an_index_out_of_range_is_an_error(host):
    cases = [case for n in (4, -5, 2**32, -(2**63), 2**63 - 1) for case in indexing_cases(n)]
    assert {status for status, _ in host.run(cases)} == {KERNEL_ERROR}


def test_only_advanced_indexing_counts_from_the_end(host):
    cases = indexing_cases(-1)
    accepted = [c.call.operator for c, r in zip(cases, host.run(cases), strict=True) if r[0] == 0]
    assert accepted == ["aten::index", "aten::index_put"]


def divisions(x, y):
    names = ("floor_divide.out", "remainder.Tensor_out", "fmod.Tensor_out")
    calls = [(name, (x, y)) for name in names] + [("div.out_mode", (x, y, "trunc"))]
    return [make_case(name, arguments, [x]) for name, arguments in calls]


def test_integer_division_by_zero_is_an_error_and_overflow_wraps(host):
    least = np.array([-(2**63)])
    results = host.run(divisions(least, np.array([0])) + divisions(least, np.array([-1])))
    assert [status for status, _ in results] == [KERNEL_ERROR] * 4 + [0] * 4
    wrapped, zero = [least.tobytes()], [bytes(8)]
    assert [outputs for _, outputs in results[4:]] == [wrapped, zero, zero, wrapped]


def test_a_bad_index_fails_one_inference_of_the_firmware(tmp_path):
    index = temporary(np.array([0]))
    call = KernelCall("aten::embedding", "out", (constant(TABLE), index), (temporary(TABLE[:1]),))
    with start(program_of([call], [index]), tmp_path) as device:
        assert device.infer([np.int64(3).tobytes()]).outputs == (TABLE[3].tobytes(),)
        with pytest.raises(DeviceError, match="CPU operator"):
            device.infer([np.int64(4).tobytes()])


def test_updating_in_place_copies_nothing_first(host):
    state = constant(TABLE)
    arguments = (state, (constant(np.array([2])),), constant(np.float32([[7, 8, 9]])), False)
    case = Case(KernelCall("aten::index_put", "out", arguments, (state,)))
    assert "copy.c" not in bind(case.call).files
    assert host.run([case]) == [(0, [case.expected()[0].tobytes()])]


def test_every_float16_survives_a_round_trip_and_ties_go_to_even(host):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = np.sort(halves[~np.isnan(halves)])
    singles = halves.astype(np.float32)
    between = np.float32([*(singles[1:-2] + singles[2:-1]) / 2, 65519.9, 65520, 1e30])
    with np.errstate(over="ignore"):
        pairs = [(halves, singles), (singles, halves), (between, between.astype(np.float16))]
    cases = [make_case("_to_copy.out", (source, False, None), [out]) for source, out in pairs]
    assert host.run(cases) == [(0, [out.tobytes()]) for _, out in pairs]


def test_an_operator_without_a_kernel_is_refused_by_name():
    call = make_case("lgamma.out", (TABLE,)).call
    with pytest.raises(MissingKernelError, match=r"aten::lgamma\.out.*armsdk_kernel_aten_lgamma"):
        bind(call)
    assert not has_kernel("aten::lgamma")
    assert has_kernel("aten::add")
    assert has_kernel("aten::add", "Scalar_out")
    assert not has_kernel("aten::max", "other")


def test_a_case_without_a_kernel_is_refused_by_name():
    call = make_case("index.Tensor_out", (TABLE, [TABLE > 3])).call
    with pytest.raises(MissingKernelError, match=r"aten::index\.Tensor_out with a mask"):
        bind(call)


def damage(draw, value):
    if isinstance(value, Tensor) and draw.random() < 0.9:
        shape = list(value.shape)
        if shape and draw.flag():
            shape[draw.randrange(len(shape))] = draw.randint(0, 6)
        elif draw.flag():
            shape = draw.shape()
        return constant(draw.array([value.dtype, value.dtype, "int8", "float32"], tuple(shape)))
    if isinstance(value, tuple) and value and draw.random() < 0.8:
        index = draw.randrange(len(value))
        return (*value[:index], damage(draw, value[index]), *value[index + 1 :])
    numbers = [0, -1, 1, 2, 9, 2**31, -(2**63), 2**63 - 1, 0.5, np.nan, np.inf, True]
    return draw.choice([*numbers, None, "x); *(int *)0 = (1", (), (2,), constant(TABLE)])


def test_a_damaged_call_is_refused_or_stays_inside_its_tensors(host):
    accepted = []
    for name in GENERATOR_OF:
        draw = Draw(name)
        for seed in range(8):
            call = draw_case(name, seed).call
            if draw.random() < 0.7:
                call = dataclasses.replace(call, arguments=damage(draw, call.arguments))
            else:
                call = dataclasses.replace(call, outputs=damage(draw, call.outputs))
            if isinstance(call.arguments, tuple) and is_tensor_list(call.outputs):
                try:
                    bind(call)
                except InputError:
                    continue
                accepted.append(Case(call))
    assert len(accepted) > 100
    assert {status for status, _ in host.run(accepted)} <= {0, KERNEL_ERROR}


def is_tensor_list(value):
    return isinstance(value, tuple) and value and all(isinstance(item, Tensor) for item in value)
