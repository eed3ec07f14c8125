"""A trail from the cache is checked by a process that has lowered nothing."""

import subprocess
import sys

import torch
from torch import nn

from armsdk.lower.graph.listing import Call, Listing, Ref
from armsdk.lower.graph.trail import Snapshot, Trail
from tests.lower.helpers import U85, lower_and_run

SCRIPT = """
import sys, torch
from pathlib import Path
import armsdk.lower.check
from armsdk.lower.graph.listing import Run
from armsdk.lower.graph.trail import Trail

for snapshot in Trail.from_bytes(Path("tokens").read_bytes()).snapshots:
    Run(snapshot.listing)((torch.tensor([[0, 1, 2, 3]]),))
assert not {"executorch", "torchao"} & sys.modules.keys()
for call in Trail.from_bytes(Path("rare").read_bytes()).snapshots[0].listing.calls:
    assert call.function
"""
RARE = ("torchao.dequantize_affine.default", "quantized_decomposed.embedding_byte.default")


def test_every_operator_is_found_and_the_usual_ones_without_executorch(tmp_path):
    model = nn.Sequential(nn.Embedding(16, 8), nn.LayerNorm(8), nn.Linear(8, 4))
    samples = [(ids,) for ids in torch.arange(16).reshape(4, 1, 4)]
    lowered = lower_and_run(model, samples, tmp_path, U85, tune=False).lowered
    (tmp_path / "tokens").write_bytes(lowered.trail)
    calls = tuple(Call("y", target, (), {}, "", "", "") for target in RARE)
    rare = Trail([Snapshot(Listing((), {}, calls, Ref("y")), "exact")])
    (tmp_path / "rare").write_bytes(rare.to_bytes())
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)
