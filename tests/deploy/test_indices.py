"""An index that is out of range gives a status on the simulator, and harms nothing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from executorch.exir._serialize._program import deserialize_pte_binary
from torch import nn

import armsdk
from armsdk.deploy import RefusedDataError
from armsdk.errors import InputError
from armsdk.program.indices import index_warnings, refusal_keeps_state
from armsdk.program.reader import read_program
from armsdk.reference.program import ModelReference
from testkit.random_tflite.nets import Net
from tests.lower.helpers import U55, U85, Function, lower_and_run, normal_samples, seeded

BEYOND_32_BITS = 2**32 + 1
QUICKLY = {"precision": "int8", "tune": False}


def model_of(function, **buffers):
    return seeded(lambda: Function(function, fc=nn.Linear(8, 8), emb=nn.Embedding(6, 8), **buffers))


def samples_with(index, count=4):
    return [(x, torch.tensor(index)) for (x,) in normal_samples((4, 8), count=count)]


def write_two(m, x, position):
    m.cache.index_copy_(0, position + torch.arange(2), m.fc(x[:2]))
    return m.cache.sum(0)


def write_each_row(m, x, positions):
    m.cache[torch.arange(2), positions] = m.fc(x[:2])
    return m.cache.sum(1)


def write_next(m, x, _):
    m.cache[m.position] = m.fc(x[:1])
    m.position.add_(1)
    return m.cache.sum(0)


# The function, its buffers, a valid index, and some that are not.
CASES = {
    "embedding": (lambda m, x, i: m.emb(i * 2 + 1) + x, {}, [0, 1, 2, 2], [3, -1, 2**31 - 1]),
    "index_select": (lambda m, x, i: m.fc(x).index_select(0, i[1:]), {}, [99, 3], [4, -1]),
    "gather": (lambda m, x, i: m.fc(x).gather(1, i.expand(4, 2)), {}, [[0, 7]], [8, -1]),
    "two axes": (lambda m, x, i: m.fc(x)[i[0], i[1]], {}, [[0, 1], [7, 7]], [8, -1]),
    "index_put": (write_each_row, {"cache": torch.zeros(2, 4, 8)}, [3, 0], [4, -1]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_reference_refuses_what_the_firmware_would(name, tmp_path):
    function, buffers, valid, wrong = CASES[name]
    samples = samples_with(valid)
    outcome = lower_and_run(model_of(function, **buffers), samples, tmp_path, U85, tune=False)
    assert any(call.guard and call.guard.limits for call in outcome.program.delegates)
    reference = ModelReference(outcome.program, [x.tosa for x in outcome.lowered.delegates])
    for value in (*wrong, BEYOND_32_BITS):
        index = np.array(valid)
        index.flat[-1] = value
        with pytest.raises(InputError, match="The firmware refuses this input"):
            reference.run((samples[0][0].numpy(), index))


def test_constant_indices_count_from_the_end(tmp_path):
    model = model_of(lambda m, x, i: m.fc(x)[i, torch.tensor([-1, 0])])
    assert lower_and_run(model, samples_with([1, 2]), tmp_path, U85, tune=False).sqnr_db > 25


def test_a_position_in_state_is_checked_and_calibration_may_fill_the_cache(tmp_path):
    model = model_of(write_next, cache=torch.zeros(4, 8), position=torch.tensor([0]))
    samples = samples_with([0], count=4)
    outcome = lower_and_run(model, samples, tmp_path, U85, tune=False)
    reference = ModelReference(outcome.program, [x.tosa for x in outcome.lowered.delegates])
    sample = tuple(x.numpy() for x in samples[0])
    for _ in range(4):
        reference.run(sample)
    with pytest.raises(InputError, match="scatter is 4, and must be from 0 to 3"):
        reference.run(sample)
    assert refusal_keeps_state(outcome.program)


def test_an_index_from_inside_the_job_is_named(tmp_path):
    model = model_of(lambda m, x, i: m.emb((m.fc(x)[:, 0] > 0).int() + i.int()))
    outcome = lower_and_run(model, samples_with([0, 1, 2, 4]), tmp_path, U85, tune=False)
    assert any("gather in layer 'emb' is only known inside" in x for x in outcome.lowered.notes)


@pytest.mark.parametrize("board", [U55, U85])
def test_the_firmware_of_a_pte_gives_a_status_and_keeps_its_state(board, tmp_path):
    model, samples = model_of(write_two, cache=torch.zeros(4, 8)), samples_with([0])
    samples[1][1].fill_(2)
    pte = armsdk.lower_model(model, inputs=samples[0], calibration=samples, board=board, **QUICKLY)
    assert deserialize_pte_binary(pte)
    (tmp_path / "model.pte").write_bytes(pte)
    first, second = ([x.numpy().tobytes() for x in sample] for sample in samples[:2])
    with armsdk.open_device(
        tmp_path / "model.pte", board=board, build_dir=tmp_path / "b"
    ) as device:
        connection = device._target.connection
        expected = [connection.infer(inputs).outputs for inputs in (first, second)]
        connection.reset()
        assert connection.infer(first).outputs == expected[0]
        for position in (3, -9, BEYOND_32_BITS):
            with pytest.raises(RefusedDataError, match="index is out of range"):
                connection.infer([second[0], np.int64(position).tobytes()])
        assert connection.infer(second).outputs == expected[1]

    program = read_program(pte)
    unchecked = replace(program, steps=tuple(replace(x, guard=None) for x in program.steps))
    assert (len(index_warnings(program)), len(index_warnings(unchecked))) == (0, board == U85)


def test_the_gather_of_a_tflite_is_checked(tmp_path):
    net = Net()
    x, ids = net.input((6, 8), "int8"), net.input((1, 2), "int32")
    rows = net.add("GATHER", [x, net.reshape(ids, (2,))], net.like(x, (2, 8)), "Gather", axis=0)
    (tmp_path / "m.tflite").write_bytes(net.file(net.dense(rows, 4)))
    table = net.sample()[0]
    with armsdk.open_device(tmp_path / "m.tflite", board=U85, build_dir=tmp_path / "b") as device:
        assert any(call.guard and call.guard.limits for call in device._program.delegates)
        device.assert_matches(table, np.int32([[5, 0]]))
        with pytest.raises(RefusedDataError):
            device.run(table, np.int32([[6, 0]]))
        device.assert_matches(table, np.int32([[4, 1]]))
