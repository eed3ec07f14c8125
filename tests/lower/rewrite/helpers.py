import torch

from armsdk.lower.graph.trail import Trail
from armsdk.lower.prepare import prepare_model
from armsdk.lower.rewrite import rewrite_model
from armsdk.reference.compare import sqnr_db
from armsdk.spec.options import LowerOptions
from tests.lower.helpers import exported, quantize


def rewritten(model, samples, u55=True, **options):
    module = prepare_model(exported(model, samples))
    rewrite_model(module, samples, u55, LowerOptions(**options), Trail())
    return module


def operators(module):
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    return [str(node.target).split(".")[1] for node in calls if "." in str(node.target)]


@torch.no_grad()
def assert_same_floats(module, model, samples, atol=1e-5):
    for sample in samples:
        expected = model(*sample)
        expected = expected if isinstance(expected, tuple) else (expected,)
        torch.testing.assert_close(tuple(module(*sample)), expected, rtol=1e-4, atol=atol)


def quantized(model, samples, npu="ethos-u55-128", **options):
    """PyTorch's own run of this is near the integer one, and much cheaper to get."""
    return quantize(model, samples, npu, **options).graph


@torch.no_grad()
def sqnr_of(module, model, samples):
    actual = [module(*sample)[0].numpy() for sample in samples]
    return sqnr_db(actual, [model(*sample).numpy() for sample in samples])
