"""Cuts a graph before its NonMaxSuppression, which the firmware does itself."""

from typing import Any

import onnx

from armsdk.errors import InputError
from armsdk.stages.boxes import Rules
from armsdk.stages.heads import MOST_KEPT, Suppression, changed_after_error

_SELECTIONS = (
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"),
    *("Reshape", "Shape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
)


def cut_before_nms(model: Any) -> Suppression | None:
    graph = model.graph
    found = [node for node in graph.node if node.op_type == "NonMaxSuppression"]
    if not found:
        return None
    if found[1:]:
        raise InputError("The model has several NonMaxSuppression nodes. Give one all the boxes.")
    (nms,) = found
    _check_what_follows(graph, nms)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {x.output[0]: x.attribute[0].t for x in graph.node if x.op_type == "Constant"}
    names = [*nms.input[2:], "", "", ""][:3]
    if any(name and name not in constants for name in names):
        raise InputError("The limits of NonMaxSuppression must be constants of the file.")
    most, overlap, threshold = (
        onnx.numpy_helper.to_array(constants[x]).item() if x else 0 for x in names
    )
    has_centres = any(x.name == "center_point_box" and x.i for x in nms.attribute)
    if not 0 <= threshold < 1 or most < 1:
        raise InputError("NonMaxSuppression must keep some boxes, by a threshold from 0 to 1.")
    rules = Rules(
        threshold=threshold,
        overlap=overlap,
        most=MOST_KEPT,
        most_in_class=min(most, MOST_KEPT),
        has_corners=not has_centres,
        takes_all_classes=True,
    )

    del graph.output[:]
    graph.output.extend(
        onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in nms.input[:2]
    )
    needed = set(nms.input[:2])
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            needed.update(node.input)
        else:
            del graph.node[index]
    # The specification puts y first, but only exporters of TensorFlow models do.
    is_y_first = "tf" in model.producer_name and not has_centres
    return Suppression(rules, "yx" if is_y_first else "xy", class_axis=0)


def _check_what_follows(graph: Any, nms: Any) -> None:
    """Arithmetic on the indices alone only finds the boxes."""
    indices = set(nms.output)
    values: set[str] = set()
    for node in graph.node:
        if values.intersection(node.input):
            if node.op_type not in _SELECTIONS:
                raise changed_after_error(node.op_type)
            (indices if node.op_type == "Shape" else values).update(node.output)
        elif indices.intersection(node.input):
            picks = node.op_type.startswith("Gather") and node.input[0] not in indices
            (values if picks else indices).update(node.output)
