"""Checks that the TOSA graphs still compute the model.

Everything later is compared with those graphs, so a fault in making them would pass unseen.
PyTorch's run of the quantized graph is too rough to be a reference, but it exposes a gross fault:
many values that are far off, where quantization alone would have left them near.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter

from armsdk.errors import ArmsdkError, MiscompileError
from armsdk.lower.capture import as_tensors
from armsdk.lower.editing import DEQUANTIZE, QUANTIZE
from armsdk.lower.failures import explained
from armsdk.lower.quantize.calibration import CHECKED_SAMPLES, Samples
from armsdk.program.interface import from_device, to_device
from armsdk.program.plan import Array, Program, Sample
from armsdk.reference.program import Reference

# Far off means more than this part of the output's peak, plus this much quantization noise.
_PEAK_FRACTION = 0.03
_NOISE_MULTIPLE = 4
# A rounding tie can flip a step function for all equal inputs at once, so distinct errors count.
_FEWEST_FAR_VALUES = 8
_LEAST_FAR_FRACTION = 0.2
_ADVICE = "This is a fault in ExecuTorch's Arm backend or in armsdk. Write the model another way."


class _Unrounded(Interpreter):
    """Gives a model that is quantized already something like a float result."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is QUANTIZE:
            value, scale, zero_point, low, high = args[:5]
            return (value / scale + zero_point).clamp(low, high)
        if target is DEQUANTIZE:
            return (args[0].float() - args[2]) * args[1]
        return super().call_function(target, args, kwargs)


def run_once(module: GraphModule, sample: Sample, *, rounding: bool) -> Sample:
    """The outputs of a flat module, whose state stays as it is."""
    interpreter = (Interpreter if rounding else _Unrounded)(copy.deepcopy(module))
    with explained("PyTorch cannot run the model"), torch.no_grad():
        return tuple(x.detach().numpy() for x in interpreter.run(*as_tensors([sample])[0]))


def decomposition_check(module: GraphModule, samples: Samples) -> Callable[[Samples], None]:
    """A check that the passes before quantization keep the float outputs of `module`."""
    with torch.no_grad():
        before = _stacked([module(*sample) for sample in samples[-CHECKED_SAMPLES:]])

    def check(outputs: Samples) -> None:
        for index, (exact, actual) in enumerate(zip(before, _stacked(outputs), strict=True)):
            if actual.shape != exact.shape or far_fraction(actual, exact, exact):
                raise MiscompileError(
                    f"Decomposing operators for the NPU changed output {index} of the float "
                    f"model. {_ADVICE}"
                )

    return check


def _stacked(outputs: Samples) -> list[Array]:
    """Squeezed, since the quantizer turns a scalar into a vector of one."""
    return [torch.stack(column).squeeze().numpy() for column in zip(*outputs, strict=True)]


def check_graphs(
    program: Program, graphs: Sequence[bytes], sample: Sample, exact: Sample, rounded: Sample
) -> None:
    """`exact` and `rounded` are PyTorch's outputs for `sample`, before and after quantization."""
    try:
        results = Reference(program, graphs).run(tuple(map(to_device, program.inputs, sample)))
    except ArmsdkError:
        return  # Deployment needs the same reference, and explains why there is none.
    outputs = zip(map(from_device, program.outputs, results), exact, rounded, strict=True)
    for index, (actual, float_output, rounded_output) in enumerate(outputs):
        if fraction := far_fraction(actual, float_output, rounded_output):
            raise MiscompileError(
                f"Lowering to TOSA changed what the model computes: {fraction:.0%} of output "
                f"{index} is far from PyTorch's result for the quantized model. {_ADVICE}"
            )


def far_fraction(actual: Array, exact: Array, rounded: Array) -> float:
    """The part of `actual` that is far off, or 0 if that is too little to prove a fault."""
    finite = np.isfinite(exact) & np.isfinite(rounded)
    if not finite.any():
        return 0
    actual, exact, rounded = (x[finite].astype(np.float64) for x in (actual, exact, rounded))
    noise = np.sqrt(np.mean(np.square(rounded - exact)))
    limit = _PEAK_FRACTION * np.abs(exact).max() + _NOISE_MULTIPLE * noise
    far = np.minimum(np.abs(actual - rounded), np.abs(actual - exact)) > limit
    errors = np.unique((actual - rounded)[far])
    proven = far.mean() >= _LEAST_FAR_FRACTION and len(errors) >= _FEWEST_FAR_VALUES
    return float(far.mean()) if proven else 0
