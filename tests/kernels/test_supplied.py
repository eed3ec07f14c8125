"""Kernels that a user supplies in C."""

from pathlib import Path

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.generate.kernels import MissingKernelError, supplied_kernels
from tests.kernels.cases import assert_same, make_case
from tests.kernels.device import program_of, start

pytestmark = pytest.mark.xdist_group("kernels")

LGAMMA = Path(__file__).with_name("lgamma.c")
ECHO = r"""
#include <string.h>
#include "armsdk_kernel.h"
armsdk_status armsdk_kernel_my_echo(const armsdk_call *call) {
    const armsdk_argument *a = call->arguments;
    const armsdk_tensor *listed = a[4].as.items[1].as.tensor;
    const double seen[] = {
        call->argument_count, call->output_count, strcmp(call->overload, "out"),
        a[0].as.integer, a[1].as.real, strcmp(a[2].as.text, "\"caf\303\251\" \\"),
        a[3].as.items[1].as.integer, a[4].count, a[4].as.items[0].kind == ARMSDK_ARGUMENT_NONE,
        listed->rank, listed->shape[1], listed->dim_order[1], ((int16_t *)listed->data)[5],
    };
    memcpy(call->outputs[0].data, seen, sizeof seen);
    return ARMSDK_OK;
}
"""


def test_the_documented_example_runs_in_firmware(tmp_path):
    case = make_case("lgamma.out", (np.float32([0.5, 1, 4.25, 30]),))
    program = program_of([case.call])
    with pytest.raises(MissingKernelError, match="aten::lgamma"):
        start(program, tmp_path)
    with start(program, tmp_path, kernel_sources=[LGAMMA]) as device:
        assert_same(case, device.infer([]).outputs)
    assert LGAMMA.read_text() in (LGAMMA.parents[2] / "docs" / "cpu-kernels.md").read_text()


def test_its_error_stops_the_inference(host):
    case = make_case("lgamma.out", (np.int32([1]),))
    assert host.run([case], [LGAMMA])[0][0] == 6


def test_every_kind_of_argument_arrives(host, tmp_path):
    source = tmp_path / "echo.c"
    source.write_text(ECHO)
    tensors = [None, np.arange(6, dtype=np.int16).reshape(2, 3)]
    case = make_case("my::echo.out", (-7, 0.1, '"café" \\', (4, 9), tensors), [np.empty(13)])
    [(_, [output])] = host.run([case], [source])
    assert np.frombuffer(output).tolist() == [5, 1, 0, -7, 0.1, 0, 9, 2, 1, 2, 3, 1, 5]


def test_only_definitions_count(tmp_path):
    source = tmp_path / "kernels.c"
    source.write_text(
        "/* armsdk_kernel_a_comment(void) { */\n"
        "armsdk_status armsdk_kernel_a_declared(const armsdk_call *call);\n"
        "armsdk_status\narmsdk_kernel_a_defined (const armsdk_call *call)\n{ return 0; }\n"
    )
    assert supplied_kernels([source]) == {"armsdk_kernel_a_defined"}


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.c"):
        supplied_kernels([tmp_path / "absent.c"])
