"""Cuts a file before its TFLite_Detection_PostProcess, which the firmware does itself."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from armsdk.errors import InputError
from armsdk.stages.boxes import Rules
from armsdk.stages.heads import MOST_KEPT, Suppression
from armsdk.tflite.mending import kind_of

_POST_PROCESS = b"TFLite_Detection_PostProcess"


def cut_before_post_processing(model: Any) -> Suppression | None:
    """Takes a model in the schema's own classes."""
    graph, codes = model.subgraphs[0], model.operatorCodes
    found = [x for x in graph.operators or () if codes[x.opcodeIndex].customCode == _POST_PROCESS]
    if not found:
        return None
    writers = {
        index: x
        for x in graph.operators
        for index in x.outputs
        if kind_of(codes[x.opcodeIndex]) in ("DEQUANTIZE", "QUANTIZE")
    }

    def unconverted(index: int) -> int:
        """A converter puts conversions around this operator, which computes in float."""
        return unconverted(int(writers[index].inputs[0])) if index in writers else index

    last = found[0]
    if found[1:] or not set(map(unconverted, graph.outputs)) <= set(last.outputs):
        raise InputError("TFLite_Detection_PostProcess must come once, and give all the outputs.")
    boxes, scores, anchors = (
        int(writers[i].inputs[0])
        if i in writers and graph.tensors[i].type == schema.TensorType.FLOAT32
        else int(i)
        for i in last.inputs
    )
    settings = flexbuffers.Loads(bytes(last.customOptions))
    is_regular = bool(settings.get("use_regular_nms"))
    if not is_regular and settings.get("max_classes_per_detection", 1) != 1:
        raise InputError("TFLite_Detection_PostProcess must give one class for each box.")
    x, y, width, height = (1 / settings[f"{side}_scale"] for side in "xywh")
    rules = Rules(
        threshold=max(0, settings["nms_score_threshold"] - 1e-7),  # It passes an equal score.
        overlap=settings["nms_iou_threshold"],
        most=min(settings["max_detections"], MOST_KEPT),
        most_in_class=settings.get("detections_per_class") if is_regular else None,
        size_curve="exponential",
        gains=(x, y, width, height),
        takes_all_classes=is_regular,
        across_classes=not is_regular,
    )
    priors = _reals(model, graph.tensors[anchors]).reshape(-1, 4)[:, [1, 0, 3, 2]]

    graph.outputs, needed, kept = [boxes, scores], {boxes, scores}, []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    graph.operators, model.signatureDefs = kept[::-1], None
    codes[last.opcodeIndex] = schema.OperatorCodeT()
    return Suppression(rules, "yx", class_count=settings["num_classes"], priors=priors)


def _reals(model: Any, tensor: Any) -> Any:
    kinds = schema.TensorType
    dtype = {kinds.FLOAT32: "f4", kinds.FLOAT16: "f2", kinds.UINT8: "u1", kinds.INT8: "i1"}[
        tensor.type
    ]
    values = np.frombuffer(bytes(model.buffers[tensor.buffer].data), dtype).astype(np.float64)
    grid = tensor.quantization
    return values if dtype[0] == "f" else (values - grid.zeroPoint[0]) * grid.scale[0]
