import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from armsdk.boards import load_board
from armsdk.lower.pipeline import lower
from armsdk.program.interface import from_device, to_device
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Program
from armsdk.program.reader import read_program
from armsdk.reference.compare import sqnr_db
from armsdk.reference.program import Reference
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph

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


def lower_and_run(model, samples, artifacts, board=U55, npu=None, passes=(), **options):
    """Lower with `samples` as calibration, then run them in order, in float and in integers."""
    target = load_board(board).with_npu(Npu(npu)) if npu else load_board(board)
    arrays = as_arrays(samples)
    lowered = lower(
        exported(model, samples),
        arrays,
        target,
        LowerOptions(**options),
        artifacts=artifacts,
        passes=passes,
    )
    program = read_program(lowered.pte)
    reference = Reference(program, [delegate.tosa for delegate in lowered.delegates])
    results = [reference.run(tuple(map(to_device, program.inputs, sample))) for sample in arrays]
    actual = [list(map(from_device, program.outputs, result)) for result in results]
    model = copy.deepcopy(model).eval()
    exact = [_tensors(model(*copy.deepcopy(sample))) for sample in samples]
    return Outcome(lowered, program, _stacked(exact), _stacked(actual))


def _tensors(result):
    leaves = pytree.tree_leaves(result)
    return [x.detach().numpy().copy() for x in leaves if isinstance(x, torch.Tensor)]


def _stacked(samples):
    return [np.stack(arrays) for arrays in zip(*samples, strict=True)]
