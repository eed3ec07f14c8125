"""A link that survives a lab: each fault ends in right tensors or in a named error."""

import collections
import random

import pytest

from armsdk.deploy.frames import FrameDecoder, FrameKind
from armsdk.errors import DeviceError, InputError
from tests.deploy.lab import LOG, TIMEOUT, Behaviour, Faults, open_lab, random_inputs, right_outputs

BANNER = b"\x00\xffBooting...\r\n\xc0PASS\r\n\xdb"


def check_inferences(connection, count, stateful=False):
    rng = random.Random(1)
    for number in range(1, count + 1):
        inputs = random_inputs(rng)
        assert connection.infer(inputs).outputs == right_outputs(inputs, number * stateful)


@pytest.mark.parametrize(
    "faults",
    [
        Faults(),
        Faults(banner=BANNER * 500),
        Faults(boot_seconds=20),
        Faults(drop=0.005),
        Faults(corrupt=0.005),
        Faults(insert=0.005),
        Faults(lose_reply=0.4),
        Faults(replay_reply=1),
        Faults(replay_request=1),
        Faults(latency=1.5),
        Faults(drain_seconds=0.0005),
        Faults(drain_seconds=0.01),
        Faults(echo=True),
        Faults(chatter=b"tick\n", lose_reply=0.3),
    ],
    ids=lambda faults: ",".join(k for k, v in vars(faults).items() if v != getattr(Faults, k)),
)
def test_recovers_and_runs_a_stateful_model_once_for_each_input(device, faults):
    connection, _ = open_lab(device, faults, stateful=True)
    check_inferences(connection, 4, stateful=True)
    assert device.runs.value == 4


def test_a_clean_link_needs_no_repeats(device):
    connection, cable = open_lab(device)
    check_inferences(connection, 1)
    kinds = [frame.kind for frame in FrameDecoder().feed(b"".join(cable.requests))]
    assert kinds == [
        FrameKind.HELLO,
        FrameKind.RESET,
        FrameKind.PREPARE,
        *[FrameKind.WRITE] * 3,
        FrameKind.RUN,
        *[FrameKind.READ] * 2,
    ]


def test_cycles_are_those_of_one_inference(device):
    connection, _ = open_lab(device)
    for _ in range(2):
        inference = connection.infer(random_inputs(random.Random(0)))
        assert (inference.npu_cycles, inference.cpu_cycles) == (0x1_0000_0001, 1000)
        assert inference.cpu_instructions is None


def test_reset_restores_the_state(device):
    connection, _ = open_lab(device, stateful=True)
    check_inferences(connection, 2, stateful=True)
    connection.reset()
    check_inferences(connection, 2, stateful=True)


@pytest.mark.parametrize("write", range(1, 17))
def test_a_model_without_state_survives_a_restart_at_any_request(device, write):
    connection, _ = open_lab(device, Faults(restart_at=(write,), banner=BANNER))
    check_inferences(connection, 2)


@pytest.mark.parametrize("write", range(1, 8))
def test_a_restart_that_loses_state_is_an_error_until_reset(device, write):
    connection, cable = open_lab(device, stateful=True)
    check_inferences(connection, 1, stateful=True)
    cable.faults.restart_at = (cable.writes + write,)
    with pytest.raises(DeviceError, match="lost the model's state"):
        check_inferences(connection, 1)
    with pytest.raises(DeviceError, match="state unknown"):
        check_inferences(connection, 1)
    connection.reset()
    check_inferences(connection, 2, stateful=True)


def test_outputs_of_an_earlier_inference_do_not_come_back(device):
    connection, _ = open_lab(device)
    inputs = random_inputs(random.Random(0))
    first = connection.infer(inputs).outputs
    device.behaviour.value = Behaviour.DOES_NOTHING
    second = connection.infer(inputs).outputs
    assert second[0][700:] != first[0][700:]
    assert second[1] != first[1]


def test_a_recording_of_a_whole_good_run_is_not_accepted(device):
    connection, recorded = open_lab(device)
    check_inferences(connection, 1)
    connection, _ = open_lab(device, Faults(banner=b"".join(recorded.replies), lose_reply=1))
    with pytest.raises(DeviceError, match="never answered"):
        check_inferences(connection, 1)


@pytest.mark.parametrize(
    ("faults", "behaviour", "cause"),
    [
        (Faults(lose_reply=1), Behaviour.WORKS, "never answered.*Nothing else arrived"),
        (Faults(lose_reply=1, chatter=b"PASS\n"), Behaviour.WORKS, "never answered.*PASS"),
        (Faults(lose_reply=1, echo=True), Behaviour.WORKS, "never answered"),
        (Faults(corrupt=0.5), Behaviour.WORKS, "never answered.*last bytes"),
        (Faults(unplug_at=5), Behaviour.WORKS, "Lost the port"),
        (Faults(restart_at=tuple(range(3, 99, 3))), Behaviour.WORKS, "keeps restarting"),
        (Faults(), Behaviour.NPU_HANGS, "NPU hung.*at byte 64"),
        (Faults(), Behaviour.CPU_HANGS, "No reply to RUN came within 30 s"),
        (Faults(lose_reply=0.5), Behaviour.FAULTS, "HardFault in 0x1234, from an undefined instr"),
    ],
)
def test_fails_with_the_cause_and_the_log_within_the_timeout(device, faults, behaviour, cause):
    connection, cable = open_lab(device, faults)
    device.behaviour.value = behaviour
    with pytest.raises(DeviceError, match=cause) as failure:
        check_inferences(connection, 1)
    assert failure.value.exit_status == 3
    assert str(failure.value).endswith(str(LOG))
    assert cable.now < TIMEOUT + 1


def test_stale_firmware_is_never_run(device):
    connection, _ = open_lab(device, build_hash=bytes(32))
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"stale firmware: build abc0db.* is 000000"):
            check_inferences(connection, 1)
    assert device.runs.value == 0


def test_inputs_of_the_wrong_size_and_a_closed_connection_are_refused(device):
    connection, _ = open_lab(device)
    with pytest.raises(InputError, match=r"\[700, 5\] bytes, not \[700\]"):
        connection.infer([bytes(700)])
    connection.close()
    connection.close()
    with pytest.raises(DeviceError, match="closed"):
        check_inferences(connection, 1)


def random_faults(rng):
    def sometimes(value, chance=0.35):
        return value if rng.random() < chance else type(value)()

    return Faults(
        banner=sometimes(rng.randbytes(rng.randrange(2000))),
        boot_seconds=sometimes(rng.uniform(0, 10)),
        drop=sometimes(10 ** rng.uniform(-4, -1.7)),
        corrupt=sometimes(10 ** rng.uniform(-4, -1.7)),
        insert=sometimes(10 ** rng.uniform(-4, -1.7)),
        lose_reply=sometimes(rng.uniform(0, 0.4)),
        replay_reply=sometimes(rng.random()),
        replay_request=sometimes(rng.random()),
        latency=10 ** rng.uniform(-4, -0.3),
        drain_seconds=sometimes(10 ** rng.uniform(-4, -2), 0.1),
        restart_at=sometimes(tuple(rng.sample(range(1, 40), rng.randint(1, 4))), 0.25),
        unplug_at=sometimes(rng.randint(1, 40), 0.05) or None,
        echo=sometimes(True, 0.05),
    )


@pytest.mark.parametrize("runs", [200, pytest.param(1000, marks=pytest.mark.slow)])
def test_seeded_runs_give_no_false_pass_and_no_hang(runs, device):
    """The cable itself fails the test if simulated time runs away."""
    endings = collections.Counter()
    for seed in range(runs):
        rng = random.Random(seed)
        stateful, stale = rng.random() < 0.5, rng.random() < 0.03
        options = {"build_hash": rng.randbytes(32)} if stale else {}
        connection, _ = open_lab(
            device, random_faults(rng), seed=seed, stateful=stateful, **options
        )
        broken = rng.random() < 0.08
        try:
            for number in 1, 2, 3:
                if broken and number == 2:
                    failures = Behaviour.FAULTS, Behaviour.NPU_HANGS, Behaviour.CPU_HANGS
                    device.behaviour.value = rng.choice(failures)
                inputs = random_inputs(rng)
                outputs = connection.infer(inputs).outputs
                assert outputs == right_outputs(inputs, number * stateful), f"seed {seed}"
        except DeviceError as error:
            assert str(error).endswith(str(LOG)), f"seed {seed}"  # noqa: PT017
            endings[" ".join(str(error).split()[:4])] += 1
        else:
            assert (stale, broken) == (False, False), f"seed {seed}"
            endings["recovered"] += 1
    print(endings.most_common())
    assert endings["recovered"] > 0.7 * runs
