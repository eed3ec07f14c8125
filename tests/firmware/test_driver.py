"""The driver's register accesses, against the sequence in Arm's driver and its documentation."""

import ctypes

import pytest
from msgspec.structs import replace

from armsdk.memory.plan import Area
from armsdk.spec.npu import Family, MemoryMode, Npu
from tests.firmware.machine import CONFIG, ENDED, ID, READ, RESET, RUNNING, STATUS, WRITE
from tests.generate.programs import Evaluation, board_for, one_delegate, random_inputs

OK, NOT_INITIALIZED, MISMATCH, RESET_FAILED, FAULT, TIMEOUT = range(6)

HIGH_WORDS = {0x14: 0, 0x84: 0, 0x8C: 0, 0x94: 0, 0x9C: 0}
SETTINGS = {
    Family.U55: dict.fromkeys((0x40, 0x44, 0x48, 0x4C), 0x0F1F0000),
    Family.U65: dict.fromkeys((0x40, 0x44, 0x48, 0x4C), 0x1F3F0001) | HIGH_WORDS,
    Family.U85: {0x40: 0, 0x44: 0, 0x48: 4, 0x4C: 4, 0x50: 0x00020F0B, 0x54: 0x00021F3F, 0x38: 0}
    | HIGH_WORDS,
}
PMU = {Family.U55: 0x180, Family.U65: 0x180, Family.U85: 0x1180}
# Where the weights, the scratch and the fast scratch are; then QCONFIG and REGIONCFG.
MODES = {
    MemoryMode.SHARED_SRAM: (Area.EXTERNAL_WEIGHTS, Area.SRAM_ARENA, None, 2, 0x13),
    MemoryMode.SRAM_ONLY: (Area.SRAM_WEIGHTS, Area.SRAM_ARENA, None, 1, 0x01),
    MemoryMode.DEDICATED_SRAM: (
        *(Area.EXTERNAL_WEIGHTS, Area.EXTERNAL_ARENA, Area.SRAM_ARENA),
        *(3, 0x0F),
    ),
}
NPUS = (Npu.U55_128, Npu.U65_256, Npu.U85_256)


def writes(values):
    return [(WRITE, offset, value) for offset, value in values.items()]


def reset_sequence(family):
    pmu = PMU[family]
    return [
        (WRITE, 0x0C, 1),  # Secure and privileged.
        *[(READ, 0x04)] * 3,  # Until the reset is over.
        (READ, 0x24),
        (WRITE, 0x08, 0),  # No clock or power gating.
        *writes(SETTINGS[family]),
        *writes({pmu: 5, pmu + 0x28: 32 << 16 | 35, pmu + 4: 1 << 31}),
    ]


def started(machine):
    assert machine.call("model_init") == OK
    machine.accesses.clear()
    return machine


def works(machine):
    inputs = random_inputs(machine.plan.program, 0)
    return machine.infer(inputs) == Evaluation(machine.plan.program).run(inputs)


@pytest.mark.parametrize(
    ("npu", "mode"), [(npu, mode) for npu in NPUS for mode in MemoryMode if mode.works_on(npu)]
)
def test_register_sequence(machine_for, npu, mode):
    machine = machine_for(one_delegate(npu, mode, weights=bytes(64)))
    assert machine.call("model_init") == OK
    assert machine.accesses == [(READ, 0x28), (READ, 0x00), *reset_sequence(npu.family)]
    assert machine.enabled_interrupts == {16 if npu.family is Family.U85 else 56}

    machine.accesses.clear()
    assert works(machine)
    *areas, qconfig, regioncfg = MODES[mode]
    weights, scratch, fast_scratch = (machine.addresses.get(area, 0) for area in areas)
    assert machine.accesses == [
        *writes({0x10: weights + 64 + 32, 0x20: 8, 0x1C: qconfig}),
        *writes({0x80: weights, 0x88: scratch, 0x90: fast_scratch, 0x98: 0, 0x3C: regioncfg}),
        (WRITE, 0x08, 1),
        (WRITE, 0x08, 2),
        *[(READ, 0x04)] * 2,
    ]


def test_selectors_follow_the_ports_of_the_board(machine_for):
    board = board_for(Npu.U55_128)
    memory = board.memory | {"ddr": replace(board.external, npu_port="sram")}
    machine = started(machine_for(one_delegate(), replace(board, memory=memory)))
    assert works(machine)
    assert (machine.registers[0x1C], machine.registers[0x3C]) == (0, 0x11)


@pytest.mark.parametrize(
    ("npu", "settings", "registers"),
    [
        (Npu.U55_128, {"secure": False, "burst_bytes": 128}, {RESET: 3, 0x4C: 0x0F1F0001}),
        (Npu.U65_256, {"secure": False, "privileged": False}, {RESET: 2}),
        (Npu.U55_128, {"memory_type": "normal"}, {RESET: 1, 0x40: 0x0F1F0020}),
        (Npu.U85_256, {"memory_type": "normal", "burst_bytes": 64}, {0x48: 0x24, 0x54: 0x1F3F}),
    ],
)
def test_access_and_bus_settings_come_from_the_board(machine_for, npu, settings, registers):
    board = board_for(npu)
    board = replace(board, npu=replace(board.npu, **settings))
    machine = started(machine_for(one_delegate(npu), board))
    assert registers.items() <= machine.registers.items()
    assert works(machine)


def test_a_caller_that_masks_interrupts_keeps_them_masked_and_still_has_a_time_limit(machine_for):
    machine = started(machine_for(one_delegate()))
    machine.called_masked = True
    assert works(machine)
    assert machine.registers[STATUS] == ENDED  # The interrupt is cleared.
    machine.call("armsdk_npu_set_timeout", 2)
    machine.final_status = None
    machine.accesses.clear()
    assert machine.call("model_run") == TIMEOUT
    assert 2 * 2000 <= machine.accesses.count((READ, STATUS)) <= 2 * 2010  # At 32 MHz.
    assert (WRITE, RESET, 1) in machine.accesses
    assert not machine.call("armsdk_npu_wait", 20) & 1  # The hook leaves the mask too.


@pytest.mark.parametrize("npu", NPUS)
def test_only_a_compatible_npu_is_touched(machine_for, npu):
    machine = machine_for(one_delegate(npu))
    config, id_word = machine.registers[CONFIG], machine.registers[ID]
    is_u85 = npu.family is Family.U85
    cases = [(other.config_word, id_word, other is npu) for other in Npu]
    cases += [
        (config ^ 1 << 4, id_word, False),  # The version of the stream.
        (config ^ 1 << 8, id_word, not is_u85),  # SHRAM, or on the U85 the SRAM ports.
        (config ^ 1 << 10, id_word, not is_u85),
        (config | 1 << 27, id_word, True),  # Custom DMA that the stream does not ask for.
        (config, id_word + (1 << 20), True),  # A later minor version.
        (config, id_word + (1 << 28), False),
        (config, id_word - (1 << 28), False),
        (0, 0, False),  # Nothing is at that address.
    ]
    for found_config, found_id, compatible in cases:
        machine.registers |= {CONFIG: found_config, ID: found_id}
        machine.accesses.clear()
        assert machine.call("model_init") == (OK if compatible else MISMATCH)
        assert machine.report()[:2] == (found_config, found_id)
        if not compatible:
            assert machine.call("model_run") == NOT_INITIALIZED
            assert machine.accesses == [(READ, CONFIG), (READ, ID)]


@pytest.mark.parametrize(
    ("npu", "error_bits"),
    [(Npu.U55_128, (2, 4, 7, 8)), (Npu.U65_256, (2, 4, 7, 8)), (Npu.U85_256, (2, 4, 8, 9))],
)
def test_an_error_is_reported_and_followed_by_a_reset(machine_for, npu, error_bits):
    machine = started(machine_for(one_delegate(npu)))
    stopped_early = 2
    errors = [other | 1 << bit for bit in error_bits for other in (ENDED, RUNNING)]
    for status in stopped_early, *errors:
        machine.final_status = status
        assert machine.call("model_run") == FAULT
        assert machine.report()[2:] == (status & ~2, 4)
        expected = [(READ, 0x04), (READ, 0x18), *reset_sequence(npu.family)]
        assert machine.accesses[-len(expected) :] == expected
    machine.final_status = ENDED
    assert works(machine)


def test_a_hung_npu_times_out_and_recovers(machine_for):
    machine = started(machine_for(one_delegate()))
    machine.call("armsdk_npu_set_timeout", 500)
    machine.final_status, start = None, machine.now_ms
    assert machine.call("model_run") == TIMEOUT
    assert 500 <= machine.now_ms - start <= 520
    assert machine.report()[2] == RUNNING
    assert (WRITE, RESET, 1) in machine.accesses
    machine.final_status = ENDED
    assert works(machine)


@pytest.mark.parametrize("leftover", ["signal", "interrupt"])
def test_a_leftover_does_not_end_the_next_job(machine_for, leftover):
    machine = started(machine_for(one_delegate()))
    if leftover == "signal":
        machine.call("armsdk_npu_signal")
    else:
        machine.pending = True
    assert works(machine)


@pytest.mark.parametrize("fault", [{"reset_polls": 1 << 30}, {"grants_access": False}])
def test_a_failed_reset_is_an_error(machine_for, fault):
    machine = machine_for(one_delegate())
    vars(machine).update(fault)
    assert machine.call("model_init") == RESET_FAILED
    assert machine.call("model_run") == NOT_INITIALIZED
    assert [access for access in machine.accesses if access[0] == WRITE] == [(WRITE, RESET, 1)]


def test_run_needs_init(machine_for):
    machine = machine_for(one_delegate())
    assert machine.call("model_run") == NOT_INITIALIZED
    assert machine.accesses == []
    assert machine.registers[STATUS] == 0


@pytest.mark.parametrize("npu", [Npu.U55_128, Npu.U85_256])
def test_the_cycle_counter_has_48_bits(machine_for, npu):
    machine = machine_for(one_delegate(npu))
    machine.library.armsdk_npu_cycles.restype = ctypes.c_uint64
    assert machine.call("armsdk_npu_cycles") == 0
    counter = PMU[npu.family] + 0x20
    started(machine).registers |= {counter: 0x89ABCDEF, counter + 4: 0xFFFF4567}
    assert machine.call("armsdk_npu_cycles") == 0x456789ABCDEF
