"""Binds the CPU operators of a program to the C kernels in firmware/kernels."""

from collections.abc import Collection

from armsdk.errors import InputError

# Importing a module registers its binders.
from armsdk.generate.kernels import (  # noqa: F401
    codes,
    elementwise,
    indexing,
    movement,
    norms,
    quantize,
    reductions,
    stages,
    windows,
)
from armsdk.generate.kernels.fast import FAST_BINDERS
from armsdk.generate.kernels.function import Function, KernelBinding, UnsupportedCallError
from armsdk.generate.kernels.registry import BINDERS, check_arguments
from armsdk.generate.kernels.supplied import bind_supplied, supplied_kernels, symbol_for
from armsdk.program.plan import Argument, KernelCall, Tensor

__all__ = [
    "KernelBinding",
    "MissingKernelError",
    "bind_kernel",
    "has_kernel",
    "kernel_names",
    "run_binder",
    "supplied_kernels",
]


class MissingKernelError(InputError):
    """An operator is left on the CPU, and nothing implements it."""

    def __init__(self, call: KernelCall, case: str = "") -> None:
        super().__init__(
            f"There is no CPU kernel for {call.operator}.{call.overload or 'default'}{case}. "
            f"Rewrite the model without it, or define {symbol_for(call.operator)}() in a C file "
            "and pass that as a kernel source (see docs/cpu-kernels.md)."
        )
        self.operator = call.operator


def has_kernel(operator: str, overload: str | None = None) -> bool:
    """Whether an operator such as "aten::add" has a kernel, for one out variant or for any."""
    return operator in BINDERS and (overload is None or overload in BINDERS[operator])


def kernel_names() -> list[str]:
    return sorted(BINDERS)


def bind_kernel(
    call: KernelCall, name: str, supplied: Collection[str] = frozenset()
) -> KernelBinding:
    """Write the C for one call. `supplied` names the user's kernels, which take precedence."""
    function = Function(name, call.outputs)
    if symbol_for(call.operator) in supplied:
        bind_supplied(function, call)
    else:
        run_binder(function, call)
    return function.finish()


def run_binder(function: Function, call: KernelCall) -> None:
    def as_view(argument: Argument) -> object:
        if isinstance(argument, tuple):
            return tuple(map(as_view, argument))
        return function.view(argument) if isinstance(argument, Tensor) else argument

    if not has_kernel(call.operator, call.overload):
        raise MissingKernelError(call)
    try:
        binder = FAST_BINDERS[call.operator] if call.fast else BINDERS[call.operator][call.overload]
        arguments = [function, *map(as_view, call.arguments)]
        check_arguments(binder, arguments)
        if any(tensor.size for tensor in call.outputs):
            binder(*arguments)
    except UnsupportedCallError as case:
        raise MissingKernelError(call, f" with {case}") from None
    # A damaged file can hold any value in any place, and NumPy is what finds the misfit.
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The model's call to {call.operator} is not valid: {error}. Export the model again."
        ) from error
