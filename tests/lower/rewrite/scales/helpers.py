import copy

import torch

from armsdk.lower.graph.state import detach_state
from armsdk.lower.graph.trail import Trail
from armsdk.lower.prepare import prepare_model
from armsdk.lower.rewrite import rewrite_model
from armsdk.spec.options import LowerOptions
from tests.lower.helpers import exported, seeded


def built(case, count=32):
    def build():
        model, sample = case()
        return model.eval(), [tuple(x.contiguous() for x in sample()) for _ in range(count)]

    return seeded(build)


def mended(model, samples, options=None, **arguments):
    """The float graph, its samples with the state that each meets, and the notes on scales."""
    module = prepare_model(exported(model, samples))
    state = detach_state(module)
    samples, trail = state.added_to(module, samples), Trail(state=state.initial)
    notes = rewrite_model(module, samples, False, options or LowerOptions(), trail, **arguments)
    return module, samples, [note for note in notes if "different scales" in note]


@torch.no_grad()
def outputs_of(module, samples):
    """For each output, all samples stacked."""
    results = (module(*sample) for sample in samples)
    tuples = [x if isinstance(x, tuple | list) else (x,) for x in results]
    return [torch.stack(column) for column in zip(*tuples, strict=True)]


def exact_outputs(model, samples):
    return outputs_of(copy.deepcopy(model), samples)


def worst_db(actual, exact):
    """Of the column that fares worst, without its offset. Any axis may hold the columns."""
    ratios = []
    for got, wanted in zip(actual, exact, strict=True):
        got, wanted = torch.as_tensor(got).double(), torch.as_tensor(wanted).double()
        signal, noise = wanted.var(0), (got - wanted).square().mean(0)
        for axis, size in enumerate(signal.shape):
            powers = [x.movedim(axis, 0).reshape(size, -1).sum(1) for x in (signal, noise)]
            ratios += (powers[0] / powers[1])[powers[0] > 0].tolist()
    return 10 * torch.tensor(min(ratios)).log10().item()
