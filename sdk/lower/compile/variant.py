"""A graph together with all that was done to it, or to Vela, to get a right stream."""

from dataclasses import dataclass, replace
from functools import cached_property

from armsdk.lower.compile.vela import CompiledGraph, Feature, VelaError, VelaSettings, run_vela
from armsdk.npu.overlaps import safely_ordered
from armsdk.program.stream import SCRATCH_REGION, Stream, StreamTensor
from armsdk.tosa import Graph, Operator, Value, without_unused_inputs, write_graph

_ALIGNMENT = 16
_STREAM_RANK = 6
_LARGE_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class Variant:
    graph: Graph
    # Vela is told that these are outputs too, so it must store them and cannot fuse across them.
    pinned: tuple[Value, ...] = ()
    disabled: tuple[Feature, ...] = ()
    repairs: tuple[str, ...] = ()

    @cached_property
    def source(self) -> Graph:
        """The graph as Vela gets it."""
        graph = self.graph
        pinned = [v for v in self.pinned if v in graph.producers and v not in graph.outputs]
        return without_unused_inputs(replace(graph, outputs=(*graph.outputs, *pinned)))

    @cached_property
    def tosa(self) -> bytes:
        return write_graph(self.source)

    @property
    def is_large(self) -> bool:
        """Each run of Vela then takes so long that only the settings that it needs are tried."""
        return len(self.tosa) > _LARGE_BYTES

    @cached_property
    def _results(self) -> dict[VelaSettings, CompiledGraph | VelaError]:
        return {}

    def compile(self, settings: VelaSettings) -> CompiledGraph:
        """Run Vela, once for each setting. The stream has exactly the graph's own interface."""
        settings = settings.without(*self.disabled)
        if settings not in self._results:
            try:
                compiled = run_vela(self.tosa, settings)
                ordered = safely_ordered(compiled.stream)
                self._results[settings] = replace(
                    compiled,
                    stream=self._restore(ordered),
                    is_reordered=ordered is not compiled.stream,
                )
            except VelaError as error:
                self._results[settings] = error
        result = self._results[settings]
        if isinstance(result, VelaError):
            raise result
        return result

    def _restore(self, stream: Stream) -> Stream:
        """Hide the pinned values, and make room for the inputs that nothing reads."""
        source = self.source
        if (len(stream.inputs), len(stream.outputs)) != (len(source.inputs), len(source.outputs)):
            raise VelaError("it changed the number of inputs or outputs.")
        places = dict(zip(source.inputs, stream.inputs, strict=True))
        end = stream.scratch_size
        for value in self.graph.inputs:
            if value not in places:
                shape = (1,) * (_STREAM_RANK - len(value.shape)) + value.shape
                start = end + -end % _ALIGNMENT
                places[value] = StreamTensor(SCRATCH_REGION, start, shape, value.dtype.bits // 8)
                end = start + places[value].size
        return replace(
            stream,
            scratch_size=end,
            inputs=tuple(places[value] for value in self.graph.inputs),
            outputs=stream.outputs[: len(self.graph.outputs)],
        )

    def usage_by_operator(self, compiled: CompiledGraph) -> dict[Operator, int]:
        operators = dict(enumerate(self.source.operators, len(self.source.constants)))
        return {operators[i]: size for i, size in compiled.operator_usage.items() if i in operators}

    def module_at(self, index: int) -> str:
        """Vela counts the constants among the operators."""
        position = index - len(self.source.constants)
        return self.source.operators[position].module if position >= 0 else ""
