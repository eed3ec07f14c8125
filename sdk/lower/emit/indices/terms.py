"""Integer expressions that know their range, from which a guard takes its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from armsdk.program.guards import INT32_RANGE, REDUCTIONS, Term, TermKind
from armsdk.program.plan import Array
from armsdk.reference.guards import evaluate

# Beyond these a check would take the CPU more time or flash than the NPU saves.
_MOST_STEPS = 1 << 22
_MOST_CONSTANTS = 1 << 16


@dataclass(eq=False)
class Expression:
    """A flat tensor. `low` and `high` tighten once a limit on it is sure to be checked."""

    kind: TermKind | None  # None if the CPU cannot work it out before the job.
    count: int
    low: int
    high: int
    operands: tuple["Expression", ...] = ()
    numbers: tuple[int, ...] = ()
    steps: int = 1  # For one element.

    def lies_within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


def constant(values: Array) -> Expression:
    if not values.size:
        return filled(0, 0)
    low, high = int(values.min()), int(values.max())
    if low == high:
        return filled(low, values.size)
    if values.size > _MOST_CONSTANTS:
        return Expression(None, values.size, low, high)
    return Expression("constant", values.size, low, high, numbers=tuple(map(int, values.flat)))


def filled(number: int, count: int) -> Expression:
    return Expression("constant", count, number, number, numbers=(number,))


def elementwise(kind: TermKind, first: Expression, *others: Expression | int) -> Expression:
    rest = [filled(x, first.count) if isinstance(x, int) else x for x in others]
    neutral = {"add": 0, "subtract": 0, "shift": 0, "multiply": 1, "divide": 1}.get(kind)
    if rest[0].kind == "constant" and rest[0].numbers == (neutral,):
        return first
    return combine(kind, first.count, [first, *rest])


def view(source: Expression, offset: int, axes: Sequence[tuple[int, int]]) -> Expression:
    """Each axis is a length and a stride."""
    merged: list[tuple[int, int]] = []
    for length, stride in axes:
        if merged and merged[-1][1] == length * stride:
            merged[-1] = merged[-1][0] * length, stride
        elif length != 1:
            merged.append((length, stride))
    count = math.prod(length for length, _ in merged)
    if count == source.count and merged in ([], [(count, 1)]):
        return source
    return combine("view", count, [source], (offset, *(n for axis in merged for n in axis)))


def combine(
    kind: TermKind, count: int, operands: Sequence[Expression], numbers: tuple[int, ...] = ()
) -> Expression:
    if all(x.kind == "constant" for x in operands):
        values = [evaluate(Term("constant", x.count, (), x.numbers), ()) for x in operands]
        return constant(evaluate(Term(kind, count, (), numbers), values))
    run = operands[0].count // count if kind in REDUCTIONS else 1
    steps = 1 + run * (max if kind == "join" else sum)(x.steps for x in operands)
    low, high = _range(kind, operands, run)
    if steps * count > _MOST_STEPS or not all(x.kind for x in operands):
        return Expression(None, count, low, high)
    return Expression(kind, count, low, high, tuple(operands), numbers, steps)


def _range(kind: TermKind, operands: Sequence[Expression], run: int) -> tuple[int, int]:
    a, b = operands[0], operands[-1]
    ends = list(product((a.low, a.high), (b.low, b.high)))
    match kind:
        case "view" | "take" | "least" | "greatest" | "sum":
            factor = run if kind == "sum" else 1
            found = [a.low * factor, a.high * factor]
        case "join" | "select":
            found = [end for x in operands[kind == "select" :] for end in (x.low, x.high)]
        case "equal" | "greater":
            found = [0, 1]
        case "add":
            found = [x + y for x, y in ends]
        case "subtract":
            found = [x - y for x, y in ends]
        case "multiply":
            found = [x * y for x, y in ends]
        case "minimum" | "maximum":
            found = list(map(min if kind == "minimum" else max, ends))
        case "shift":
            found = [x >> y for x, y in ends]
        case "divide" if b.low > 0:
            found = [abs(x) // y * (1 if x > 0 else -1) for x, y in ends]
        case "divide":
            found = [a.low, a.high, -a.low, -a.high]
        case "and" if max(a.low, b.low) >= 0:
            found = [0, min(x.high for x in operands if x.low >= 0)]
        case "or" | "xor" if min(a.low, b.low) >= 0:
            found = [0, (1 << max(a.high, b.high).bit_length()) - 1]
        case _:
            found = list(INT32_RANGE)
    return min(found), max(found)


def is_rearrangement(expression: Expression) -> bool:
    """Whether it holds every element of its operand and no other, as a broadcast does."""
    if expression.kind != "view":
        return False
    count = expression.operands[0].count
    term = Term("view", expression.count, (), expression.numbers)
    return np.unique(evaluate(term, [np.arange(count)])).size == count
