"""The facts of a .pte or .bpte file, as `armsdk inspect` shows them."""

from pathlib import Path

from msgspec import Struct

from armsdk.boards import load_board
from armsdk.memory import plan_memory
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.plan import Port, Program
from armsdk.report.model import SCHEMA
from armsdk.spec.npu import Family
from armsdk.workflow.prepare import read_pte_file
from armsdk.workflow.reporting import cycles_estimate


class PortFacts(Struct, frozen=True, kw_only=True):
    name: str
    shape: tuple[int, ...]
    dtype: str
    layout: str | None  # Of rank-4 tensors.
    scale: float | None
    zero_point: int | None


class StreamFacts(Struct, frozen=True, kw_only=True):
    command_bytes: int
    weight_bytes: int
    scratch_bytes: int
    fast_scratch_bytes: int


class ProgramFacts(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    npu: str | None
    memory_mode: str | None
    inputs: list[PortFacts]
    outputs: list[PortFacts]
    delegates: int
    streams: list[StreamFacts]
    cpu_ops: tuple[str, ...]
    has_state: bool
    test_vectors: int
    npu_cycles_estimate: int | None
    ram_bytes: int
    sram_bytes: int


def inspect_file(path: Path) -> ProgramFacts:
    _, program, bundle = read_pte_file(path)
    ram_bytes, sram_bytes = _memory(program)
    return ProgramFacts(
        npu=program.npu,
        memory_mode=program.memory_mode,
        inputs=[_port(f"input_{index}", port) for index, port in enumerate(program.inputs)],
        outputs=[_port(f"output_{index}", port) for index, port in enumerate(program.outputs)],
        delegates=len(program.delegates),
        streams=[
            StreamFacts(
                command_bytes=len(call.stream.payload),
                weight_bytes=len(call.stream.constants),
                scratch_bytes=call.stream.scratch_size,
                fast_scratch_bytes=call.stream.fast_scratch_size,
            )
            for call in program.delegates
        ],
        cpu_ops=cpu_operator_names(program),
        has_state=program.has_state,
        test_vectors=len(bundle.inputs) if bundle else 0,
        npu_cycles_estimate=cycles_estimate(program),
        ram_bytes=ram_bytes,
        sram_bytes=sram_bytes,
    )


def _memory(program: Program) -> tuple[int, int]:
    """RAM and SRAM as planned for the Corstone system that has the program's NPU."""
    is_u85 = program.npu is not None and program.npu.family is Family.U85
    board = load_board("corstone-320" if is_u85 else "corstone-300")
    plan = plan_memory(program, board.with_npu(program.npu or board.npu.name))
    return plan.ram_bytes, plan.sram_bytes


def _port(name: str, port: Port) -> PortFacts:
    tensor, grid = port.tensor, port.quantization
    channels_last = port.layout == "nhwc" or tensor.dim_order == (0, 2, 3, 1)
    return PortFacts(
        name=name,
        shape=tensor.shape,
        dtype=str(tensor.dtype),
        layout=("nhwc" if channels_last else "nchw") if len(tensor.shape) == 4 else None,
        scale=grid.scale if grid else None,
        zero_point=grid.zero_point if grid else None,
    )
