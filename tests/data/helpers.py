import numpy as np

from armsdk.data.preparation import Preparation
from armsdk.data.samples import Intake
from armsdk.program.interface import TensorSpec
from armsdk.spec.option import read_options


def read(data, *shapes, role="inputs", has_state=False, dtype=np.float32, grid=None, **options):
    specs = [TensorSpec(shape, np.dtype(dtype), grid) for shape in shapes]
    return Intake(specs, has_state, read_options(Preparation, options)).read(data, role)


def stacked(data, index=0):
    return np.stack([sample[index] for sample in data.samples])


def lengths(data):
    return [len(recording) for recording in data.samples.sequences]
