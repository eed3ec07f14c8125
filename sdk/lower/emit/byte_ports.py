"""Lets delegates read uint8 and boolean inputs, and write uint8 outputs, in place of the CPU.

TOSA's bytes have no sign, so each cast is one table. It gives the very codes that the CPU would.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import Node

from armsdk.lower.graph import internals
from armsdk.lower.graph.editing import DEQUANTIZE, is_call, results_of
from armsdk.lower.graph.origin import module_path, operator_name
from armsdk.lower.partition.byte_casts import BYTE_TABLE
from armsdk.lower.partition.quantized_interface import rename_outputs
from armsdk.program.plan import Array
from armsdk.tosa import Builder, DType, Value, constant, read_graph, write_graph

_DELEGATE = torch.ops.higher_order.executorch_call_delegate
_SIGNED = np.arange(-128, 128)  # A table's entries are in this order.
_SPARE_BITS = 14  # The most that a rescale may add to 16.


def absorb_byte_casts(program: ExportedProgram) -> None:
    for call in program.graph.find_nodes(op="call_function", target=_DELEGATE):
        delegate = getattr(program.graph_module, call.args[0].target)
        _absorb_inputs(program, call, delegate)
        for item in list(call.users):
            if cast := _cast_to_bytes(item):
                _absorb_output(item, cast, delegate)
    rename_outputs(program)


def _absorb_inputs(program: ExportedProgram, call: Node, delegate: Any) -> None:
    ports = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    arguments = zip(call.args[1:], internals.annotation_of(delegate), strict=True)
    read: list[Any] = [argument for argument, is_read in arguments if is_read]
    for position, codes in enumerate(read):
        index, table = codes.meta.get("custom", {}).get(BYTE_TABLE, (0, None))
        port = ports[program.graph_signature.user_inputs[index]]
        if table is None or port in call.args:
            continue
        graph, builder = read_graph(bytes(delegate.processed_bytes)), Builder()
        builder.module = module_path(codes.all_input_nodes[0])
        old = graph.inputs[position]
        new = builder.input(DType.INT8, old.shape)
        _looked_up(builder, new, np.array(table)[_SIGNED], old.dtype)
        *first, last = builder.operators
        operators = (*first, replace(last, outputs=(old,)), *graph.operators)
        inputs = tuple(new if value is old else value for value in graph.inputs)
        internals.set_payload(
            delegate, write_graph(replace(graph, inputs=inputs, operators=operators))
        )
        call.replace_input_with(codes, port)


def _cast_to_bytes(item: Node) -> Node | None:
    """The cast that alone reads a delegate's result, if it keeps the order in memory."""
    values = next(iter(item.users), None)
    values = values if is_call(values, DEQUANTIZE) else item
    if (
        len(item.users) != 1
        or not values
        or (values is item and item.meta["val"].dtype != torch.int8)
    ):
        return None
    cast, *others = values.users
    if others or not operator_name(cast).endswith("_to_dim_order_copy"):
        return None
    result = cast.meta["val"]
    return (
        cast
        if (result.dtype, result.stride()) == (torch.uint8, item.meta["val"].stride())
        else None
    )


def _absorb_output(item: Node, cast: Node, delegate: Any) -> None:
    values = cast.all_input_nodes[0]
    graph, builder = read_graph(bytes(delegate.processed_bytes)), Builder()
    builder.module = module_path(cast)
    position: Any = item.args[1]
    codes = graph.outputs[position]

    def floats(numbers: Array) -> Array:
        return np.asarray(
            DEQUANTIZE(torch.tensor(numbers.astype(codes.dtype.numpy)), *values.args[1:])
        )

    if values is item:  # Integers, whose bytes the cast keeps.
        new = codes
    elif codes.dtype is DType.INT8:
        new = _looked_up(builder, codes, floats(_SIGNED).astype(np.int64), DType.INT8)
    elif low_byte := _low_byte(builder, codes, floats):
        new = _looked_up(builder, low_byte, _SIGNED + 128, DType.INT8)
    else:
        return
    outputs = (*graph.outputs[:position], new, *graph.outputs[position + 1 :])
    operators = (*graph.operators, *builder.operators)
    internals.set_payload(
        delegate, write_graph(replace(graph, outputs=outputs, operators=operators))
    )
    results = item.all_input_nodes[0].meta["val"] = list(item.all_input_nodes[0].meta["val"])
    results[position] = item.meta["val"] = cast.meta["val"]
    results_of(delegate.original_module.graph)[position].meta["val"] = cast.meta["val"]
    cast.replace_all_uses_with(item)


def _looked_up(builder: Builder, signed: Value, entries: Array, dtype: DType) -> Value:
    if dtype is DType.INT8:
        return builder.add("TABLE", [signed, constant(entries, dtype)])
    # A 16-bit table interpolates between 513 knots, and each byte is put on one of them.
    knots = np.interp(np.arange(513), np.arange(0, 512, 2), entries)
    spread = builder.rescale(signed, dtype, shift=30 - 8)
    wide = builder.add("TABLE", [spread, constant(knots, dtype)], DType.INT32)
    return builder.rescale(wide, dtype, shift=30 + 7)


def _low_byte(builder: Builder, codes: Value, floats: Callable[[Array], Array]) -> Value | None:
    """Each 16-bit value as the cast gives it, less 128: cut towards zero, and wrapped."""
    whole = _whole_part(builder, codes, floats)
    if whole is None:
        return None
    centred = builder.binary("SUB", whole, 128)
    turns = builder.binary("ARITHMETIC_RIGHT_SHIFT", centred, 8, round=True)
    wrapped = builder.binary("SUB", centred, builder.rescale(turns, DType.INT32, shift=30 - 8))
    return builder.rescale(wrapped, DType.INT8)


def _whole_part(builder: Builder, codes: Value, floats: Callable[[Array], Array]) -> Value | None:
    """Rounds after a move of one half towards zero. None unless a rescale gets all codes right."""
    numbers = np.arange(-(2**15), 2**15)
    wanted = np.trunc(floats(numbers))
    step = float(floats(np.array([1]))[0])
    fraction, exponent = math.frexp(step)
    shift, half = 31 - exponent + _SPARE_BITS, math.ceil(2**_SPARE_BITS / (2 * step)) - 1
    if shift > 62 or np.abs(wanted).max() >= 2**21:
        return None
    moved = (numbers << _SPARE_BITS) - (numbers << _SPARE_BITS).clip(-half, half)
    # float32 rounds a few values up to a whole number, which a slightly larger multiplier follows.
    for multiplier in range(round(fraction * 2**31), 2**31)[:128]:
        if np.array_equal(moved * multiplier + (1 << shift - 1) >> shift, wanted):
            wide = builder.rescale(codes, DType.INT32, shift=30 - _SPARE_BITS)
            move = builder.binary("MINIMUM", builder.binary("MAXIMUM", wide, -half), half)
            return builder.rescale(
                builder.binary("SUB", wide, move), DType.INT32, multiplier, shift
            )
    return None
