"""Programs that ExecuTorch exports mean the same after reading."""

import numpy as np
import pytest
import torch
from executorch.exir import schema
from executorch.exir._serialize._program import _program_to_flatbuffer, deserialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

from armsdk.errors import InputError
from armsdk.program.plan import Quantization, Storage
from armsdk.program.reader import read_program
from armsdk.program.tensor_types import SCALAR_TYPES
from armsdk.reference.program import Reference
from tests.kernels.device import start
from tests.program.exports import VIEWS_INPUTS, Streaming, Views, export, views_export

pytestmark = pytest.mark.xdist_group("reader")

STREAMING_INPUTS = [(torch.tensor([1.0, -2, 3, n]), torch.tensor([n % 3])) for n in range(4)]


class Function(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def assert_runs_like(program, model, samples):
    reference = Reference(program, [])
    for sample in samples:
        actual = reference.run(tuple(tensor.numpy() for tensor in sample))
        for got, wanted in zip(actual, model(*sample), strict=True):
            np.testing.assert_allclose(got, wanted.detach().numpy(), rtol=1e-5, atol=1e-5)


def test_views_alias_their_base_and_reused_offsets_do_not():
    program = read_program(views_export().buffer)
    assert_runs_like(program, Views(), [VIEWS_INPUTS])
    written = [tensor.buffer for step in program.steps for tensor in step.outputs]
    assert len(set(written)) == len(written)
    assert program.steps[0].inputs[0].buffer is program.inputs[0].tensor.buffer
    assert not program.has_state


def many_operators(x, index):
    f = torch.nn.functional
    weight = x.reshape(4, 4, 3, 3).flip(0)
    image = x.contiguous(memory_format=torch.channels_last)
    masked = x.clone()
    masked[x > 0.5] = 0
    return (
        f.conv_transpose2d(x, weight, stride=3, output_padding=1),
        f.conv1d(x[0], x[0, :, :, :2], padding=1),
        f.interpolate(x, scale_factor=1.5),
        f.interpolate(image, size=(4, 9), mode="bilinear"),
        f.grid_sample(x, x[..., :2], align_corners=False),
        f.max_pool2d(x, 2) + f.avg_pool2d(x, 3, 2, 1) + f.adaptive_avg_pool2d(x, 3),
        f.group_norm(x, 2) + f.layer_norm(x, (6,)) + f.instance_norm(x),
        f.pad(x, (1, 2), value=3) + f.pad(x, (2, 1, 0, 0), mode="reflect"),
        f.pixel_shuffle(x, 2).softmax(-1).cumsum(2),
        f.embedding(index, x[0, 0]).repeat(2, 1).roll(1, 0),
        x.index_select(2, index).var(1) + x.norm(dim=1)[:, :2],
        x.topk(2).indices // 2 % 3 + x.argmax() + index,
        torch.where((x > 0).any(1) & ~x.isnan().all(), x.amin(1), 0.25).tril(),
        torch.eye(6) @ x.clamp(-0.5, 0.5) + torch.arange(6) + torch.full((6,), 2.0),
        torch.stack(x.unbind(1), -1).mul(99).to(torch.int8),
        f.elu(x) + f.hardswish(x) + f.leaky_relu(x) + 2**x + (1 - x),
        masked,
    )


def test_operators_as_executorch_emits_them_run_in_firmware(tmp_path):
    x = torch.rand(1, 4, 6, 6, generator=torch.Generator().manual_seed(0)) * 2 - 1
    inputs = (x, torch.tensor([5, 2]))
    program = read_program(export(Function(many_operators), inputs).buffer)
    assert_runs_like(program, many_operators, [inputs])
    with start(program, tmp_path) as device:
        outputs = device.infer([tensor.numpy().tobytes() for tensor in inputs]).outputs
    for port, data, wanted in zip(program.outputs, outputs, many_operators(*inputs), strict=True):
        np.testing.assert_allclose(port.tensor.from_bytes(data), wanted, rtol=1e-5, atol=1e-5)


def test_constants_may_be_inline():
    # ExecuTorch's own serializer now always moves them to a segment.
    inline = _program_to_flatbuffer(deserialize_pte_binary(views_export().buffer).program).data
    assert inline[8:12] != b"eh00"
    assert_runs_like(read_program(inline), Views(), [VIEWS_INPUTS])


def test_inputs_and_outputs_may_be_left_unplanned():
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    program = read_program(export(Views(), VIEWS_INPUTS, memory_planning_pass=planning).buffer)
    assert_runs_like(program, Views(), [VIEWS_INPUTS])
    assert program.steps[0].operator == "aten::mm"


def test_agrees_with_the_official_reader():
    data = views_export().buffer
    official = deserialize_pte_binary(data).program
    method = official.execution_plan[0]
    values = [value.val for value in method.values]

    def compare(ours, theirs):
        match theirs:
            case schema.Tensor():
                assert ours.dtype == SCALAR_TYPES[theirs.scalar_type]
                assert ours.shape == tuple(theirs.sizes)
                assert ours.dim_order == tuple(theirs.dim_order)
                stored = official.constant_buffer[theirs.data_buffer_idx].storage
                assert ours.buffer.data == (stored[: ours.size] if theirs.data_buffer_idx else None)
            case schema.IntList() | schema.TensorList() | schema.OptionalTensorList():
                for item, index in zip(ours, theirs.items, strict=True):
                    compare(item, schema.Null() if index == -1 else values[index])
            case _:
                assert ours == next(iter(vars(theirs).values()), None)

    program = read_program(data)
    for port, index in zip(
        program.inputs + program.outputs, method.inputs + method.outputs, strict=True
    ):
        compare(port.tensor, values[index])
    calls = [
        (method.operators[item.instr_args.op_index], item.instr_args.args)
        for item in method.chains[0].instructions
    ]
    calls = [(op, args) for op, args in calls if op.name != "executorch_prim::et_view"]
    for step, (operator, indices) in zip(program.steps, calls, strict=True):
        assert (step.operator, step.overload) == (operator.name, operator.overload)
        returned = step.outputs if len(step.outputs) > 1 else step.outputs[0]
        compare(returned, values[indices[-1]])
        assert len(indices) - len(step.arguments) in (2, len(step.outputs) + 1)
        for argument, index in zip(step.arguments, indices, strict=False):
            compare(argument, values[index])


@pytest.mark.parametrize("in_place", [False, True])
def test_state_keeps_its_value_from_its_stored_one(tmp_path, in_place):
    passes = [InitializedMutableBufferPass(["total", "history"])]
    exported = export(Streaming(), STREAMING_INPUTS[0], passes=passes, run_reinplace_pass=in_place)
    program = read_program(exported.buffer)
    assert_runs_like(program, Streaming(), STREAMING_INPUTS)
    assert [port.tensor.buffer.storage for port in program.outputs] == [Storage.TEMPORARY] * 2

    with start(program, tmp_path) as device:
        for _ in range(2):
            model = Streaming()
            for sample in STREAMING_INPUTS:
                outputs = device.infer([tensor.numpy().tobytes() for tensor in sample]).outputs
                assert outputs == tuple(tensor.numpy().tobytes() for tensor in model(*sample))
            device.reset()


def test_a_view_of_memory_that_nothing_writes_is_not_taken_for_state():
    """ExecuTorch 1.5.1 plans the view of an in-place result at an address of its own."""
    data = export(Streaming(flat=True), STREAMING_INPUTS[0], run_reinplace_pass=True).buffer
    with pytest.raises(InputError, match="run_reinplace_pass"):
        read_program(data)


@pytest.mark.parametrize("planned", [True, False])
def test_state_without_a_stored_value_starts_at_zero(planned):
    exported = export(
        Streaming(flat=True),
        STREAMING_INPUTS[0],
        memory_planning_pass=MemoryPlanningPass(alloc_mutable_buffers=planned),
        emit_mutable_buffer_names=not planned,
    )
    model = Streaming(flat=True)
    model.total.zero_()
    model.history.zero_()
    assert_runs_like(read_program(exported.buffer), model, STREAMING_INPUTS)


def test_a_mutated_input_and_plain_numbers_are_not_outputs():
    def forward(x, count):
        x.add_(count)
        return x * 2, None, 3

    program = read_program(export(Function(forward), (torch.ones(2), 5)).buffer)
    assert (len(program.inputs), len(program.outputs)) == (1, 1)
    assert Reference(program, []).run((np.ones(2, np.float32),))[0].tolist() == [12, 12]


def test_constant_methods_describe_the_ports():
    methods = {
        "input0_scale": 0.5,
        "input0_zp": -3,
        "input0_quant_min": -127,
        "input0_quant_max": 127,
        "output0_layout": "nhwc",
    }
    inputs = (torch.ones(1, 2, 3, 4, dtype=torch.int8),)
    program = read_program(export(Function(lambda x: x + x), inputs, None, methods).buffer)
    [source], [result] = program.inputs, program.outputs
    assert (source.quantization, source.layout) == (Quantization(0.5, -3, -127, 127), "nchw")
    assert (result.quantization, result.layout) == (None, "nhwc")

    with pytest.raises(InputError, match="quantization of input 0"):
        read_program(export(Function(lambda x: x + x), (torch.ones(2),), None, methods).buffer)


def branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


@pytest.mark.parametrize(
    ("forward", "options", "message"),
    [
        (branch, {}, "control flow"),
        (lambda x: x.sin(), {"dynamic_shapes": ({0: torch.export.Dim("n", max=9)},)}, "dynamic"),
        (lambda x: x.bfloat16(), {}, "bfloat16"),
    ],
)
def test_what_cannot_run_is_refused_by_name(forward, options, message):
    data = export(Function(forward), (torch.ones(3),), **options).buffer
    with pytest.raises(InputError, match=message):
        read_program(data)


def test_external_constants_are_refused_by_name():
    data = export(torch.nn.Linear(2, 2), (torch.ones(1, 2),), external_constants=True).buffer
    with pytest.raises(InputError, match=r"'weight' in an external data file"):
        read_program(data)
