"""The quick part of the sweep: each family once on each NPU."""

from dataclasses import replace

import pytest

from armsdk.npu.scaling import Rounding
from armsdk.npu.u55 import output as u55_output
from armsdk.spec.npu import MemoryMode, Npu
from testkit.npu_disagreements import EXACT, REFUSED, UNEXPLAINED, classify, explain
from testkit.npu_trials import FAMILIES, random_settings, run_trial

SEEDS = range(len(Npu))

# Every other graph is exact.
EXCEPTIONS = {
    "conv_large": dict.fromkeys([0, 1, 2, 5], REFUSED),
    "conv_transpose": dict.fromkeys([0, 1, 2], REFUSED),
    "pool": dict.fromkeys([0, 3], REFUSED),
    "reduce": dict.fromkeys([2, 4], REFUSED),
    "quantized_add": {0: "whole-operand-scales"},
    "shift": {0: "saturation", 2: "saturation", 4: "floor-shift", 5: "saturation"},
    "cast": {0: "saturation"},
    "table_move_table": {10: "second-table"},
    "rescale_after": {
        5: REFUSED,
        7: "channel-scales-restart",
        8: "channel-scales-restart",
        9: "channel-scales-restart",
    },
    "network": {2: "slice-before-rescale", 9: "output-between-transposes"},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_its_reference(family):
    outcomes = {seed: classify(family, seed)[0] for seed in SEEDS}
    assert outcomes == dict.fromkeys(SEEDS, EXACT) | EXCEPTIONS.get(family, {})


def test_quick_set_covers_every_npu_in_every_memory_mode():
    drawn = (random_settings(family, seed) for family in FAMILIES for seed in SEEDS)
    possible = {(npu, mode) for npu in Npu for mode in MemoryMode if mode.works_on(npu)}
    assert {(settings.npu, settings.memory_mode) for settings in drawn} == possible


def test_sweep_notices_a_wrong_rule_in_the_model(monkeypatch):
    monkeypatch.setitem(u55_output.ROUNDINGS, 2, Rounding.FLOOR)
    assert UNEXPLAINED in {classify("rescale", seed)[0] for seed in range(4)}


def test_a_known_disagreement_does_not_cover_one_more_wrong_bit():
    mismatch = run_trial("shift", 4)[0]
    assert explain(mismatch) == "floor-shift"
    (output,) = mismatch.outputs
    assert explain(replace(mismatch, outputs=[bytes([output[0] ^ 1]) + output[1:]])) is None
