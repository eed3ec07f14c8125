import dataclasses
import re

import pytest
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.lower.compile.settings_search import Search
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaSettings, run_vela
from armsdk.memory import plan_memory
from armsdk.program.resident import relocated, spans_from_text, spans_to_text, weight_reads
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import LowerOptions
from armsdk.tosa import write_graph
from tests.lower.compile.helpers import (
    I8,
    U55,
    U55_BOARD,
    U85_BOARD,
    Network,
    chain,
    choose,
    chosen,
    is_exact,
)
from tests.lower.compile.test_layer_rewrites import keyword_stem


@pytest.fixture(scope="module")
def graph():
    """Wide maps between narrow ones, which Vela can trade for cycles by cascading."""
    n = Network()
    value = n.input(I8, (1, 24, 16, 2))
    for index, channels in enumerate((48, 32, 2)):
        n.module = f"features.{index}"
        value = n.conv(value, channels)
    return n.finish(value)


def with_sram(board, size):
    return replace(board, memory={**board.memory, "isram": replace(board.sram, size=size)})


def test_speed_takes_the_fewest_cycles(graph, tmp_path):
    choice = choose([graph], U55_BOARD, tmp_path)
    best = chosen(choice)
    figures = [(row.cycles_estimate, row.ram_bytes) for row in choice.trade_offs]
    assert (best.cycles_estimate, best.ram_bytes) == min(figures)
    assert best.cycles_estimate < run_vela(write_graph(graph), U55).cycles_estimate
    assert {row.memory_mode for row in choice.trade_offs} == set(U55_BOARD.memory_modes)

    plan = plan_memory(chain([graph], choice.compiled, U55_BOARD), U55_BOARD)
    assert (best.ram_bytes, best.sram_bytes) == (plan.ram_bytes, plan.sram_bytes)
    cycles = {name: load.cycles for name, load in choice.delegates[0].loads.by_module.items()}
    assert list(cycles) == ["features.0", "features.1", "features.2"]
    assert sum(cycles.values()) == best.cycles_estimate
    assert max(cycles, key=cycles.get) == "features.1"


@pytest.mark.parametrize("board", [U55_BOARD, U85_BOARD], ids=["u55", "u85"])
def test_size_takes_the_least_ram(graph, board, tmp_path):
    choice = choose([graph], board, tmp_path, optimize="size")
    sizes = [row.ram_bytes for row in choice.trade_offs]
    assert chosen(choice).ram_bytes == min(sizes) < max(sizes) / 2
    assert is_exact(choice.compiled[0].stream, graph)


@pytest.mark.parametrize("board", [U55_BOARD, U85_BOARD], ids=["u55", "u85"])
def test_a_budget_is_met_and_used(graph, board, tmp_path):
    choice = choose([graph], board, tmp_path, sram_budget=24_000)
    best = chosen(choice)
    assert best.sram_bytes <= 24_000
    assert all(row.fits == (row.sram_bytes <= 24_000) for row in choice.trade_offs)
    assert best.cycles_estimate == min(x.cycles_estimate for x in choice.trade_offs if x.fits)
    if board is U55_BOARD:  # For the U85, so small a cache gains nothing.
        smallest = min(choice.trade_offs, key=lambda row: row.sram_bytes)
        assert best.cycles_estimate < smallest.cycles_estimate


@pytest.mark.parametrize("board", [U55_BOARD, U85_BOARD], ids=["u55", "u85"])
def test_the_default_is_never_slower_than_stocks_settings(board, tmp_path):
    """On the U85, the settings that save RAM at no cost in Vela's eyes drop the fast decoder."""
    graph, board = dense_layers(), board.with_memory_mode(MemoryMode.SRAM_ONLY)
    stock = run_vela(write_graph(graph), VelaSettings.for_board(board, MemoryMode.SRAM_ONLY))
    assert chosen(choose([graph], board, tmp_path)).cycles_estimate <= stock.cycles_estimate


def test_speed_may_cost_only_so_much_ram_unless_a_budget_allows_more(tmp_path, monkeypatch):
    monkeypatch.setattr("armsdk.lower.compile.delegate._MOST_RAM", 1.0)
    n = Network()
    graph, board = n.finish(keyword_stem(n)), U55_BOARD.with_memory_mode(MemoryMode.SRAM_ONLY)
    plain = run_vela(write_graph(graph), VelaSettings.for_board(board, MemoryMode.SRAM_ONLY))
    (default,) = choose([graph], board, tmp_path).compiled
    (roomy,) = choose([graph], board, tmp_path, sram_budget=100_000).compiled
    assert default.ram_bytes <= plain.ram_bytes < roomy.ram_bytes
    assert roomy.cycles_estimate < default.cycles_estimate


def test_a_refusal_states_a_budget_that_can_be_met(graph, tmp_path):
    with pytest.raises(InputError, match="budget of 1000 bytes") as refusal:
        choose([graph], U55_BOARD, tmp_path, sram_budget=1000)
    least = int(re.search(r"needs is (\d+) bytes", str(refusal.value))[1])
    assert chosen(choose([graph], U55_BOARD, tmp_path, sram_budget=least)).sram_bytes == least
    with pytest.raises(InputError, match=f"needs is {least} bytes"):
        choose([graph], U55_BOARD, tmp_path, sram_budget=least - 1)


def test_weights_count_against_the_budget(graph, tmp_path):
    board = U55_BOARD.with_memory_mode(MemoryMode.SRAM_ONLY)
    choice = choose([graph], board, tmp_path, optimize="size")
    best = chosen(choice)
    assert best.sram_bytes >= best.ram_bytes + len(choice.compiled[0].stream.constants)
    with pytest.raises(InputError, match="cannot meet"):
        choose([graph], board, tmp_path, sram_budget=best.ram_bytes)


def test_a_small_board_gets_what_fits_or_a_refusal(graph, tmp_path):
    assert chosen(choose([graph], with_sram(U55_BOARD, 20_000), tmp_path)).sram_bytes <= 20_000
    with pytest.raises(InputError, match="does not fit isram"):
        choose([graph], with_sram(U55_BOARD, 1000), tmp_path)


def dense_layers(count=4):
    n = Network()
    value = n.input(I8, (1, 1, 1, 64))
    for _ in range(count):
        value = n.layer(value, 64)
    return n.finish(value)


def test_a_budget_holds_as_many_weights_as_fit(tmp_path):
    graph = dense_layers()
    choices = [choose([graph], U55_BOARD, tmp_path, sram_budget=b) for b in (3000, 6000, 16_000)]
    rows = list(map(chosen, choices))
    assert [row.sram_bytes // 4700 for row in rows] == [0, 1, 3]
    assert rows[0].cycles_estimate > rows[1].cycles_estimate > rows[2].cycles_estimate
    loads = choices[2].delegates[0].loads.by_module.values()
    assert sum(load.cycles for load in loads) == rows[2].cycles_estimate

    stream = choices[2].compiled[0].stream
    commands, weights = relocated(stream)
    assert is_exact(stream, graph)
    read = weight_reads(dataclasses.replace(stream, payload=commands))
    assert not {span for _, spans in read for span in spans}.intersection(stream.resident)
    assert len(weights) == sum(size for _, size in stream.resident)


def test_weights_stay_outside_without_a_budget_or_if_the_mode_says_so(tmp_path):
    small, shared = with_sram(U55_BOARD, 16_000), U55_BOARD.with_memory_mode(MemoryMode.SHARED_SRAM)
    for board, budget in (small, None), (shared, 16_000):
        choice = choose([dense_layers()], board, tmp_path, sram_budget=budget)
        assert not choice.compiled[0].stream.resident


@pytest.mark.parametrize("text", ["0+16", "x", "99999999+16"])
def test_a_list_of_resident_weights_must_match_the_commands(text):
    stream = run_vela(write_graph(dense_layers(1)), U55).stream
    ((_, spans),) = weight_reads(stream)
    assert spans_from_text(spans_to_text(spans), stream) == tuple(spans)
    with pytest.raises(InputError, match="resident weights"):
        spans_from_text(text, stream)


def test_only_the_large_delegate_pays_for_a_small_arena(graph):
    n = Network()
    small = n.finish(n.conv(n.conv(n.input(I8, graph.outputs[0].shape), 16), 2))
    variants = [Variant(graph), Variant(small)]
    board = U55_BOARD.with_memory_mode(MemoryMode.SHARED_SRAM)
    program = chain([graph, small], [variant.compile(U55) for variant in variants], board)
    search = Search(program, variants, board, LowerOptions(optimize="size"))
    common = search.run()[0]
    varied = search.with_own_settings(common)
    assert varied.memory.ram_bytes == common.memory.ram_bytes
    assert varied.compiled[1].cycles_estimate < common.compiled[1].cycles_estimate
