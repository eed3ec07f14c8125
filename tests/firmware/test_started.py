"""Start and poll, on made-up programs of any shape and with any of the caller's buffers."""

import ctypes
import random

import numpy as np
import pytest

from armsdk.spec.npu import MemoryMode, Npu
from tests.firmware.machine import RUNNING, STATUS
from tests.generate.programs import (
    Evaluation,
    board_for,
    one_delegate,
    random_inputs,
    random_program,
)

OK, FAULT, TIMEOUT, BUSY = 0, 4, 5, 7


class Range(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("size", ctypes.c_uint32))


def polled(machine):
    while (status := machine.call("model_poll")) == BUSY:
        machine.let_time_pass()
    return status


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 150))]
)
def test_it_gives_the_results_of_a_run_and_leaves_the_callers_inputs(machine_for, seed):
    rng = random.Random(seed)
    program = random_program(rng, Npu.U85_256, rng.choice(list(MemoryMode)))
    machine, evaluation = machine_for(program, board_for(Npu.U85_256)), Evaluation(program)
    assert machine.call("model_init") == OK
    names = [f"input_{n}" for n in range(len(program.inputs))]
    names += [f"output_{n}" for n in range(len(program.outputs))]
    room = np.zeros((len(names) + 1) * 1024, np.uint8)
    first = room.ctypes.data + -room.ctypes.data % 32
    for turn in range(4):
        inputs, split = random_inputs(program, turn), len(program.inputs)
        given = [first + 1024 * n if rng.random() < 0.6 else None for n in range(len(names))]
        places = [
            x or machine.pointer(f"model_{name}") for x, name in zip(given, names, strict=True)
        ]
        for place, data in zip(places, inputs, strict=False):
            ctypes.memmove(place, data, len(data))
        lists = [(Range * len(x))(*((y, 1024) for y in x)) for x in (given[:split], given[split:])]
        assert machine.call("model_start_with", *lists) == OK
        assert (polled(machine) if turn % 2 else machine.call("model_wait")) == OK
        sizes = [port.tensor.size for port in (*program.inputs, *program.outputs)]
        found = list(map(ctypes.string_at, places, sizes))
        assert found[split:] == evaluation.run(inputs)
        assert all(a == b for a, b, is_lent in zip(found, inputs, given, strict=False) if is_lent)


@pytest.mark.parametrize(("final_status", "wanted"), [(None, TIMEOUT), (1 << 2 | 1 << 1, FAULT)])
def test_a_failed_job_gives_its_status_and_the_npu_is_reset(machine_for, final_status, wanted):
    machine = machine_for(one_delegate())
    usual, machine.final_status = machine.final_status, final_status
    assert [machine.call("model_init"), machine.call("model_start"), polled(machine)] == [
        0,
        0,
        wanted,
    ]
    assert not machine.registers[STATUS] & RUNNING
    machine.final_status = usual
    assert [machine.call("model_start"), polled(machine)] == [OK, OK]
