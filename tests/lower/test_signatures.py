import copy

import torch
from torch import nn
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument

from armsdk.lower.graph.signatures import with_quick_lookups


def test_quick_lookups_follow_each_kind_of_change():
    program = with_quick_lookups(torch.export.export(nn.Linear(2, 2), (torch.zeros(1, 2),)))
    assert program.graph_signature.inputs_to_parameters == {"p_weight": "weight", "p_bias": "bias"}
    assert not program.graph_signature.inputs_to_buffers

    signature = program.graph_signature
    signature.input_specs[1] = InputSpec(InputKind.BUFFER, TensorArgument("b"), "bias", True)
    assert signature.inputs_to_parameters == {"p_weight": "weight"}
    assert signature.inputs_to_buffers == {"b": "bias"}

    signature.replace_all_uses("b", "c")
    assert (
        signature.inputs_to_buffers == copy.deepcopy(signature).inputs_to_buffers == {"c": "bias"}
    )
