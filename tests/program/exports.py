"""Small .pte files, made by ExecuTorch itself."""

import functools
import struct
import warnings

import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir import ExecutorchBackendConfig, schema, to_edge
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.scalar_type import ScalarType

from armsdk.program.delegate_blob import pack_stream
from armsdk.program.stream import Stream, StreamTensor
from armsdk.spec.npu import Npu


class Views(torch.nn.Module):
    """Views of an input, a result and a weight, with enough steps for offsets to be reused."""

    def __init__(self):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.weight = torch.nn.Parameter(torch.randn(12, generator=generator))
        self.bias = torch.nn.Parameter(torch.randn(4, generator=generator))

    def forward(self, x, index):
        y = (x.view(4, 3) @ self.weight.view(3, 4) + self.bias).relu()
        z = y.view(2, 8).sigmoid().tanh().exp()
        left, right = z.split(4, dim=1)
        largest, where = (left * right).max(dim=1)
        joined = torch.cat([left, y[:2]])[:, index]
        return joined.view(-1), largest, where, torch.nn.functional.gelu(z, approximate="tanh")


class Streaming(torch.nn.Module):
    def __init__(self, flat=False):
        super().__init__()
        self.flat = flat
        self.register_buffer("total", torch.arange(4.0))
        self.register_buffer("history", torch.ones(3, 4))

    def forward(self, x, index):
        self.total.add_(x)
        self.history[index] = self.total.view(1, 4)
        return (self.history.view(12) if self.flat else self.history) * 2, self.total


def export(model, inputs, dynamic_shapes=None, constant_methods=None, **config):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
        edge = to_edge(exported, constant_methods=constant_methods)
        return edge.to_executorch(ExecutorchBackendConfig(**config))


def stream_for(npu=Npu.U85_256, output=StreamTensor(1, 16, (1, 1, 1, 1, 2, 3), 1)):  # noqa: B008
    """A stream whose only command is to stop."""
    words = (1, npu.config_word, 0, 5, 5, 5, 1 << 16 | 2, 0xFFFF0000)
    source = StreamTensor(1, 0, (1, 1, 1, 1, 2, 3), 1)
    return Stream(b"COP1" + struct.pack("<8I", *words), b"weights", 32, 0, (source,), (output,))


def planned(offset, shape=(2, 3)):
    return schema.EValue(
        schema.Tensor(
            scalar_type=ScalarType.CHAR,
            storage_offset=0,
            sizes=list(shape),
            dim_order=list(range(len(shape))),
            requires_grad=False,
            layout=0,
            data_buffer_idx=0,
            allocation_info=schema.AllocationDetails(1, offset, 0),
            shape_dynamism=schema.TensorShapeDynamism.STATIC,
        )
    )


def delegated(blobs=None, specs=None, backend="EthosUBackend", values=None, named=None, **options):
    """A chain of delegates, in which the one at index i reads value i and writes the next."""
    blobs = blobs or [pack_stream(stream_for())]
    specs = {"compile_flags": "--memory-mode=Sram_Only"} if specs is None else specs
    indices = range(len(blobs))
    calls = [schema.Instruction(schema.DelegateCall(i, [i, i + 1])) for i in indices]
    values = values or [planned(16 * i) for i in range(len(blobs) + 1)]
    method = schema.ExecutionPlan(
        name="forward",
        container_meta_type=schema.ContainerMetadata("", ""),
        values=values,
        inputs=[0],
        outputs=[len(values) - 1],
        chains=[schema.Chain([], [], calls, None)],
        operators=[],
        delegates=[
            schema.BackendDelegate(
                backend,
                schema.BackendDelegateDataReference(schema.DataLocation.INLINE, i),
                [CompileSpec(key, value.encode()) for key, value in specs.items()],
            )
            for i in indices
        ],
        non_const_buffer_sizes=[0, 256],
    )
    program = schema.Program(
        version=0,
        execution_plan=[method],
        constant_buffer=[],
        backend_delegate_data=[schema.BackendDelegateInlineData(blob) for blob in blobs],
        segments=[],
        constant_segment=schema.SubsegmentOffsets(0, []),
    )
    return bytes(serialize_pte_binary(PTEFile(program, named_data=named), **options))


VIEWS_INPUTS = (torch.linspace(-1, 1, 12), torch.tensor([3, 0]))


@functools.cache
def views_export():
    return export(Views(), VIEWS_INPUTS)


def bundle(exported, cases):
    suite = MethodTestSuite("forward", [MethodTestCase(*case) for case in cases])
    return serialize_from_bundled_program_to_flatbuffer(BundledProgram(exported, [suite]))
