"""Generated code gives right answers behind a write-back cache, which the simulator lacks."""

import random

import pytest

from armsdk.spec.npu import MemoryMode, Npu
from tests.firmware.machine import DCCISW, DCCMVAC, DCCSW, DCIMVAC
from tests.generate.programs import (
    Evaluation,
    board_for,
    delegate,
    one_delegate,
    program,
    random_inputs,
    random_program,
    tensor,
)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mode", MemoryMode)
def test_any_program_is_right_and_its_state_resets(machine_for, mode, seed):
    made_up = random_program(random.Random(f"{mode} {seed}"), Npu.U85_256, mode, max_steps=12)
    cache_size = 256 if seed % 2 else 32 << 10
    machine = machine_for(made_up, board_for(Npu.U85_256), cache_size=cache_size)
    assert machine.call("model_init") == 0
    for _ in range(2):
        plain = Evaluation(made_up)
        for sample in range(2):
            inputs = random_inputs(made_up, sample)
            assert machine.infer(inputs) == plain.run(inputs)
        machine.call("model_reset")


def operations_of_one_inference(machine):
    machine.call("model_init")
    machine.cache.operations.clear()
    inputs = random_inputs(machine.plan.program, 0)
    assert machine.infer(inputs) == Evaluation(machine.plan.program).run(inputs)
    return machine.cache.operations


def test_a_small_scratch_is_cleaned_by_line_and_only_outputs_are_invalidated(machine_for):
    machine = machine_for(one_delegate(scratch=1000))
    assert operations_of_one_inference(machine) == [DCCMVAC] * 32 + [DCIMVAC] * 2


def test_work_is_bounded_by_the_size_of_the_cache(machine_for):
    x, y = tensor(20000), tensor(20000)
    large = program([x], [delegate(0, [(x, 0)], [(y, 20000)], 100000)], [y])
    machine = machine_for(large, cache_size=4096)
    assert operations_of_one_inference(machine) == [DCCSW] * 128 + [DCCISW] * 128


def test_a_cache_that_is_off_is_left_alone(machine_for):
    machine = machine_for(one_delegate())
    machine.cache_on = False
    assert machine.call("model_init") == machine.call("model_run") == 0
    assert machine.cache.operations == []


@pytest.mark.parametrize(
    ("hook", "symptom"),
    [
        ("armsdk_cache_clean(const void *start, uint32_t size)", "not cleaned"),
        ("armsdk_cache_invalidate(void *start, uint32_t size)", "=="),
    ],
)
def test_the_machine_notices_a_hook_that_does_nothing(machine_for, tmp_path, hook, symptom):
    source = tmp_path / "idle_hook.c"
    source.write_text(f'#include "armsdk/hooks.h"\nvoid {hook} {{ (void)start, (void)size; }}')
    machine = machine_for(one_delegate(), sources=[source])
    with pytest.raises(AssertionError, match=symptom):
        operations_of_one_inference(machine)
