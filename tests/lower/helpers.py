import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from armsdk.boards import load_board
from armsdk.lower.pipeline import lower
from armsdk.lower.source import Source
from armsdk.model.exported import Model
from armsdk.model.original import CalledModule
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Program
from armsdk.program.reader import read_program
from armsdk.reference.checks import first_broken
from armsdk.reference.compare import sqnr_db
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph
from armsdk.workflow.sources.pytorch.checking import gather_evidence

U55, U85 = "corstone-300", "corstone-320"
IMAGE = (1, 4, 8, 6)


class Function(nn.Module):
    """A model from `function(self, *inputs)`, with the given layers and buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.add_module if isinstance(part, nn.Module) else self.register_buffer)(name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def seeded(make, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return make()


def normal_samples(*shapes, count=4):
    return seeded(lambda: [tuple(map(torch.randn, shapes)) for _ in range(count)], seed=1)


def as_arrays(samples):
    return [tuple(x.numpy() for x in sample) for sample in samples]


def exported(model, samples):
    return torch.export.export(copy.deepcopy(model).eval(), copy.deepcopy(samples[0]))


@dataclass
class Outcome:
    lowered: Lowered
    program: Program
    exact: list  # For each output, all samples stacked.
    actual: list

    @property
    def sqnr_db(self):
        """Of the worst output of the integer reference."""
        assert [x.shape for x in self.actual] == [x.shape for x in self.exact]
        return min(map(sqnr_db, self.actual, self.exact))

    @property
    def steps(self):
        return [getattr(step, "operator", "npu").split("::")[-1] for step in self.program.steps]

    @property
    def tosa_operators(self):
        return [op for d in self.lowered.delegates for op in read_graph(d.tosa).operators]


def device_db(report, model, samples):
    """As `Outcome.sqnr_db` measures it, for a model with one output."""
    exact = [model(*sample).detach().numpy() for sample in samples]
    return sqnr_db(np.stack([x for (x,) in report.device_outputs]), np.stack(exact))


def plain_options(**options):
    """Neither tuned nor widened unless asked, so that other tests do not pay for it."""
    return LowerOptions(**{"tune": False, "goal": None} | options)


def quantize(model, samples, npu="ethos-u85-256", **options):
    source = Source.for_npu(exported(model, samples), as_arrays(samples), Npu(npu))
    return source.quantized(plain_options(**options))


def lower_and_run(model, samples, artifacts, board=U55, npu=None, passes=(), **options):
    """Lower with `samples` as calibration, then run them in order through the chain of checks."""
    target = load_board(board).with_npu(Npu(npu)) if npu else load_board(board)
    arrays = as_arrays(samples)
    program = exported(model, samples)
    source = Source.for_npu(program, arrays, target.npu.name, passes=passes)
    lowered = lower(source, target, plain_options(**options), artifacts)
    loaded = Model(program, arrays[0], original=CalledModule(copy.deepcopy(model).eval()))
    evidence, _ = gather_evidence(loaded, lowered, [arrays], arrays)
    assert not first_broken(evidence.checks), first_broken(evidence.checks).detail
    assert evidence.reference, evidence.no_reference
    plan = read_program(lowered.pte)
    return Outcome(lowered, plan, _stacked(evidence.exact or ()), _stacked(evidence.reference))


def _stacked(samples):
    return [np.stack(arrays) for arrays in zip(*samples, strict=True)]
