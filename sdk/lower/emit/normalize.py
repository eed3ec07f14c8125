"""Writes the TOSA of armsdk::normalize."""

from typing import Any

import numpy as np
import tosa_serializer
from executorch.backends.arm.operators.node_visitor import NodeVisitor, register_node_visitor
from executorch.backends.arm.tosa.mapping import TosaArg
from torch.fx import Node

from armsdk.lower.norm.fixed_point import FixedPoint
from armsdk.lower.norm.recipe import Norm, normalize
from armsdk.lower.norm.rms import rms_normalize
from armsdk.tosa import DType, Operator, Value


@register_node_visitor
class NormalizeVisitor(NodeVisitor):  # type: ignore[misc]
    target = "armsdk.normalize.default"

    def define_node(
        self, node: Node, tosa_graph: Any, inputs: list[TosaArg], output: TosaArg
    ) -> None:
        layout, weight, bias = (argument.special for argument in inputs[1:4])
        source = node.meta["input_qparams"][0]
        result = next(iter(node.meta["output_qparams"].values()))
        norm = Norm(
            gain=np.reshape(weight, layout[1:3]) / result.scale,
            offset=np.reshape(bias, layout[1:3]) / result.scale + result.zp,
            eps=inputs[4].number / source.scale**2,
        )
        ops = FixedPoint()
        codes = ops.input(DType(int(output.dtype)), output.shape)
        if len(inputs) > 5 and node.args[5]:
            normalized = rms_normalize(ops, codes, source.zp, inputs[5].special, norm)
        else:
            normalized = normalize(ops, codes, layout, norm)
        names = {codes: inputs[0].name, normalized: output.name}
        for operator in ops.operators:
            for value in (*operator.inputs, operator.output):
                if value not in names:
                    names[value] = f"{output.name}_part{len(names)}"
                    _declare(tosa_graph, value, names[value])
            self._serialize_operator(
                node,
                tosa_graph,
                getattr(tosa_serializer.Op, operator.kind),
                [names[value] for value in operator.inputs],
                [names[operator.output]],
                _attribute(operator),
            )


def _declare(tosa_graph: Any, value: Value, name: str) -> None:
    dtype = tosa_serializer.DType(value.dtype.value)
    if value.data is None:
        tosa_graph.currRegion.currBasicBlock.addTensor(name, list(value.shape), dtype)
    else:
        tosa_graph.addConst(list(value.shape), dtype, value.data, name=name)


def _attribute(operator: Operator) -> Any:
    fields = dict(operator.attributes)
    if operator.kind == "RESCALE":
        fields["rounding_mode"] = tosa_serializer.RoundingMode(fields["rounding_mode"].value)
    if operator.kind in ("MINIMUM", "MAXIMUM"):
        fields["nan_mode"] = tosa_serializer.NanPropagationMode.PROPAGATE
    attribute = tosa_serializer.TosaSerializerAttribute()
    getattr(attribute, operator.kind.title().replace("_", "") + "Attribute")(**fields)
    return attribute
