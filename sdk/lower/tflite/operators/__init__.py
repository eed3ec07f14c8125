"""TFLite operators as TOSA, each with the integer arithmetic of LiteRT's reference kernel."""

from armsdk import tosa
from armsdk.lower.tflite.operators import (  # noqa: F401  They fill IMPORTS.
    elementwise,
    layers,
    movement,
    recurrent,
    reductions,
    resize,
    softmax,
    unary,
)
from armsdk.lower.tflite.operators.importer import IMPORTS, Importer
from armsdk.spec.npu import Family
from armsdk.tflite.graph import Subgraph
from armsdk.tflite.rules import UNSUPPORTED_FORM


class NotImportedError(Exception):
    """Says why an operator has no form for the NPU."""


def import_graph(graph: Subgraph, family: Family) -> tosa.Graph:
    """Its inputs and outputs have the bytes of the file's tensors."""
    try:
        importer = Importer(graph, family)
        for operator in graph.operators:
            if operator.kind not in IMPORTS:
                raise ValueError("the NPU has no such operator")
            importer.module = operator.layer
            results = IMPORTS[operator.kind](importer, operator, *operator.inputs)
            listed = results if isinstance(results, list) else [results]
            for tensor, result in zip(operator.outputs, listed, strict=True):
                importer[tensor] = result
        imported = importer.finish_with(graph.outputs)
    except UNSUPPORTED_FORM as error:
        raise NotImportedError(str(error)) from error
    if family is not Family.U85 and any(map(_needs_u85, imported.operators)):
        raise NotImportedError("only an Ethos-U85 runs it")
    return imported


def _needs_u85(operator: tosa.Operator) -> bool:
    has_truth = any(x.dtype is tosa.DType.BOOL for x in (*operator.inputs, *operator.outputs))
    return has_truth or operator.kind in ("GATHER", "INTDIV", "SCATTER")
