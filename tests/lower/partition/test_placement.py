"""What the NPU cannot run goes to the CPU with a reason, and what nothing can run is refused."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import armsdk
from armsdk.errors import InputError
from armsdk.generate.kernels.registry import BINDERS
from armsdk.lower.compile import VelaError
from armsdk.lower.compile.variant import Variant
from tests.lower.helpers import IMAGE, U55, U85, Function, lower_and_run, normal_samples, seeded


def reasons(outcome):
    return {operator.name: operator.reason for operator in outcome.lowered.cpu_operators}


@pytest.mark.parametrize(("board", "precision"), [(U55, "int8"), (U85, "a16w8")])
def test_a_pool_may_follow_a_table(board, precision, tmp_path):
    def forward(self, x):
        logarithm = self.conv((x.abs() + 1).log())
        pooled = F.avg_pool2d(x.sigmoid(), 2), F.adaptive_avg_pool2d(x.tanh(), 2)
        return *pooled, F.adaptive_avg_pool2d(logarithm, 1)

    model = Function(forward, conv=seeded(lambda: nn.Conv2d(4, 4, 1)))
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, board, precision=precision)
    assert not reasons(outcome)
    assert outcome.sqnr_db > 25


@pytest.mark.parametrize("cut", [lambda x: x.chunk(3, 1), lambda x: x.unbind(1)])
def test_the_pieces_of_a_split_stay_on_the_npu_round_a_cpu_product(cut, tmp_path):
    def forward(_, x):
        q, k, v = cut(x * 2)
        return (q @ k.mT).tanh() + v.tanh()

    samples = normal_samples((1, 3, 4, 4))
    outcome = lower_and_run(Function(forward), samples, tmp_path, U55, precision="a16w8")
    assert reasons(outcome).keys() == {"aten::bmm"}
    assert outcome.sqnr_db > 40


def test_operators_that_the_npu_would_get_wrong_run_on_the_cpu(tmp_path):
    def forward(_, x):
        return x.cumsum(1), (x * 50 > torch.arange(130) - 65), x.double().sum(1).float(), x.half()

    outcome = lower_and_run(Function(forward), normal_samples((1, 130)), tmp_path, U85)
    assert "at most 128" in reasons(outcome)["aten::cumsum"]
    assert "integers with quantized" in reasons(outcome)["aten::gt"]
    assert (outcome.actual[1] == outcome.exact[1]).mean() > 0.97


def test_only_the_operator_that_the_backend_fails_on_goes_to_the_cpu(tmp_path):
    model = Function(lambda _, x, weight: F.linear(x.tanh(), weight).tanh())
    outcome = lower_and_run(model, normal_samples((2, 8), (4, 8)), tmp_path)
    assert "The Arm backend fails on it" in reasons(outcome)["aten::mm"]
    assert "aten::tanh" not in reasons(outcome)
    assert outcome.sqnr_db > 25


def test_layers_with_weights_may_follow_such_an_operator(tmp_path):
    model = Function(
        lambda self, x: self.conv(x.cumsum(2)), conv=seeded(lambda: nn.Conv2d(4, 4, 1))
    )
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, U85, precision="a16w8")
    assert reasons(outcome).keys() == {"aten::cumsum"}
    assert outcome.sqnr_db > 40


@pytest.mark.slow
def test_a_layer_that_arm_cannot_decompose_stays_float(tmp_path):
    lstm = seeded(lambda: nn.LSTM(4, 4, proj_size=2))
    model = Function(lambda self, x: self.lstm(x * 2)[0], lstm=lstm)
    outcome = lower_and_run(model, normal_samples((1, 1, 4)), tmp_path)
    assert "The Arm backend fails on it" in reasons(outcome)["aten::sigmoid"]
    assert "npu" in outcome.steps
    assert outcome.sqnr_db > 25


def test_an_operator_that_vela_refuses_goes_to_the_cpu(monkeypatch, tmp_path):
    def compile_unless_pooling(self, settings):
        if any(operator.kind == "MAX_POOL2D" for operator in self.graph.operators):
            raise VelaError("no pools today")
        return compile_variant(self, settings)

    compile_variant = Variant.compile
    monkeypatch.setattr(Variant, "compile", compile_unless_pooling)
    model = nn.Sequential(nn.Tanh(), nn.MaxPool2d(2))
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path)
    (reason,) = reasons(outcome).values()
    assert "Vela cannot compile it" in reason
    assert "no pools today" in reason
    assert "npu" in outcome.steps
    assert outcome.sqnr_db > 30


@torch.library.custom_op("tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("forward", "operator", "way_out"),
    [
        (lambda _, x: x[x > 0].sum(), "aten::index", "torch.where"),
        (lambda _, x: torch.randn_like(x), "aten::randn_like", "as an input"),
        (lambda _, x: halve(x), "tests::halve", "supply its kernel"),
        (lambda _, x: x.lgamma(), "aten::lgamma", "armsdk_kernel_aten_lgamma"),
    ],
)
def test_a_refusal_gives_operator_line_and_way_out(forward, operator, way_out, tmp_path):
    with pytest.raises(InputError) as refusal:
        armsdk.build_model(
            Function(forward).eval(),
            inputs=normal_samples(IMAGE),
            allow=["uncalibrated"],
            build_dir=tmp_path,
        )
    assert all(part in str(refusal.value) for part in (operator, "helpers.py:", way_out))


def bags(mode):
    bag = seeded(lambda: nn.EmbeddingBag(8, 3, mode=mode, padding_idx=1))
    return Function(lambda self, x: self.bag(x[0].argsort(-1)[:, :3]), bag=bag)


WITHOUT_A_KERNEL = {
    "distances": lambda _, x: (torch.cdist(x, x + 1), torch.cdist(x, -x, p=torch.inf)),
    "order": lambda _, x: (x.median(-1).values, x.kthvalue(2, 1, True).values, x.median()[None]),
    "running": lambda _, x: (*x.cummax(-1), *x.cummin(1), x.logcumsumexp(2)),
    "search": lambda _, x: (
        torch.bucketize(x, torch.tensor([-1.0, 0, 1]), right=True),
        torch.searchsorted(x.sort(-1).values, x),
    ),
    "scatter": lambda _, x: x.masked_scatter(x > 0, x.flip(1)),
    "long_indices": lambda _, x: (
        x.index_fill(1, torch.tensor([0, 2]), 1.0),
        x.take(torch.tensor([3, 9])),
        x.take_along_dim(torch.tensor([[[1, 4]]]), -1),
    ),
    "infinite_settings": lambda _, x: (x.norm(torch.inf, -1), (x * 900).clamp(0, torch.inf)),
}


@pytest.mark.parametrize(
    "model",
    [*map(Function, WITHOUT_A_KERNEL.values()), *map(bags, ("sum", "mean", "max"))],
    ids=[*WITHOUT_A_KERNEL, "bag_sum", "bag_mean", "bag_max"],
)
def test_rarer_operators_pass_every_link_and_have_kernels(model, tmp_path):
    outcome = lower_and_run(model, normal_samples((1, 5, 8)), tmp_path)
    on_cpu = {step.operator for step in outcome.program.steps if hasattr(step, "operator")}
    assert on_cpu <= BINDERS.keys()
