"""ONNX files, as PyTorch's two exporters write them."""

import json
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

import armsdk
from armsdk.errors import InputError
from armsdk.model.onnx.operators import CONVERTERS
from armsdk.model.onnx.operators.registry import Converter
from armsdk.workflow.sources import load_model
from armsdk.workflow.sources.pytorch.checking import check_export
from tests.helpers import BOARDS
from tests.model.onnx.networks import (
    Assorted,
    Classifier,
    Detector,
    Encoder,
    Masked,
    Recurrent,
    export,
)

OPEN_BATCH = {0: "batch"}
WHOLE_LAYERS = {
    Classifier: {"hardswish", "linear"},
    Detector: {"silu", "upsample_nearest2d"},
    Encoder: {"gelu", "layer_norm", "linear"},
    Masked: {"scaled_dot_product_attention"},
    Recurrent: {"lstm", "gru"},
    Assorted: {"gelu", "mish", "upsample_bilinear2d"},
}


def samples(kind, count):
    return np.random.default_rng(0).standard_normal((count, *kind.shape[1:]), np.float32)


@pytest.mark.parametrize("kind", WHOLE_LAYERS)
@pytest.mark.parametrize(
    "options",
    [
        {"opset": 14, "open_axes": OPEN_BATCH},
        pytest.param({"opset": 20}, marks=pytest.mark.slow),
        pytest.param({"opset": None, "dynamo": True}, marks=pytest.mark.slow),
    ],
    ids=["opset-14", "opset-20", "dynamo"],
)
def test_the_program_is_the_module_again(kind, options, tmp_path):
    module = export(kind, tmp_path / "m.onnx", **options)
    model = load_model(tmp_path / "m.onnx")
    expected = module(*map(torch.tensor, model.example))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for actual, wanted in zip(model.run_float([model.example])[0], expected, strict=True):
        np.testing.assert_allclose(actual, wanted.detach(), atol=2e-5, strict=True)
    called = {
        node.target.overloadpacket.__name__
        for node in model.program.graph.nodes
        if hasattr(node.target, "overloadpacket")
    }
    assert called >= WHOLE_LAYERS[kind]
    assert not called & {"erf", "isnan", "sqrt", "softplus"}


def test_a_wrong_converter_breaks_the_link_to_onnx_runtime(tmp_path, monkeypatch):
    export(Detector, tmp_path / "m.onnx")
    monkeypatch.setitem(
        CONVERTERS, "LeakyRelu", Converter(lambda x, alpha: torch.nn.functional.leaky_relu(x, 0.09))
    )
    model = load_model(tmp_path / "m.onnx")
    _, check, _ = check_export(model, [[model.example]])
    assert (check.result, check.layer) == ("broken", "coarse.coarse.2.LeakyRelu")
    assert "ONNX Runtime" in check.detail
    assert "state" not in check.detail


def test_gathered_elements_may_count_from_the_end():
    gather = CONVERTERS["GatherElements"].function
    assert gather(torch.tensor([[1, 2, 3]]), torch.tensor([[-1, 0]]), axis=1).tolist() == [[3, 1]]


def check_deployment(kind, board, folder):
    export(kind, folder / "m.onnx", open_axes=OPEN_BATCH)
    report = armsdk.deploy_model(
        folder / "m.onnx", board=board, inputs=samples(kind, 8), min_sqnr=25, build_dir=folder / "b"
    )
    assert (report.verdict, report.samples, report.delegates, report.cpu_ops) == ("pass", 8, 1, ())
    assert {check.result for check in report.checks} == {"holds"}
    assert any("batch = 1" in note for note in report.notes)


def test_a_classifier_deploys(tmp_path):
    check_deployment(Classifier, BOARDS[0], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "board"), [(Detector, BOARDS[0]), (Encoder, BOARDS[1])])
def test_the_other_kinds_deploy(kind, board, tmp_path):
    check_deployment(kind, board, tmp_path)


@pytest.mark.parametrize(("kind", "codes"), [(Classifier, "QInt8"), (Detector, "QUInt8")])
def test_a_quantized_file_keeps_its_scales(kind, codes, tmp_path):
    from onnxruntime import InferenceSession, quantization

    export(kind, tmp_path / "float.onnx")
    batches = iter({"x": x[None]} for x in samples(kind, 8))
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    types = dict.fromkeys(("activation_type", "weight_type"), quantization.QuantType[codes])
    quantization.quantize_static(tmp_path / "float.onnx", tmp_path / "m.onnx", reader, **types)
    x = samples(kind, 1)
    report = armsdk.deploy_model(tmp_path / "m.onnx", inputs=x, build_dir=tmp_path / "b")
    assert report.verdict == "pass"
    assert not any("convolution" in name for name in report.cpu_ops)
    # Both give whole multiples of the file's last scale.
    theirs = InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})[-1]
    assert np.median(abs(report.device_outputs[0][-1] - theirs)) < 1e-6


def tiny_file(path, kind="Relu", shape=("batch", "length", 3), domain=""):
    ports = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in "xy"
    ]
    node = onnx.helper.make_node(kind, ["x"], ["y"], "only", domain=domain)
    graph = onnx.helper.make_graph([node], "tiny", *ports)
    onnx.save(
        onnx.helper.make_model(
            graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]
        ),
        path,
    )
    return path


@pytest.mark.parametrize(
    ("data", "shape"),
    [
        ({"calibration": np.zeros((9, 5, 3))}, (1, 5, 3)),
        ({"calibration": np.zeros((9, 2, 5, 3))}, (2, 5, 3)),
        ({"inputs": (np.zeros((4, 7, 3)),)}, (4, 7, 3)),
        ({"inputs": [(np.zeros((2, 7, 3)),)] * 3, "calibration": np.zeros((9, 5, 3))}, (2, 7, 3)),
    ],
)
def test_open_sizes_come_from_the_samples(tmp_path, data, shape):
    assert load_model(tiny_file(tmp_path / "m.onnx"), **data).input_specs[0].shape == shape


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "leaves the size 'length' open"),
        ({"kind": "NonZero"}, "NonZero (node 'only')"),
        ({"kind": "Relu", "domain": "com.vendor"}, "com.vendor.Relu"),
        ({"kind": "DynamicQuantizeLinear"}, "quantized already"),
    ],
)
def test_refusals(cli, tmp_path, settings, message):
    result = cli("deploy", tiny_file(tmp_path / "m.onnx", **settings))
    assert result.status == 2
    assert message in result.err


def test_weights_beside_the_file(cli, tmp_path):
    export(Classifier, path := tmp_path / "m.onnx")
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="m.data", size_threshold=0
    )
    assert tmp_path / "m.data" in load_model(path).dependencies.files
    facts = json.loads(cli("inspect", path, "--json", "-").out)
    assert (facts["operators"]["Conv"], facts["inputs"][0]["shape"]) == (3, [1, 3, 16, 16])
    (tmp_path / "m.data").write_bytes(bytes(10))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)
    (tmp_path / "m.data").unlink()
    with pytest.raises(InputError, match=r"m\.data, which is missing"):
        load_model(path)


def test_a_truncated_or_foreign_file_gets_one_line(cli, tmp_path):
    data = tiny_file(path := tmp_path / "m.onnx").read_bytes()
    for content in (b"", b"PK\3\4 an archive", data[:2], data[:30], data[:-6]):
        path.write_bytes(content)
        result = cli("deploy", "m.onnx")
        assert result.status == 2
        assert result.err.splitlines()[-1].startswith("Error: m.onnx is cut short or not an ONNX")
