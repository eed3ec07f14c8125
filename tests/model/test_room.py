"""What cannot fit is refused at once, and each bound is below what lowering really needs."""

import pytest
import torch
from torch import nn

import armsdk
from armsdk.boards import load_board
from armsdk.memory import plan_memory
from armsdk.model.room import least_compressed_size, least_needs
from armsdk.program.reader import read_program
from armsdk.workflow.sources import load_model


@pytest.fixture
def small(tmp_path):
    """Corstone-300 with little behind the NPU's ports."""
    path = tmp_path / "small.toml"
    path.write_text(
        'extends = "corstone-300"\n[memory]\n'
        'isram = { start = 0x3100_0000, size = "16KiB", npu_port = "sram" }\n'
        'ddr = { start = 0x7000_0000, size = "96KiB", npu_port = "external" }\n'
    )
    return path


def widening(*tail):
    return nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), *tail).eval()


@pytest.mark.parametrize(
    ("module", "shape", "message"),
    [
        (nn.ReLU(), (1, 30_000), r"ddr .* 120,000 bytes .* its input \[1, 30000\].* 98,304"),
        (widening(), (1, 1, 48, 48), r"294,912 bytes .* its output \[1, 32, 48, 48\]"),
        (
            widening(nn.Conv2d(32, 64, 1), nn.AdaptiveAvgPool2d(1)),
            (1, 1, 100, 100),
            r"isram .* one strip .* layer 2",
        ),
        (nn.Conv2d(1, 1, 3, 3), (1, 1, 150, 150), r"isram .* 22,500 bytes .* input .* at 8 bits"),
        (nn.Linear(1000, 1000), (1, 1000), "its 1,000,000 weights, even coarse and compressed"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_lowered(module, shape, message, small, tmp_path):
    stages = []
    with pytest.raises(armsdk.InputError, match=message):
        armsdk.lower_model(
            module,
            inputs=(torch.rand(shape),),
            board=small,
            build_dir=tmp_path / "build",
            progress=stages.append,
        )
    assert [stage.split()[0] for stage in stages] == ["Loading"]


def pruned():
    layer = nn.Linear(400, 400)
    layer.weight.data *= torch.rand(400, 400) < 0.2
    return layer


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (widening(nn.Conv2d(32, 1, 3)), (1, 1, 48, 48)),
        (widening(nn.AdaptiveAvgPool2d(1)), (1, 1, 48, 48)),
        (pruned(), (1, 400)),
    ],
    ids=["cascaded", "cut into strips", "compressed"],
)
def test_what_vela_can_shrink_is_left_to_it(module, shape, small):
    board = load_board(small)
    needs = list(least_needs(load_model(module, (torch.rand(shape),)), board, "float"))
    assert needs
    assert all(need.size < board.memory[need.memories[-1]].size for need in needs)


WEIGHTS = {
    "uniform": lambda w: w.uniform_(-1, 1),
    "normal": lambda w: w.normal_(),
    "heavy tails": lambda w: w.normal_().pow_(3),
    "pruned": lambda w: w.normal_().mul_(torch.rand_like(w) < 0.1),
    "clustered": lambda w: w.normal_().sign_(),
    "uneven inputs": lambda w: w.normal_().mul_(torch.logspace(0, -2, w.shape[1])),
    "uneven outputs": lambda w: w.normal_().mul_(torch.logspace(0, -3, len(w))[:, None]),
}


@pytest.mark.slow
@pytest.mark.parametrize("board", ["corstone-300", "corstone-320"])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_vela_never_compresses_below_the_bound(kind, board, tmp_path):
    layer = nn.Linear(1024, 128, bias=False)
    WEIGHTS[kind](layer.weight.data)
    options = {"board": board, "allow": ["uncalibrated"], "build_dir": tmp_path}
    options["flash_budget"] = "1MiB"  # Or an Ethos-U85 may get the fast format, which is larger.
    pte = armsdk.lower_model(layer, inputs=(torch.rand(1, 1024),), **options)
    (call,) = read_program(pte).delegates
    assert 0.3 < least_compressed_size(layer.weight) / len(call.stream.constants) < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    [
        nn.Conv2d(1, 1, 3, 3),
        widening(),
        nn.Sequential(nn.Conv2d(1, 64, 1), nn.AdaptiveAvgPool2d(1)),
    ],
    ids=["input", "output", "averaged"],
)
def test_the_smallest_lowering_never_needs_less_sram_than_the_bound(module, tmp_path):
    board, example = load_board("corstone-300"), (torch.rand(1, 1, 128, 128),)
    options = {"board": board.name, "optimize": "size", "io": "quantized", "build_dir": tmp_path}
    program = read_program(
        armsdk.lower_model(module, inputs=example, allow=["uncalibrated"], **options)
    )
    needs = least_needs(load_model(module, example), board, "quantized")
    bound = max(need.size for need in needs if need.memories == ("isram",))
    assert bound <= plan_memory(program, board).sram_bytes
