"""The facts of a model file, as `armsdk inspect` shows them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from armsdk.boards import Board, load_board
from armsdk.memory import plan_memory
from armsdk.npu.timing import program_cycles
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.plan import FORWARD, Port, Program
from armsdk.program.stock_runner import stock_warnings
from armsdk.report.model import SCHEMA
from armsdk.spec.npu import Family
from armsdk.workflow.sources.files import reading


class PortFacts(Struct, frozen=True, kw_only=True):
    name: str
    shape: tuple[int | str, ...]  # An open size of an ONNX model goes by its name.
    dtype: str
    layout: str | None = None  # Of rank-4 tensors.
    scale: float | None = None
    zero_point: int | None = None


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
    vela_cycles_estimate: int | None
    ram_bytes: int
    sram_bytes: int
    warnings: tuple[str, ...] = ()  # About ExecuTorch's own runner.


class GraphFacts(Struct, frozen=True, kw_only=True):
    """Of a model that is not compiled yet."""

    schema: int = SCHEMA
    npu: None = None
    inputs: list[PortFacts]
    outputs: list[PortFacts]
    delegates: int = 0
    operators: dict[str, int]  # How many there are of each kind.
    weight_bytes: int


def tflite_facts(path: Path) -> GraphFacts:
    from armsdk.tflite.flatbuffer import read_tflite
    from armsdk.tflite.steps import Steps

    with reading(path) as data:
        file = read_tflite(data)
    graph = file.graph
    tensors = (tensor for each in file.graphs.values() for tensor in each.tensors)
    weight_bytes = sum(tensor.size for tensor in tensors if tensor.data is not None)
    steps = Steps(graph)
    inputs, outputs = (
        [Port(steps.new(t.shape, t.dtype), t.grid, "nhwc") for t in side]
        for side in (graph.inputs, graph.outputs)
    )
    return GraphFacts(
        inputs=_ports("input", inputs),
        outputs=_ports("output", outputs),
        operators=dict(Counter(operator.kind for operator in file.operators)),
        weight_bytes=weight_bytes,
    )


def onnx_facts(path: Path) -> GraphFacts:
    from armsdk.model.onnx.file import read_onnx

    file = read_onnx(path)
    inputs, outputs = (
        [
            PortFacts(name=f"{side}_{i}", shape=p.shape, dtype=str(p.dtype))
            for i, p in enumerate(ports)
        ]
        for side, ports in (("input", file.inputs), ("output", file.outputs))
    )
    return GraphFacts(
        inputs=inputs,
        outputs=outputs,
        operators=dict(Counter(node.op_type for node in file.model.graph.node)),
        weight_bytes=file.weight_bytes,
    )


def program_facts(program: Program, test_vectors: int) -> ProgramFacts:
    board = _corstone_for(program)
    memory = plan_memory(program, board)
    return ProgramFacts(
        npu=program.npu,
        memory_mode=program.memory_mode,
        inputs=_ports("input", program.inputs),
        outputs=_ports("output", program.outputs),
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
        test_vectors=test_vectors,
        warnings=() if program.packed else stock_warnings(program),
        npu_cycles_estimate=program_cycles(program, board),
        vela_cycles_estimate=program.vela_cycles,
        ram_bytes=memory.ram_bytes,
        sram_bytes=memory.sram_bytes,
    )


def _corstone_for(program: Program) -> Board:
    is_u85 = program.npu is not None and program.npu.family is Family.U85
    board = load_board("corstone-320" if is_u85 else "corstone-300")
    return board.with_npu(program.npu or board.npu.name)


def _ports(side: str, ports: Sequence[Port]) -> list[PortFacts]:
    """Each method numbers its own, as in a report."""
    methods = dict.fromkeys(port.method for port in ports)
    is_plain = list(methods) == [FORWARD]
    return [
        _port(f"{side}_{index}" if is_plain else f"{method}.{side}_{index}", port)
        for method in methods
        for index, port in enumerate(port for port in ports if port.method == method)
    ]


def _port(name: str, port: Port) -> PortFacts:
    tensor, grid = port.tensor, port.quantization
    channels_last = port.layout == "nhwc" or port.in_codes or tensor.dim_order == (0, 2, 3, 1)
    return PortFacts(
        name=name,
        shape=tensor.shape,
        dtype=str(tensor.dtype),
        layout=("nhwc" if channels_last else "nchw") if len(tensor.shape) == 4 else None,
        scale=grid.scale if grid else None,
        zero_point=grid.zero_point if grid else None,
    )
