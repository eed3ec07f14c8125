"""Families of graphs that move data, or choose what runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armsdk.spec.npu import Family
from armsdk.tosa import DType, Graph, Operator, Value, constant
from testkit.random_graphs.builder import BOOL, INT8, INT16, INT32, RandomBuilder

_NEAREST, _BILINEAR = 1, 2


def move(b: RandomBuilder, x: Value) -> Value:
    """Any one operator that moves a rank-4 tensor."""
    kind = b.pick("TRANSPOSE", "TRANSPOSE", "REVERSE", "CONCAT", "PAD", "TILE", "SLICE", "RESHAPE")
    shape, axis = np.array(x.shape), b.integer(0, 3)
    if kind == "TRANSPOSE":
        return b.transpose(x, b.rng.permutation(4).tolist())
    if kind == "REVERSE":
        return b.add(kind, [x], axis=axis)
    if kind == "CONCAT":
        return b.concat([x, b.input(x.dtype, x.shape)], axis)
    if kind == "PAD":
        padding = b.rng.integers(0, 2, 8)
        operands = [x, constant(padding, DType.SHAPE), constant([7], x.dtype)]
        return b.add(kind, operands, None, shape + padding[::2] + padding[1::2])
    if kind == "TILE":
        copies = b.rng.integers(1, 3, 4)
        return b.add(kind, [x, constant(copies, DType.SHAPE)], None, shape * copies)
    if kind == "RESHAPE":
        return b.reshape(x, b.rng.permutation(shape).tolist())
    return b.slice(x, shape // 3, (shape + 1) // 2)


def layout(b: RandomBuilder) -> Value:
    shape = [b.pick(1, 1, 2), b.integer(1, 8), b.integer(1, 12), b.integer(1, 35)]
    x = b.input(b.pick(INT8, INT16, INT32), shape)
    for _ in range(b.integer(1, 3)):
        x = move(b, x)
    return x


def table_move_table(b: RandomBuilder) -> Value:
    shape = [1, *b.pair(1, 12), b.integer(1, 35)]
    return b.table(move(b, b.table(b.input(INT8, shape))))


def resize(b: RandomBuilder) -> Value:
    x = b.input(INT8, [1, *b.pair(2, 9), b.integer(1, 40)])
    is_bilinear = b.is_u85 and b.one_in(2)
    factor = b.pick(2, 4, 8)
    scale, offset, border, size = [], [], [], []
    for length in x.shape[1:3]:
        if b.is_u85:
            unit, step = b.pick(2, 4, 8, b.integer(1, 9)), b.pick(1, 2, 2, 3)
            start = b.integer(1 - unit, 0)
            count = ((length - 1) * unit - start) // step + 1
        else:
            unit, step, start, count = 2 * factor, 2, 1 - factor, length * factor
        scale += [unit, step]
        offset.append(start)
        border.append((count - 1) * step + start - (length - 1) * unit)
        size.append(count)
    operands = [x, *(constant(numbers, DType.SHAPE) for numbers in (scale, offset, border))]
    shape = [1, *size, x.shape[3]]
    if not is_bilinear:
        return b.add("RESIZE", operands, INT8, shape, mode=_NEAREST)
    blend = b.add("RESIZE", operands, INT32, shape, mode=_BILINEAR)
    return b.scale(blend, INT8, 1 / (scale[0] * scale[2])) if b.one_in(2) else blend


def gather_scatter(b: RandomBuilder) -> Value:
    batch, rows, picks, depth = b.integer(1, 2), b.integer(9, 30), b.integer(1, 9), b.integer(1, 30)
    x = b.input(b.pick(INT8, INT16, INT32), [batch, rows, depth])
    if b.one_in(2):
        indices = b.bounded_input(INT32, [batch, picks], (0, rows - 1))
        return b.add("GATHER", [x, indices], None, [batch, picks, depth])
    distinct = constant([b.rng.permutation(rows)[:picks] for _ in range(batch)], INT32)
    return b.add("SCATTER", [x, distinct, b.input(x.dtype, [batch, picks, depth])])


def control_flow(b: RandomBuilder) -> Graph:
    """COND_IF, or a WHILE_LOOP that counts an input down."""
    count, x = b.bounded_input(INT32, [1], (-2, 4)), b.input(INT8, b.image_shape())

    def is_positive(builder: RandomBuilder, number: Value) -> Value:
        return builder.add("GREATER", [number, builder.scalar(0, like=number)], BOOL)

    def branch(name: str, like: Sequence[Value], body: Callable[..., Sequence[Value]]) -> Graph:
        inner = RandomBuilder(b.rng, Family.U85)
        outputs = body(inner, *(inner.input(value.dtype, value.shape) for value in like))
        return replace(inner.finish(*outputs), name=name)

    if b.one_in(2):
        names = {"then_graph": "then", "else_graph": "else"}
        result = b.add("COND_IF", [is_positive(b, count), x], INT8, x.shape, **names)
        branches = [branch(name, [x], lambda i, v: [i.table(v)]) for name in names.values()]
    else:
        result = Value(INT8, x.shape)
        names = {"cond_graph": "test", "body_graph": "body"}
        b.operators.append(Operator("WHILE_LOOP", (count, x), (Value(INT32, (1,)), result), names))
        branches = [
            branch("test", [count, x], lambda i, n, _: [is_positive(i, n)]),
            branch("body", [count, x], lambda i, n, v: [i.binary("SUB", n, 1), i.table(v)]),
        ]
    return replace(b.finish(result), branches=tuple(branches))


FAMILIES = {
    family.__name__: family
    for family in (layout, table_move_table, resize, gather_scatter, control_flow)
}
