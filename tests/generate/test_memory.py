import random
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.generate.jobs import describe_job
from armsdk.memory import plan_memory
from armsdk.memory.plan import Area
from armsdk.program.plan import DelegateCall, Storage
from armsdk.spec.npu import MemoryMode, Npu
from tests.generate.programs import (
    Evaluation,
    board_for,
    delegate,
    delegate_results,
    kernel,
    kernel_results,
    one_delegate,
    program,
    random_inputs,
    random_program,
    tensor,
)

U55 = board_for(Npu.U55_128)
U85 = board_for(Npu.U85_256)


def with_memory(board, name, **changes):
    return replace(board, memory=board.memory | {name: replace(board.memory[name], **changes)})


def copies(plan):
    jobs = [describe_job(call, plan.program.memory_mode, plan) for call in plan.program.delegates]
    return sum(len(job.copies_in + job.copies_out) for job in jobs)


class PlannedRun:
    """Runs a program in the planned memory, on an NPU that overwrites all of its scratch."""

    def __init__(self, plan):
        self.plan = plan
        self.areas = {area: bytearray(b"\xcc" * size) for area, size in plan.sizes.items()}
        for location, data in plan.constants.items():
            self.write(location, data)
        for buffer, location in plan.buffers.items():
            if buffer.storage is Storage.STATE:
                first = plan.first_values.get(buffer)
                self.write(location, self.read(first, buffer.size) if first else bytes(buffer.size))

    def read(self, location, size):
        assert 0 <= location.offset <= len(self.areas[location.area]) - size
        return bytes(self.areas[location.area][location.offset : location.offset + size])

    def write(self, location, data):
        self.read(location, len(data))
        self.areas[location.area][location.offset : location.offset + len(data)] = data

    def values(self, tensors):
        return [self.read(self.plan.buffers[t.buffer], t.size) for t in tensors]

    def store(self, tensors, values):
        for item, value in zip(tensors, values, strict=True):
            self.write(self.plan.buffers[item.buffer], value)

    def overlap(self, a, a_size, b, b_size):
        return a.area is b.area and a.offset < b.offset + b_size and b.offset < a.offset + a_size

    def copy(self, transfers):
        for target, source, size in transfers:
            assert not self.overlap(target, size, source, size)
            self.write(target, self.read(source, size))

    def run_delegate(self, call):
        job = describe_job(call, self.plan.program.memory_mode, self.plan)
        weights, scratch, *_ = job.regions
        assert scratch.start.offset % 32 == scratch.size % 32 == weights.start.offset % 16 == 0
        self.copy(job.copies_in)
        inputs = [self.read(scratch.start.plus(s.offset), s.size) for s in call.stream.inputs]
        for region in filter(None, job.regions[1:]):
            self.write(region.start, b"\xee" * region.size)
        results = delegate_results(call, self.read(*weights), inputs)
        for slot, result in zip(call.stream.outputs, results, strict=True):
            self.write(scratch.start.plus(slot.offset), result)
        self.copy(job.copies_out)

    def run(self, inputs):
        self.store([port.tensor for port in self.plan.program.inputs], inputs)
        for step in self.plan.program.steps:
            if isinstance(step, DelegateCall):
                self.run_delegate(step)
                continue
            at = self.plan.buffers
            for a, b in combinations({t.buffer for t in step.inputs + step.outputs}, 2):
                assert not self.overlap(at[a], a.size, at[b], b.size)
            self.store(step.outputs, kernel_results(step, self.values(step.inputs)))
        return self.values(port.tensor for port in self.plan.program.outputs)


@settings(max_examples=400)
@given(st.integers(0, 1 << 32), st.sampled_from(MemoryMode), st.booleans())
def test_any_program_computes_the_same_in_planned_memory(seed, mode, little_sram):
    made_up = random_program(random.Random(seed), Npu.U85_256, mode)
    plan = plan_memory(made_up, with_memory(U85, "isram", size=64) if little_sram else U85)
    assert all(location.offset % 16 == 0 for location in plan.buffers.values())
    planned, plain = PlannedRun(plan), Evaluation(made_up)
    for sample in range(2):
        inputs = random_inputs(made_up, sample)
        assert planned.run(inputs) == plain.run(inputs)


def test_one_delegate_needs_its_scratch_and_no_copy():
    plan = plan_memory(one_delegate(scratch=1024), U55)
    assert (plan.ram_bytes, plan.sram_bytes, copies(plan)) == (1024, 1024, 0)


def test_conversions_use_the_scratch_while_the_npu_is_idle():
    floats, codes, result, answer = tensor(400), tensor(96), tensor(16), tensor(64)
    call = delegate(0, [(codes, 0)], [(result, 96)], 512)
    steps = [kernel([floats], codes), call, kernel([result], answer)]
    plan = plan_memory(program([floats], steps, [answer]), U55)
    assert (plan.ram_bytes, copies(plan)) == (512, 0)


def test_an_input_that_is_needed_again_is_copied():
    x, y, z = tensor(64), tensor(64), tensor(64)
    steps = [delegate(0, [(x, 0)], [(y, 64)], 256), kernel([x, y], z)]
    plan = plan_memory(program([x], steps, [z]), U55)
    assert (plan.ram_bytes, copies(plan)) == (256 + 64, 1)


def test_delegates_hand_over_in_place():
    x, y, z = tensor(64), tensor(64), tensor(64)
    steps = [delegate(0, [(x, 0)], [(y, 64)], 1024), delegate(1, [(y, 64)], [(z, 0)], 1024)]
    plan = plan_memory(program([x], steps, [z]), U55)
    assert (plan.ram_bytes, copies(plan)) == (1024, 0)


def test_delegates_hand_over_by_copy_where_that_saves_memory():
    x, y, z = tensor(64), tensor(64), tensor(64)
    steps = [delegate(0, [(x, 0)], [(y, 960)], 1024), delegate(1, [(y, 0)], [(z, 64)], 1024)]
    plan = plan_memory(program([x], steps, [z]), U55)
    assert (plan.ram_bytes, copies(plan)) == (1024 + 64, 2)


def test_a_chain_of_kernels_reuses_two_buffers():
    chain = [tensor(128) for _ in range(20)]
    steps = [kernel([a], b) for a, b in pairwise(chain)]
    assert plan_memory(program(chain[:1], steps, chain[-1:]), U55).ram_bytes == 256


def test_state_counts_as_ram_and_lies_outside_the_arena():
    x, state = tensor(64), tensor(32, Storage.STATE)
    plan = plan_memory(program([x], [kernel([x, state], state)], [x]), U55)
    assert (plan.ram_bytes, plan.buffers[state.buffer].area) == (96, Area.SRAM_STATE)


@pytest.mark.parametrize(
    ("mode", "ram", "sram", "external"),
    [
        (MemoryMode.SHARED_SRAM, 1024, 1024, 4160),
        (MemoryMode.SRAM_ONLY, 1024, 1024 + 4160, 4160),
        (MemoryMode.DEDICATED_SRAM, 1024 + 512, 512, 4160 + 1024),
    ],
)
def test_each_memory_mode_counts_what_it_places(mode, ram, sram, external):
    plan = plan_memory(one_delegate(Npu.U85_256, mode, weights=bytes(4096)), U85)
    needed = {use.memory: use.needed for use in plan.usage}
    assert (plan.ram_bytes, plan.sram_bytes, needed["ddr"]) == (ram, sram, external)


def test_a_stack_in_sram_counts_as_sram():
    board = replace(U55, placement=replace(U55.placement, data="isram"))
    plan = plan_memory(one_delegate(scratch=1024), board)
    assert plan.ram_bytes == 1024
    assert plan.sram_bytes > 1024 + 8192


def test_equal_weights_are_stored_once():
    x, y, z = tensor(64), tensor(64), tensor(64)
    steps = [
        delegate(0, [(x, 0)], [(y, 64)], 128, weights=bytes(4096)),
        delegate(1, [(y, 0)], [(z, 64)], 128, weights=bytes(4096)),
    ]
    assert plan_memory(program([x], steps, [z]), U55).sizes[Area.EXTERNAL_WEIGHTS] == 4096 + 2 * 48


def test_what_only_the_cpu_uses_leaves_a_full_sram():
    floats, codes, result = tensor(4096), tensor(1024), tensor(16)
    steps = [kernel([floats], codes), delegate(0, [(codes, 0)], [(result, 1024)], 2048)]
    plan = plan_memory(program([floats], steps, [result]), with_memory(U55, "isram", size=2048))
    assert (plan.fits, plan.sram_bytes, plan.ram_bytes) == (True, 2048, 2048 + 4096)


def test_the_fit_is_exact_and_a_refusal_gives_the_figures():
    plan_memory(one_delegate(scratch=2 << 20), U55).check_fit()
    plan = plan_memory(one_delegate(scratch=(2 << 20) + 1), U55)
    assert not plan.fits
    with pytest.raises(InputError, match=r"isram on corstone-300.*2,097,184.*2,097,152"):
        plan.check_fit()


def test_overlapping_inputs_of_a_stream_are_refused():
    a, b, y = tensor(64), tensor(64), tensor(16)
    call = delegate(0, [(a, 0), (b, 48)], [(y, 128)], 256)
    with pytest.raises(InputError, match="two inputs of delegate 0 overlap"):
        plan_memory(program([a, b], [call], [y]), U55)
