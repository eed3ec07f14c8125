"""Operators that are compiled into one command stream."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from armsdk.lower.compile.vela import CompiledGraph, VelaError, VelaSettings, run_vela
from armsdk.lower.tflite.prepare import Values
from armsdk.lower.tflite.rounding import rounded_as_litert
from armsdk.lower.tflite.scaling import for_vela
from armsdk.lower.tflite.tables import litert_tables, with_tables
from armsdk.npu import StreamError, run_stream
from armsdk.program.plan import Array
from armsdk.reference.compare import BEYOND_ANY_TOLERANCE
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import Graph


@dataclass(frozen=True, eq=False)
class Segment:
    graph: Graph
    _results: dict[VelaSettings, CompiledGraph | VelaError] = field(default_factory=dict)

    def compile(self, settings: VelaSettings) -> CompiledGraph:
        """Run Vela, once for each setting."""
        if settings not in self._results:
            try:
                self._results[settings] = self._compile(settings)
            except VelaError as error:
                self._results[settings] = error
        result = self._results[settings]
        if isinstance(result, VelaError):
            raise result
        return result

    def _compile(self, settings: VelaSettings) -> CompiledGraph:
        compiled = run_vela(write_tflite(for_vela(self.graph, settings.npu.family)), settings)
        stream, graph = compiled.stream, self.graph
        for places, tensors in (stream.inputs, graph.inputs), (stream.outputs, graph.outputs):
            if [place.size for place in places] != [tensor.size for tensor in tensors]:
                raise VelaError("it changed the inputs or outputs.")
        stream = replace(stream, constants=with_tables(stream.constants, self._tables))
        return rounded_as_litert(replace(compiled, stream=stream), graph)

    @cached_property
    def _tables(self) -> list[Array]:
        return litert_tables(self.graph)

    def run(self, settings: VelaSettings, values: Values) -> Values:
        """Its outputs on the NPU model."""
        inputs = [values[tensor.index].tobytes() for tensor in self.graph.inputs]
        outputs = run_stream(self.compile(settings).stream, inputs)
        # Bytes, not truth values: a bool that is stored as 255 is wrong.
        return {
            t.index: np.frombuffer(data, np.uint8 if t.dtype == np.bool_ else t.dtype).reshape(
                t.shape
            )
            for t, data in zip(self.graph.outputs, outputs, strict=True)
        }

    def steps_off(self, settings: VelaSettings, cases: Sequence[Values]) -> int:
        """The furthest that it is from what the cases hold. Only codes have steps."""
        furthest = 0
        for values in cases:
            try:
                results = self.run(settings, values)
            except (StreamError, VelaError):
                return BEYOND_ANY_TOLERANCE
            for tensor in self.graph.outputs:
                actual, expected = results[tensor.index], values[tensor.index]
                if tensor.grid:
                    difference = np.abs(actual.astype(np.int64) - expected)
                    furthest = max(furthest, int(difference.max(initial=0)))
                elif actual.tobytes() != expected.tobytes():
                    return BEYOND_ANY_TOLERANCE
        return furthest
