"""ONNX Runtime on the user's own graph, which is the top of the chain of checks."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnxruntime

from armsdk.errors import InputError
from armsdk.model.onnx.file import OnnxFile, first_line
from armsdk.model.onnx.quantized import as_signed
from armsdk.program.plan import Array, Sample

_ONLY_FATAL = 4


class OnnxRuntime:
    def __init__(self, file: OnnxFile, settings: Mapping[str, Array], flat: Any) -> None:
        """`settings` are the fixed inputs, and `flat` is the graph of the branches taken."""
        self._file, self._settings, self._flat = file, settings, flat
        self._session = _open(file.original)

    def reset(self) -> None:
        """An ONNX model has no state."""

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        names = [port.name for port in self._file.inputs if port.name not in self._settings]
        feeds = {**dict(zip(names, map(np.asarray, sample), strict=True)), **self._settings}
        try:
            outputs = self._session.run(None, feeds)
            inner = self._opened.run(None, feeds) if seen else []
        except Exception as error:  # Its errors have no base class of their own.
            raise InputError(f"ONNX Runtime cannot run the model: {first_line(error)}") from error
        for result in inner:
            if seen and isinstance(result, np.ndarray):
                seen(result)
                if result.dtype in (np.uint8, np.uint16):  # We hold such codes as signed ones.
                    seen(as_signed(result))
        return tuple(outputs)

    @cached_property
    def _opened(self) -> Any:
        """A session that gives every tensor."""
        model = copy.deepcopy(self._file.model)
        graph, stored = model.graph, {tensor.name for tensor in model.graph.initializer}
        del graph.node[:], graph.output[:]
        graph.node.extend(self._flat.node)
        graph.initializer.extend(x for x in self._flat.initializer if x.name not in stored)
        names = (name for node in graph.node if node.op_type != "Constant" for name in node.output)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name)
        return _open(model)


def _open(model: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot load the model: {first_line(error)}") from error
