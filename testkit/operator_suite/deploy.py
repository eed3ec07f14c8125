"""Deploys one case on the simulator, and holds what the device returned against float."""

from itertools import cycle, product

import numpy as np
import torch
from torch.utils import _pytree as pytree

import armsdk
from armsdk.program.conversions import QUANTIZE
from armsdk.program.reader import read_program
from testkit.operator_suite.cases import Closeness, Result

FAR = 0.1  # Of an output's peak: 13 to 25 steps at int8.


def deploy_case(case, folder, build_dir):
    """Only errors that armsdk explains become a result. Any other is a bug, and is raised."""
    path = folder / case.file
    try:
        report = armsdk.deploy_model(
            path, board=case.board, precision=case.precision, allow=["loss"], build_dir=build_dir
        )
    except armsdk.ArmsdkError as error:
        return Result(case=case, problem=str(error))

    grids = _input_grids(read_program((build_dir / "lowered.pte").read_bytes()))
    exact, rounded = _float_outputs(path, {}), _float_outputs(path, grids)
    nudged = [_float_outputs(path, grids, steps) for steps in _nudges(len(grids))]
    return Result(
        case=case,
        problem=None if report.verdict == "pass" else " ".join((report.verdict, *report.reasons)),
        delegates=report.delegates,
        cpu_ops=report.cpu_ops,
        repairs=report.repairs,
        to_float=_closeness(case, report, exact),
        to_float_of_rounded_inputs=_closeness(case, report, rounded),
        far_values=sum(
            map(far_values, report.device_outputs[0], zip(exact, rounded, *nudged, strict=True))
        ),
    )


def far_values(actual, floats):
    """How many values lie well outside all that float gives for inputs a step either way."""
    floats = np.stack(floats)
    known = np.isfinite(floats).all(axis=0)
    margin = FAR * np.abs(floats[0][known]).max(initial=0)
    is_near = (actual >= floats.min(axis=0) - margin) & (actual <= floats.max(axis=0) + margin)
    return int(np.count_nonzero(known & ~is_near))


def _nudges(inputs):
    """Each pair of signs for the first two inputs, whose jump may lie where they are equal."""
    return [cycle(signs) for signs in product((-1, 1), repeat=min(inputs, 2))]


def _input_grids(program):
    """By input, the scale, zero point and limits with which the firmware quantizes it."""
    positions = {port.tensor.buffer: index for index, port in enumerate(program.inputs)}
    return {
        positions[call.inputs[0].buffer]: call.arguments[1:5]
        for call in program.kernels
        if call.operator == QUANTIZE and call.inputs[0].buffer in positions
    }


@torch.no_grad()
def _float_outputs(path, grids, steps=None):
    """From PyTorch alone, so that this check shares no code with the one in the product."""
    program = torch.export.load(path)
    leaves = pytree.tree_leaves(program.example_inputs)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    for index, grid in grids.items():
        tensors[index].data = torch.fake_quantize_per_tensor_affine(tensors[index], *grid)
        tensors[index].data += grid[0] * (next(steps) if steps else 0)
    args, kwargs = program.example_inputs
    outputs = pytree.tree_leaves(program.module()(*args, **kwargs))
    return [output.double().numpy() for output in outputs if isinstance(output, torch.Tensor)]


def _closeness(case, report, exact):
    """Over the values that are finite in float, since integers have no infinity."""
    expected = np.concatenate([array.ravel() for array in exact])
    actual = np.concatenate([array.ravel() for array in report.device_outputs[0]])
    steps = np.repeat([output.scale or 0 for output in report.outputs], [x.size for x in exact])
    finite = np.isfinite(expected)
    expected, errors, steps = expected[finite], np.abs(actual - expected)[finite], steps[finite]
    missed = errors > case.atol + case.rtol * np.abs(expected) + case.qtol * steps
    if not missed.any():
        return Closeness()
    signal = np.square(expected).sum() + np.finfo(float).tiny
    return Closeness(float(missed.mean()), float(10 * np.log10(signal / np.square(errors).sum())))
