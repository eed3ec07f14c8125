import pytest
import torch

from armsdk.errors import InputError
from tests.lower.helpers import Function, lower_and_run, normal_samples

aten = torch.ops.aten

SAMPLES = normal_samples((2, 16))
MODEL = Function(lambda _, x: torch.exp2(x))


def exp2_through_exp(module):
    for node in module.graph.find_nodes(op="call_function", target=aten.exp2.default):
        with module.graph.inserting_before(node):
            scaled = module.graph.call_function(aten.mul.Tensor, (node.args[0], 0.6931472))
        node.target, node.args = aten.exp.default, (scaled,)


def test_pass_moves_an_operator_to_the_npu(tmp_path):
    assert lower_and_run(MODEL, SAMPLES, tmp_path).lowered.cpu_operators
    outcome = lower_and_run(MODEL, SAMPLES, tmp_path, passes=[exp2_through_exp], require_npu=True)
    assert outcome.sqnr_db > 30


def test_passes_run_in_order_and_may_return_a_new_module(tmp_path):
    seen = []

    def replace_all(_):
        return torch.fx.symbolic_trace(lambda x: (x.abs(),))

    def look(module):
        seen.extend(node.target for node in module.graph.nodes if node.op == "call_function")

    lower_and_run(MODEL, SAMPLES, tmp_path, passes=[replace_all, look])
    assert seen == [aten.abs.default]


def raises(_):
    raise KeyError("weight")


def returns_a_flag(_):
    return True


def changes_a_shape(_):
    return torch.fx.symbolic_trace(lambda x: (x[0],))


def breaks_the_graph(module):
    (node,) = module.graph.find_nodes(op="call_function", target=aten.exp2.default)
    node.target = aten.mm.default


@pytest.mark.parametrize(
    ("user_pass", "message"),
    [
        (raises, "The pass raises failed.*KeyError: 'weight'"),
        (returns_a_flag, "The pass returns_a_flag returned bool"),
        (changes_a_shape, r"changed the model's inputs or outputs .*\(torch.float32\[16\]\)"),
        (breaks_the_graph, "The graph that the pass breaks_the_graph left does not export"),
    ],
)
def test_faulty_pass_is_named(user_pass, message, tmp_path):
    with pytest.raises(InputError, match=message):
        lower_and_run(MODEL, SAMPLES, tmp_path, passes=[user_pass])
