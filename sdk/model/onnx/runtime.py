"""ONNX Runtime on the user's own graph, which is the top of the chain of checks."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnxruntime

from armsdk.errors import InputError
from armsdk.model.onnx.file import OnnxFile, first_line
from armsdk.program.plan import Array, Sample

_ONLY_FATAL = 4


class OnnxRuntime:
    def __init__(self, file: OnnxFile) -> None:
        self._file = file
        self._session = _open(file.model)

    def reset(self) -> None:
        """An ONNX model has no state."""

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        feeds = {
            port.name: np.asarray(x) for port, x in zip(self._file.inputs, sample, strict=True)
        }
        try:
            results = (self._opened if seen else self._session).run(None, feeds)
        except Exception as error:  # Its errors have no base class of their own.
            raise InputError(f"ONNX Runtime cannot run the model: {first_line(error)}") from error
        count = len(self._file.outputs)
        for result in results[count:]:
            if seen and isinstance(result, np.ndarray):
                seen(result)
        return tuple(results[:count])

    @cached_property
    def _opened(self) -> Any:
        """A session that gives every tensor, after the outputs."""
        model = copy.deepcopy(self._file.model)
        given = {"", *(port.name for port in self._file.outputs)}
        names = [name for node in model.graph.node for name in node.output if name not in given]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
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
