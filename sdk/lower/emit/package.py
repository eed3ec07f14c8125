"""Serializes a lowered program as a standard .pte with Ethos-U delegates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import torch
from executorch.backends.arm.ethosu import EthosUBackend, EthosUCompileSpec
from executorch.exir import EdgeProgramManager, ExecutorchBackendConfig, schema
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.lowered_backend_module import get_lowered_submodules
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch.export import ExportedProgram

from armsdk.lower.emit.indices import guarded
from armsdk.lower.graph import internals
from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.state import state_names
from armsdk.program.delegate_blob import pack_stream
from armsdk.program.guards import GUARD_SPEC, Guard, guard_to_text
from armsdk.program.lowered import CYCLES_SPEC, FAST_SCRATCH_SPEC
from armsdk.program.reader import read_program
from armsdk.program.resident import RESIDENT_SPEC, spans_to_text
from armsdk.program.stream import Stream
from armsdk.program.writer import write_program
from armsdk.spec.npu import Npu
from armsdk.stages.spectrum_call import UNLOWERED, with_spectra_spelled_out


class PackagedStream(Protocol):
    """What a .pte records of the compiler's work on one graph."""

    @property
    def stream(self) -> Stream: ...
    @property
    def vela_cycles(self) -> int: ...
    @property
    def flags(self) -> tuple[str, ...]: ...


class Package:
    """A finished execution plan whose delegates still hold TOSA graphs."""

    def __init__(
        self, program: ExportedProgram, npu: Npu, constant_methods: Mapping[str, object]
    ) -> None:
        state = state_names(program)
        config = ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass(state)] if state else [],
            extract_delegate_segments=False,
        )
        delegates = [lowered for _, lowered, _ in get_lowered_submodules(program.graph_module)]
        reads = list(map(internals.annotation_of, delegates))
        with explained("ExecuTorch cannot write the model as a .pte"), _not_running(delegates):
            edge = EdgeProgramManager(program, dict(constant_methods), internals.UNCHECKED)
            emitted = internals.emitter_output(edge.to_executorch(config))
        self._npu = npu
        self._program = emitted.program
        self._initial_state = emitted.mutable_data
        self._plan = next(plan for plan in self._program.execution_plan if plan.name == "forward")

        # The emitter shares one entry between equal graphs, but each call is compiled by itself.
        calls = [
            instruction.instr_args
            for instruction in self._plan.chains[0].instructions
            if isinstance(instruction.instr_args, schema.DelegateCall)
        ]
        self.graphs: list[bytes] = []
        self._guards: list[Guard | None] = []
        for index, call in enumerate(calls):
            # The runtime pairs arguments with a stream's inputs by position: none may be spare.
            spare = {position for position, read in enumerate(reads[index]) if not read}
            call.args = [value for i, value in enumerate(call.args) if i not in spare]
            reference = self._plan.delegates[call.delegate_index].processed
            data = self._program.backend_delegate_data[reference.index].data
            graph, guard = guarded(data, delegates[index].original_module.graph_module)
            self.graphs.append(graph)
            self._guards.append(guard)
            call.delegate_index = index

    def serialize(self, compiled: Sequence[PackagedStream]) -> bytes:
        """The .pte with one compiled stream in place of each of `graphs`."""
        blobs = [pack_stream(graph.stream) for graph in compiled]
        distinct = list(dict.fromkeys(blobs))
        self._plan.delegates = [
            schema.BackendDelegate(
                id=EthosUBackend.__name__,
                processed=schema.BackendDelegateDataReference(
                    schema.DataLocation.INLINE, distinct.index(blob)
                ),
                compile_specs=self._compile_specs(graph, guard),
            )
            for graph, blob, guard in zip(compiled, blobs, self._guards, strict=True)
        ]
        data = [schema.BackendDelegateInlineData(blob) for blob in distinct]
        program = replace(self._program, backend_delegate_data=data)
        file = internals.PTEFile(program, self._initial_state)
        pte = bytes(internals.serialize_pte_binary(file))
        if all(operator.name != UNLOWERED for operator in self._plan.operators):
            return pte
        return write_program(with_spectra_spelled_out(read_program(pte)))

    def _compile_specs(self, graph: PackagedStream, guard: Guard | None) -> list[CompileSpec]:
        spec = EthosUCompileSpec(str(self._npu))
        spec.compiler_flags = list(graph.flags)
        resident = spans_to_text(graph.stream.resident)
        return [
            *internals.spec_as_list(spec),
            CompileSpec(CYCLES_SPEC, str(graph.vela_cycles).encode()),
            CompileSpec(FAST_SCRATCH_SPEC, str(graph.stream.fast_scratch_size).encode()),
            *([CompileSpec(RESIDENT_SPEC, resident.encode())] if resident else []),
            *([CompileSpec(GUARD_SPEC, guard_to_text(guard).encode())] if guard else []),
        ]


@contextmanager
def _not_running(delegates: Sequence[Any]) -> Iterator[None]:
    """Each of ExecuTorch's passes would run a delegate's whole graph to learn its shapes."""

    def blank_results(graph: torch.fx.Graph, *_: Any) -> list[torch.Tensor]:
        values = [node.meta["val"] for node in results_of(graph)]
        return [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype) for x in values]

    originals = [lowered.original_module for lowered in delegates]
    for original in originals:
        original.module = partial(partial, blank_results, original.graph)
    try:
        yield
    finally:
        for original in originals:
            del original.module
