"""Single ONNX nodes in their less usual forms, against ONNX Runtime and onnx's own cases."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from armsdk.errors import InputError
from armsdk.workflow.sources import load_model

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.standard_normal((1, 2, 8, 8), np.float32)
STEPS = RANDOM.standard_normal((3, 1, 4), np.float32)
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 2, 2], "ceil_mode": 1}


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


# The operator, its opset, its operands, of which the first is the model's input, and attributes.
FORMS = [
    ("MaxPool", 17, [IMAGE], POOL),
    ("AveragePool", 17, [IMAGE], POOL),
    ("Resize", 10, [IMAGE, np.float32([1, 1, 0.6, 0.6])], {"mode": "nearest"}),
    ("ReduceL1", 18, [IMAGE], {"noop_with_empty_axes": 1}),
    ("ReduceSumSquare", 18, [IMAGE], {"noop_with_empty_axes": 1}),
    ("TopK", 17, [IMAGE.round(), ints(5)], {}),
    ("Slice", 17, [IMAGE, ints(-100), ints(-200), ints(3), ints(-1)], {}),
    (
        "LSTM",
        17,
        [STEPS, floats(1, 8, 4), floats(1, 8, 2)],
        {"hidden_size": 2, "activations": ["Sigmoid", "Tanh", "Tanh"]},
    ),
    ("GRU", 17, [STEPS, floats(1, 6, 4), floats(1, 6, 2), floats(1, 12)], {"hidden_size": 2}),
    (
        "ConvTranspose",
        17,
        [IMAGE, floats(2, 2, 3, 3)],
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    ),
    ("GroupNormalization", 18, [IMAGE, floats(1), floats(1)], {"num_groups": 1}),
    ("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 2.0]}),
]


def model_of(nodes, opset, x, constants, outputs):
    first = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", [first], outputs, stored)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


def port(name, dtype=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, None)


def read(model, folder, inputs):
    onnx.save(model, folder / "m.onnx")
    return load_model(folder / "m.onnx").run_float([tuple(inputs)])[0]


def assert_like_onnx_runtime(model, folder, x):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    for actual, wanted in zip(read(model, folder, [x]), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("kind", "opset", "operands", "attributes"), FORMS, ids=[x[0] for x in FORMS]
)
def test_a_form(kind, opset, operands, attributes, tmp_path):
    constants = {f"c{index}": value for index, value in enumerate(operands[1:])}
    outputs = [port("y"), *[port("indices", onnx.TensorProto.INT64)] * (kind == "TopK")]
    node = helper.make_node(kind, ["x", *constants], [y.name for y in outputs], **attributes)
    model = model_of([node], opset, operands[0], constants, outputs)
    assert_like_onnx_runtime(model, tmp_path, operands[0])


@pytest.mark.parametrize("size", [12, 13])
def test_an_if_on_shapes_is_folded(size, tmp_path):
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(kind, ["x"], [side])], side, [], [port(side)]
        )
        for side, kind in (("then", "Relu"), ("else", "Neg"))
    }
    nodes = [
        helper.make_node("Size", ["x"], ["count"]),
        helper.make_node("Equal", ["count", "size"], ["fits"]),
        helper.make_node("If", ["fits"], ["y"], **branches),
    ]
    model = model_of(nodes, 17, STEPS, {"size": np.array(size)}, [port("y")])
    assert_like_onnx_runtime(model, tmp_path, STEPS)


@pytest.mark.slow
def test_none_of_onnx_s_own_cases_is_misread(tmp_path):
    """A case may be refused. Its inputs but the first become constants, as in a model."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    right, wrong = 0, []
    for case in cases:
        graph, (inputs, expected) = case.model.graph, case.data_sets[0]
        if not inputs or not all(
            isinstance(x, np.ndarray | np.generic) for x in (*inputs, *expected)
        ):
            continue
        if graph.node[0].op_type == "NonMaxSuppression":
            continue  # The firmware gives boxes for it, not indices: see test_suppressions.py.
        for value, array in zip(graph.input[1:], inputs[1:], strict=True):
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        try:
            actual = read(case.model, tmp_path, [np.asarray(inputs[0])])
        except InputError:
            continue
        agree = len(actual) == len(expected) and all(
            x.shape == y.shape and np.allclose(x, y, 2e-3, 1e-5, equal_nan=True)
            for x, y in zip(actual, expected, strict=True)
        )
        right += agree
        wrong += [case.name] * (not agree)
    assert not wrong
    assert right > 800
