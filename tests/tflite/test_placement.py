"""Which operators of a .tflite run where, and what is caught on the way."""

from dataclasses import replace

import numpy as np
import pytest

import armsdk
from armsdk.boards import load_board
from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile import variant
from armsdk.lower.tflite import lower_tflite
from armsdk.lower.tflite.operators.importer import IMPORTS
from armsdk.program.reader import read_program
from armsdk.spec.options import LowerOptions
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.flatten import flattened
from armsdk.tflite.settle import settled
from armsdk.tosa import read_graph, rewrite, write_graph
from testkit.random_tflite.forms import FORMS
from testkit.random_tflite.nets import RELU, Net
from testkit.random_tflite.operators import SHAPE


def chain(*names, seed=0):
    net = Net(seed)
    x = net.conv(net.input(SHAPE, "int8"), 4)
    for name in names:
        x = FORMS[name](net, x)
    return net, x


def lowered(net, *outputs, folder, board="corstone-300"):
    sample = tuple(net.sample())
    graph = settled(flattened(read_tflite(net.file(*outputs))), sample)
    return lower_tflite(graph, [sample], load_board(board), LowerOptions(), folder)


def layers_by_stream(result):
    return [len({op.module for op in read_graph(x.tosa).operators}) for x in result.delegates]


def test_what_the_npu_lacks_runs_on_the_cpu_between_the_fewest_streams(tmp_path):
    net, x = chain()
    names = "l2_normalization", "bilinear"
    ends = [net.conv(FORMS[name](net, x), 4, activation=RELU) for name in names]
    result = lowered(net, *ends, folder=tmp_path)
    assert [op.name for op in result.cpu_operators] == ["L2_NORMALIZATION", "RESIZE_BILINEAR"]
    assert (layers_by_stream(result), result.repairs) == ([1, 2], ())


def test_what_vela_refuses_runs_on_the_cpu(tmp_path):
    result = lowered(*chain("argmax_rows"), folder=tmp_path)
    (operator,) = result.cpu_operators
    assert (operator.name, layers_by_stream(result)) == ("ARG_MAX", [1])
    assert "Vela cannot compile it" in operator.reason


def test_an_operator_that_vela_gets_wrong_moves_to_the_cpu(monkeypatch, tmp_path):
    def reverse_tables(graph, operator, builder):
        if operator.kind == "TABLE":
            value, table = operator.inputs
            return builder.add("TABLE", [value, replace(table, data=table.data[::-1])])
        return None

    run = variant.run_vela
    monkeypatch.setattr(
        variant,
        "run_vela",
        lambda tosa, settings: run(
            write_graph(rewrite(read_graph(tosa), reverse_tables)), settings
        ),
    )
    result = lowered(*chain("elu"), folder=tmp_path)
    (operator,) = result.cpu_operators
    assert (operator.name, result.unverified) == ("ELU", ())
    assert "Vela miscompiles it" in operator.reason


def test_a_wrong_import_breaks_the_tosa_link_by_even_one_step(monkeypatch, tmp_path):
    def one_step_off(b, operator, *inputs):
        output = replace(operator.output, zero_points=(operator.output.zero_point + 1,))
        return right(b, replace(operator, outputs=(output,)), *inputs)

    right = IMPORTS["MUL"]
    monkeypatch.setitem(IMPORTS, "MUL", one_step_off)
    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path / "cache"))
    net, x = chain("mul_constant")
    (path := tmp_path / "m.tflite").write_bytes(net.file(x))
    with pytest.raises(MiscompileError, match=r"MUL in layer 'tensor5' is 1 step") as failure:
        armsdk.lower_model(path, build_dir=tmp_path / "build")
    assert "Blame: tosa" in str(failure.value)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_ports_keep_the_bytes_of_the_file(dtype, tmp_path):
    net = Net()
    x = net.conv(net.input(SHAPE, dtype), 4)
    ends = [x, *(FORMS[name](net, x) for name in ("argmax_64", "look_up_64", "less"))]
    (path := tmp_path / "m.tflite").write_bytes(net.file(*ends))
    report = armsdk.deploy_model(path, max_steps=0, build_dir=tmp_path / "build")
    assert (report.verdict, report.cpu_ops) == ("pass", ())
    assert [check.result for check in report.checks] == ["unchecked", "holds", "holds", "holds"]
    assert [x.dtype.name for x in report.device_outputs[0]] == [dtype, "int64", dtype, "bool"]


def test_an_operator_without_a_kernel_is_refused_by_name(tmp_path):
    net = Net()
    x = net.input(SHAPE, "float32")
    y = net.add("CUMSUM", [x, net.ints(1)], net.like(x, SHAPE), "Cumsum")
    with pytest.raises(InputError, match="CUMSUM in layer 'tensor2'"):
        lowered(net, y, folder=tmp_path)


def test_shapes_that_a_file_computes_are_folded(tmp_path):
    """This is how Keras flattens with an open batch size, and what it stores of the result."""
    net, x = chain()
    shape = net.add("SHAPE", [x], net.tensor([4], "int32"), "Shape", outType=2)
    bounds = map(net.ints, ([0], [1], [1]))
    batch = net.add(
        "STRIDED_SLICE", [shape, *bounds], net.tensor([], "int32"), "StridedSlice", shrinkAxisMask=1
    )
    sizes = net.add("PACK", [batch, net.ints(-1)], net.tensor([2], "int32"), "Pack", valuesCount=2)
    result = lowered(net, net.add("RESHAPE", [x, sizes], net.like(x, [1, 1])), folder=tmp_path)
    program = read_program(result.pte)
    assert (len(program.steps), program.outputs[0].tensor.shape) == (1, (1, np.prod(SHAPE)))
