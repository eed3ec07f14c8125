"""Kernels that the user supplies in C. firmware/kernels/armsdk_kernel.h is their interface."""

import re
from collections.abc import Iterable
from pathlib import Path

from armsdk.errors import InputError
from armsdk.generate.kernels.c_text import braces, dtype_name, literal, string
from armsdk.generate.kernels.function import Function
from armsdk.program.plan import Argument, KernelCall, Tensor

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)
_DEFINITION = re.compile(r"\b(armsdk_kernel_\w+)\s*\([^()]*\)\s*\{")


def symbol_for(operator: str) -> str:
    return "armsdk_kernel_" + operator.replace("::", "_")


def supplied_kernels(sources: Iterable[Path]) -> frozenset[str]:
    """The names of the kernels that C files define."""
    symbols: set[str] = set()
    for source in sources:
        try:
            text = source.read_text(errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read the kernel source {source}: {error.strerror}.") from None
        symbols.update(_DEFINITION.findall(_COMMENT.sub(" ", text)))
    return frozenset(symbols)


def bind_supplied(function: Function, call: KernelCall) -> None:
    def describe(tensor: Tensor) -> str:
        rank = len(tensor.shape)
        fields = [
            f".data = (void *){function.pointer(function.view(tensor))}",
            f".size = {tensor.size}",
            f".dtype = {dtype_name(tensor.dtype)}",
            f".rank = {rank}",
        ]
        if rank:
            fields.append(f".shape = {function.define('uint32_t', braces(tensor.shape), '[]')}")
            order = function.define("uint8_t", braces(tensor.dim_order), "[]")
            fields.append(f".dim_order = {order}")
        return braces(fields)

    def array(c_type: str, items: list[str]) -> str:
        return f"(const {c_type}[]){braces(items)}" if items else "0"

    def argument(value: Argument) -> str:
        count = 0
        match value:
            case Tensor():
                kind, member = "TENSOR", f".tensor = &(const armsdk_tensor){describe(value)}"
            case int():
                kind, member = "INTEGER", f".integer = {literal(int(value))}"
            case float():
                kind, member = "REAL", f".real = {literal(value)}"
            case str():
                kind, member = "TEXT", f".text = {string(value)}"
            case tuple():
                items = array("armsdk_argument", [argument(item) for item in value])
                kind, member, count = "LIST", f".items = {items}", len(value)
            case None:
                kind, member = "NONE", "0"
        return braces([f"ARMSDK_ARGUMENT_{kind}", count, braces([member])])

    symbol = symbol_for(call.operator)
    function.use("armsdk_kernel.h")
    function.add_definition(f"armsdk_status {symbol}(const armsdk_call *call);")
    function.add_lines(
        "const armsdk_call call = {",
        f"    {string(call.overload)},",
        f"    {array('armsdk_argument', [argument(value) for value in call.arguments])},",
        f"    {len(call.arguments)},",
        f"    {array('armsdk_tensor', [describe(tensor) for tensor in call.outputs])},",
        f"    {len(call.outputs)},",
        "};",
    )
    function.call(symbol, "&call", can_fail=True)
