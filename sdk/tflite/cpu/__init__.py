"""TFLite operators as calls of the CPU kernels."""

from armsdk.errors import InputError
from armsdk.tflite.cpu import (  # noqa: F401  They fill KERNELS.
    arithmetic,
    movement,
    pools,
    products,
    recurrent,
)
from armsdk.tflite.cpu.codes import KERNELS
from armsdk.tflite.cpu.exact import table_of
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import UNSUPPORTED_FORM
from armsdk.tflite.steps import Steps

_ADVICE = "Build the model without it, or end the model before it and do the rest in your code."


def has_kernel(operator: Operator) -> bool:
    return operator.kind in KERNELS and not operator.is_custom


def no_kernel_error(reasons: dict[Operator, str]) -> InputError:
    """Name one operator of each kind, with the reason why the NPU does not run it."""
    by_kind = {operator.kind: operator for operator in reversed(reasons)}
    listed = "; ".join(f"{op.label} ({reasons[op]})" for op in reversed(by_kind.values()))
    return InputError(f"Neither the NPU nor a CPU kernel runs {listed}. {_ADVICE}")


def run_on_cpu(steps: Steps, operator: Operator) -> None:
    try:
        if (table := table_of(operator)) is not None:
            entries = Tensor.holding(table, operator.output.dtype)
            operator = operator.part("LOOKUP", (*operator.operands, entries), operator.output)
        results = KERNELS[operator.kind](steps, operator, *operator.inputs)
        listed = results if isinstance(results, list) else [results]
        for tensor, result in zip(operator.outputs, listed, strict=True):
            steps[tensor] = result
    except UNSUPPORTED_FORM as error:
        raise InputError(
            f"{operator.label} is left to the CPU, whose kernel cannot run it: {error}. {_ADVICE}"
        ) from error
