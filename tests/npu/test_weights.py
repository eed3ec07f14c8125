import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ethosu import mlw_codec

from armsdk.lower.compile.vela import run_vela
from armsdk.npu import WeightError, run_stream
from armsdk.npu.mac import Weights
from armsdk.npu.weights import decoder
from armsdk.npu.weights.cache import WeightCache
from armsdk.npu.weights.decoder import decode_fast, decode_standard
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.support.worker import WorkerDiedError
from armsdk.tosa import write_graph
from testkit.npu_trials import run_trial, settings_for
from testkit.random_graphs import random_graph
from tests.npu.helpers import patched


def encoded(seed, count=512):
    weights = np.random.default_rng(seed).integers(-255, 256, count).tolist()
    return bytes(mlw_codec.encode(weights)), weights


def round_trips(seed):
    stream, weights = encoded(seed)
    return decode_standard(stream, len(weights)).tolist() == weights


def test_a_truncated_stream_is_an_error_and_the_next_one_decodes(capfd):
    stream, weights = encoded(0)
    with pytest.raises(WeightError, match="damaged or cut short"):
        decode_standard(stream[:100], len(weights))
    assert round_trips(0)
    assert capfd.readouterr() == ("", "")


def test_a_decoder_that_earlier_streams_left_without_memory_is_replaced(monkeypatch):
    call, failures = decoder._decoder.call, [WorkerDiedError()]

    def worn_out(*arguments):
        if failures:
            raise failures.pop()
        return call(*arguments)

    monkeypatch.setattr(decoder._decoder, "call", worn_out)
    assert round_trips(0)
    assert not failures


@pytest.mark.parametrize(("count", "message"), [(511, "more than"), (513, "fewer than")])
def test_a_stream_must_hold_exactly_the_weights_needed(count, message):
    with pytest.raises(WeightError, match=message):
        decode_standard(encoded(0)[0], count)


@pytest.mark.parametrize("size", [1, 31, 95, 200])
def test_a_fast_stream_of_the_wrong_length_is_an_error(size):
    with pytest.raises(WeightError, match="64 are needed"):
        decode_fast(b"\x01" * size, 64)


def test_threads_get_their_own_weights_while_one_meets_damage():
    def decode(seed):
        if seed == 5:
            with pytest.raises(WeightError):
                decode_standard(b"\x00", 512)
        return round_trips(seed)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(decode, range(40)))


def test_jobs_run_side_by_side_in_threads():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(partial(run_trial, "dense"), range(20, 26))) == [[]] * 6


def test_a_forked_process_leaves_its_parents_decoder_alone():
    assert round_trips(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(round_trips, [1])
    assert round_trips(2)


@pytest.mark.parametrize("npu", [Npu.U55_128, Npu.U85_512])
def test_damaged_weights_fail_a_job_even_after_a_good_run(npu):
    random = random_graph("conv", 0, npu.family)
    stream = run_vela(write_graph(random.graph), settings_for(npu, MemoryMode.SRAM_ONLY)).stream
    inputs = [array.tobytes() for array in random.samples[0]]
    run_stream(stream, inputs)
    for damaged in (
        patched(stream, weight0_length=lambda length: length // 2),
        patched(stream, kernel_height_m1=lambda _: 200, kernel_width_m1=lambda _: 200),
        replace(stream, constants=b"\xff" * len(stream.constants)),
    ):
        with pytest.raises(WeightError):
            run_stream(damaged, inputs)


def test_the_cache_goes_by_content_and_drops_the_least_recently_used():
    cache, unpacked = WeightCache(max_bytes=25_000), []

    def get(stream):
        def unpack():
            unpacked.append(stream)
            return Weights.of(np.zeros((1, 1, 50, 100), np.int16))

        cache.get("order", (stream,), unpack)

    for stream in b"a", b"b", b"a", b"c", b"a", b"b":
        get(stream)
        assert cache.size <= 25_000
    assert unpacked == [b"a", b"b", b"c", b"b"]
