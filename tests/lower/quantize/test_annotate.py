"""Arm's backend lowers only graphs whose tensors share scales as its own quantizer has them."""

import pytest
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.quantizer import TOSAQuantizer
from torch.fx import Node
from torchao.quantization.pt2e import prepare

from armsdk.lower.graph.retrace import working_copy
from armsdk.lower.prepare import prepare_model
from armsdk.lower.quantize.precision import CONFIGS
from armsdk.lower.quantize.quantizer import Quantizer
from armsdk.spec.options import LowerOptions
from testkit.random_models import random_model
from tests.lower.helpers import exported, seeded

SPEC = EthosUCompileSpec("ethos-u85-256")


def scales(quantizer, module):
    """For each result and operand, its type and the number of its scale."""
    module = working_copy(module)
    quantizer.annotate(module)
    specs = prepare._get_edge_or_node_to_qspec(module)
    groups = prepare._get_edge_or_node_to_group_id(specs)
    observers = prepare._get_obs_or_fq_map(groups, specs, is_qat=False)
    return {
        slot.name if isinstance(slot, Node) else (slot[0].name, slot[1].name): (
            type(observers[slot]),
            observers[slot].dtype,
            group,
        )
        for slot, group in groups.items()
    }


@pytest.mark.parametrize(
    "seed", [*range(2, 6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 100))]
)
def test_tensors_share_scales_as_with_arms_quantizer(seed):
    model, script = random_model(seed), {}
    seeded(lambda: exec(model.source, script))
    precision = model.options["precision"]
    ours = Quantizer(SPEC, LowerOptions(precision=precision))
    module = prepare_model(exported(script["model"], script["calibration"]))
    decomposed = ours.transform_for_annotation(module)
    arms = TOSAQuantizer(SPEC).set_global(CONFIGS[precision])
    assert scales(ours, decomposed) == scales(arms, decomposed)
