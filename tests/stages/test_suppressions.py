"""Models that end in a suppression of their own, against the runtimes that define it."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from flatbuffers import flexbuffers
from onnx import helper, numpy_helper

import armsdk
from armsdk.errors import InputError
from armsdk.stages.boxes import listed, overlaps
from testkit.random_tflite import run_litert
from testkit.random_tflite.nets import Net
from tests.lower.helpers import Function

COUNT, SIDE = 16, 4


def device_boxes(model, x, folder, **options):
    report = armsdk.deploy_model(model, inputs=(x,), build_dir=folder / "b", **options)
    assert (report.verdict, report.cpu_ops[-1]) == ("pass", "armsdk::boxes"), report.reasons
    return listed(report.device_outputs[0])


@pytest.mark.parametrize("is_regular", [False, True])
def test_tflite_detection_postprocess(is_regular, tmp_path):
    net = Net()
    x = net.input((1, SIDE, SIDE, 3), "int8")
    scores = net.add("LOGISTIC", [net.conv(x, 3)], net.tensor(x.shape, "int8", 1 / 256, -128))
    parts = net.reshape(net.conv(x, 4), (1, COUNT, 4)), net.reshape(scores, (1, COUNT, 3))
    reals = [net.add("DEQUANTIZE", [part], net.tensor(part.shape, "float32")) for part in parts]
    priors = net.constant(
        net.rng.uniform([0.4, 0.4, 0.1, 0.15], [0.6, 0.6, 0.2, 0.3], (COUNT, 4)), "float32"
    )
    results = [net.tensor(shape, "float32") for shape in ((1, 6, 4), (1, 6), (1, 6), (1,))]
    net.add("TFLite_Detection_PostProcess", [*reals, priors], results)
    settings = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "detections_per_class": 4,
        "num_classes": 2,
    }
    settings |= {
        "use_regular_nms": is_regular,
        "nms_score_threshold": 0.5,
        "nms_iou_threshold": 0.3,
    }
    net.set_custom_options(
        flexbuffers.Dumps(
            settings | {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
        )
    )
    (path := tmp_path / "m.tflite").write_bytes(net.file(*results))
    (sample,) = net.sample()
    boxes, labels, sure, count = (y[0] for y in run_litert(path.read_bytes(), [sample]))
    expected = np.column_stack([(boxes[:, [1, 0, 3, 2]] * SIDE).clip(0, SIDE), sure, labels])[
        : int(count)
    ]
    assert len(expected) > 2
    np.testing.assert_allclose(
        sorted(device_boxes(path, sample, tmp_path).tolist()), sorted(expected.tolist()), atol=1e-4
    )


def candidates():
    """Corners in pixels and two scores for each. Any rounding keeps the same three."""
    rows = np.zeros((1, COUNT, 6), np.float32)
    rows[0, :4] = [
        [2, 2, 12, 12, 0.9, 0],
        [3, 2, 13, 12, 0.7, 0],
        [20, 4, 30, 9, 0, 0.8],
        [2, 3, 12, 13, 0, 0.6],
    ]
    return rows


def nms_file(path, scaled=False):
    constants = {
        "sizes": [4, 2],
        "most": [5],
        "overlap": np.float32([0.5]),
        "least": np.float32([0.4]),
        "last": 2,
        "gain": np.float32(2),
    }
    nodes = [
        helper.make_node("Split", ["x", "sizes"], ["boxes", "rows"], axis=2),
        helper.make_node("Transpose", ["rows"], ["scores"], perm=[0, 2, 1]),
        helper.make_node(
            "NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["kept"]
        ),
        helper.make_node("Gather", ["kept", "last"], ["indices"], axis=1),
        helper.make_node("Gather", ["boxes", "indices"], ["found"], axis=1),
        helper.make_node(
            *(("Mul", ["found", "gain"]) if scaled else ("Identity", ["found"])), ["y"]
        ),
    ]
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", (1, COUNT, 6)), ("y", None))
    ]
    stored = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", *ports, stored)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


def test_onnx_non_max_suppression(tmp_path):
    path, x = nms_file(tmp_path / "m.onnx"), candidates()
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(
        device_boxes(path, x, tmp_path, precision="a16w8")[:, :4], expected[0], atol=0.01
    )


def test_arithmetic_on_the_kept_boxes_is_not_dropped(tmp_path):
    with pytest.raises(InputError, match="applies Mul to what"):
        armsdk.deploy_model(nms_file(tmp_path / "m.onnx", scaled=True), build_dir=tmp_path / "b")


@pytest.fixture(scope="module")
def nms():
    """torchvision's operator, or one with its name and meaning."""
    if not hasattr(torch.ops.torchvision, "nms"):

        @torch.library.custom_op("torchvision::nms", mutates_args=())
        def suppress(
            dets: torch.Tensor, scores: torch.Tensor, iou_threshold: float
        ) -> torch.Tensor:
            kept = []
            for index in scores.argsort(descending=True).tolist():
                kept += [index] * all(
                    overlaps(dets[kept].numpy(), dets[index].numpy()) <= iou_threshold
                )
            return torch.tensor(kept, dtype=torch.long)

        @suppress.register_fake
        def _(dets, *_):
            return dets.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)

    return torch.ops.torchvision.nms


@pytest.mark.parametrize("by_class", [False, True])
def test_torchvision_nms(nms, by_class, tmp_path):
    def forward(_, x):
        scores, labels = x[0, :, 4:].max(1)
        passes = scores > 0.4
        boxes, scores, labels = x[0, :, :4][passes], scores[passes], labels[passes]
        apart = boxes + (labels.to(boxes) * (boxes.max() + 1))[:, None] if by_class else boxes
        kept = nms(apart, scores, 0.5)
        return boxes[kept], scores[kept], labels[kept]

    x, model = candidates(), Function(forward)
    expected = np.column_stack(model(torch.tensor(x)))
    assert len(expected) == 2 + by_class
    np.testing.assert_allclose(
        device_boxes(model, x, tmp_path, precision="a16w8"), expected, atol=0.01
    )
