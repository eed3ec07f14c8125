"""Each kind of head: known boxes are found where they were put, also by the firmware."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec, quantized
from armsdk.program.plan import Quantization
from armsdk.spec.stages import Detector, read_stage
from armsdk.stages.box_call import with_boxes
from armsdk.stages.boxes import Rules, listed
from armsdk.stages.heads import Outputs, find_head
from armsdk.stages.matching import agreement, are_same
from testkit.stage_programs import passing_through, run_on_simulator

SIZE = (64, 32)
PRIORS = np.tile([0.5, 0.5, 0.25, 0.5], (40, 1))


def head_of(text, shapes, anchors=None, classes=None, peak=None):
    settings = read_stage(Detector, "--detect", text)
    anchors = np.array(settings.anchors) if settings.anchors else anchors
    return find_head(Outputs(shapes, settings, anchors, SIZE, classes, lambda _: peak), None)


def filled(shape, value, *entries):
    array = np.full(shape, value, np.float32)
    for place, values in entries:
        array[place] = values
    return array


ALL, LOG2 = slice(None), np.log(2)
SURE = 1 / (1 + np.exp(-4))
# The settings, the model's outputs, and the one box that they hold.
HEADS = [
    (
        "yolov8",
        [filled((1, 24, 50), 0, ((0, slice(4), 7), [20, 10, 8, 4]), ((0, 9, 7), 0.9))],
        [16, 8, 24, 12, 0.9, 5],
    ),
    (
        "yolov5",
        [filled((1, 50, 8), 0, ((0, 33), [20, 10, 8, 4, 0.5, 0.1, 0.2, 0.8]))],
        [16, 8, 24, 12, 0.4, 2],
    ),
    (
        "yolov5,anchors=4,6,10,12",
        [
            filled((1, 1, 2, 4, 6), -9),
            filled((1, 6, 4, 8), -9, ((0, ALL, 1, 2), [0, 0, 0, 0, 4, 4])),
        ],
        [18, 9, 22, 15, SURE**2, 0],
    ),
    (
        "yolov3,anchors=4 6 10 12",
        [filled((1, 4, 8, 14), -9, ((0, 1, 2, slice(7, 14)), [0, 0, LOG2, 0, 4, -9, 4]))],
        [10, 6, 30, 18, SURE**2, 1],
    ),
    (
        "ssd",
        [
            filled((1, 40, 20), 0, ((0, 3, 2), 0.7)),
            filled((1, 40, 4), 0, ((0, 3), [0.25, 0.5, 0.5, 1])),
        ],
        [16, 16, 32, 32, 0.7, 2],
    ),
    (
        "ssd,yx,background=false",
        [
            filled((1, 40, 4), 0, ((0, 3), [0, 5, 0, 5 * LOG2])),
            filled((1, 40, 2), 0, ((0, 3, 0), 0.7)),
        ],
        [24, 8, 56, 24, 0.7, 0],
    ),
    (
        "fomo",
        [filled((1, 4, 8, 3), 0, ((0, 1, slice(2, 4), 2), [0.6, 0.8]))],
        [16, 8, 32, 16, 0.8, 2],
    ),
    (
        "yunet",
        [
            filled((1, n, k), 0, *[((0, 5), v)] * (n == 8))
            for k, v in ((1, 0.9), (1, 0.4), (4, [0.5, 0.25, 0, -LOG2]))
            for n in (32, 8, 2)
        ],
        [16, 16, 32, 24, 0.6, 0],
    ),
    (
        "blazeface",
        [
            filled((1, 112, 16), 0, ((0, 70, slice(4)), [1, -1, 6, 4])),
            filled((1, 112, 1), -9, ((0, 70), 4)),
        ],
        [22, 5, 28, 9, SURE, 0],
    ),
]
NAMES = [text for text, *_ in HEADS]


def for_outputs(text, outputs):
    return head_of(text, [x.shape for x in outputs], PRIORS if "yx" in text else None)


@pytest.mark.parametrize(("text", "outputs", "box"), HEADS, ids=NAMES)
def test_the_box_is_found(text, outputs, box):
    np.testing.assert_allclose(listed(for_outputs(text, outputs).boxes(outputs)), [box], atol=1e-4)


def test_the_surer_box_suppresses_only_its_own_class():
    table = filled(
        (1, 6, 20), 0, ((0, slice(4), slice(4)), [[20, 21, 22, 40], [10] * 4, [8] * 4, [8] * 4])
    )
    table[0, 4, [0, 1, 3]], table[0, 5, 2] = [0.5, 0.6, 0.3], 0.4
    found = listed(head_of("yolov8", [table.shape]).boxes([table]))
    np.testing.assert_allclose(found[:, [0, 4, 5]], [[17, 0.6, 0], [18, 0.4, 1], [36, 0.3, 0]])
    assert len(listed(head_of("yolov8,most=2", [table.shape]).boxes([table]))) == 2


def crowded(text, outputs, dtype):
    """A program of that head, with codes that hold many boxes and many ties."""
    head, random = for_outputs(text, outputs), np.random.default_rng(0)
    reach = 1 if head.rules.score_curve == "linear" else 4
    limits = np.iinfo("int16" if dtype == "float32" else dtype)
    grid = Quantization(reach / limits.max, 3, limits.min, limits.max)
    codes = [quantized(random.uniform(-reach, reach, x.shape), grid) for x in outputs]
    reals = [(x - 3).astype(np.float32) * np.float32(grid.scale) for x in codes]
    specs = [
        TensorSpec(x.shape, np.dtype(dtype), None if dtype == "float32" else grid) for x in codes
    ]
    stored = reals if dtype == "float32" else [x.astype(dtype) for x in codes]
    assert len(listed(head.boxes(reals))) > 1
    return with_boxes(passing_through(specs), head), stored, head.boxes(reals)


def test_the_plain_c_finds_the_same_under_the_sanitizers(host):
    cases, expected = [], []
    for text, outputs, _ in HEADS:
        for dtype in ("int8", "uint8", "float32"):
            program, stored, answer = crowded(text, outputs, dtype)
            (call,) = program.kernels
            data = {
                port.tensor.buffer: x.tobytes()
                for port, x in zip(program.inputs, stored, strict=True)
            }
            tensors = tuple(
                replace(x, buffer=replace(x.buffer, data=data[x.buffer])) for x in call.inputs
            )
            cases.append(
                SimpleNamespace(call=replace(call, arguments=(tensors, call.arguments[1])))
            )
            expected.append(answer)
    for case, (_, outputs), answer in zip(cases, host.run(cases), expected, strict=True):
        rows, count, _ = map(type(case.call.outputs[0]).from_bytes, case.call.outputs, outputs)
        assert are_same((rows, count), answer)


@pytest.mark.parametrize(("index", "dtype"), [(0, "int8"), (1, "int8"), (4, "int8"), (3, "int16")])
def test_helium_finds_the_same(index, dtype, tmp_path):
    program, stored, answer = crowded(*HEADS[index][:2], dtype)
    assert are_same(run_on_simulator(program, [stored], tmp_path)[0][0], answer)


def answer(*rows):
    return np.array(rows, np.float32).reshape(-1, 6), np.array([len(rows)])


def test_lists_are_compared_as_sets():
    a, b, moved = [0, 0, 9, 9, 0.9, 0], [20, 0, 29, 9, 0.9, 0], [1, 0, 10, 9, 0.8, 0]
    assert are_same(answer(a, b), answer(b, a))
    assert not any(are_same(answer(a, b), x) for x in (answer(a), answer(a, a), answer(moved, b)))
    counts = agreement([answer(moved, [*b[:5], 1])], [answer(a, b)], Rules())
    assert (counts.wanted, counts.found, counts.clear_unmatched) == (2, 1, 2)


@pytest.mark.parametrize(
    ("text", "shapes", "classes", "message"),
    [
        ("yolov8", [(1, 10)], None, r"yolov8 head has one table.*gives \[1, 10\]"),
        ("yolov8", [(1, 7, 50)], 2, "names 2 classes, but the head has 3"),
        ("yolov3,anchors=1,2,3,4", [(1, 4, 8, 13)], None, r"2 times 5 numbers.*\[1, 4, 8, 13\]"),
        ("ssd", [(1, 9, 4), (1, 8, 2)], None, r"two outputs.*\[1, 9, 4\], \[1, 8, 2\]"),
        ("threshold=0.3", [(1, 7, 50)], None, "needs the kind"),
        ("yolo8", [], None, "yolov8"),
        ("yolov8,treshold=0.3", [], None, "threshold"),
        ("yolov8,threshold=30", [], None, "< 1.0 - at `threshold`"),
    ],
)
def test_refusals(text, shapes, classes, message):
    with pytest.raises(InputError, match=message):
        head_of(text, shapes, classes=classes)
