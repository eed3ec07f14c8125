"""What the CPU checks before a step runs, so that no index reaches outside its tensor.

A guard repeats the integer arithmetic that leads from a step's inputs to an index. It works in
64 bits on flat tensors, called terms, and holds some of them to limits.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from armsdk.program.flatbuffer import DamagedFileError

GUARD_SPEC = "armsdk_index_guard"  # A delegate's compile spec, as JSON.
INT32_RANGE = -(1 << 31), (1 << 31) - 1

TermKind: TypeAlias = Literal[
    "input",  # `numbers` are its place among the step's inputs, and the bytes of an element.
    "constant",  # `numbers` are its elements, or the one value of them all.
    "view",  # `numbers` are an offset, then a length and a stride for each axis.
    "join",  # One operand after the other.
    "take",  # Elements of the first operand, at the positions in the second.
    "select",
    # Of equally long runs of elements.
    "sum",
    "least",
    "greatest",
    # Element by element. "divide" rounds towards zero, and "shift" goes right.
    "add",
    "subtract",
    "multiply",
    "divide",
    "shift",
    "minimum",
    "maximum",
    "equal",
    "greater",
    "and",
    "or",
    "xor",
]
REDUCTIONS = ("sum", "least", "greatest")

_Natural: TypeAlias = Annotated[int, Meta(ge=0, le=INT32_RANGE[1])]
_Integer: TypeAlias = Annotated[int, Meta(ge=-(1 << 62), le=1 << 62)]


class Term(Struct, frozen=True, array_like=True):
    kind: TermKind
    count: _Natural
    operands: tuple[_Natural, ...] = ()  # Earlier terms.
    numbers: tuple[_Integer, ...] = ()

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The lengths and strides of a view, from the outermost."""
        return list(zip(self.numbers[1::2], self.numbers[2::2], strict=True))


class Limit(Struct, frozen=True, array_like=True):
    term: _Natural
    low: _Integer
    high: _Integer  # Inclusive.
    subject: str  # What a message calls an element of the term.


class Guard(Struct, frozen=True, omit_defaults=True):
    terms: tuple[Term, ...] = ()
    limits: tuple[Limit, ...] = ()  # In order: a later term may be defined only if these hold.
    sources: tuple[_Natural, ...] = ()  # The inputs on which an index depends, limited or not.
    clamped: tuple[str, ...] = ()  # The operators whose index is only known inside the job.


def input_guard(position: int, count: int, size: int, low: int, high: int, subject: str) -> Guard:
    """For an input whose own elements, of `size` bytes, must lie within limits."""
    term = Term("input", count, numbers=(position, size))
    return Guard((term,), (Limit(0, low, high, subject),), (position,))


def guard_to_text(guard: Guard) -> str:
    return msgspec.json.encode(guard).decode()


def guard_from_text(text: str, input_sizes: Sequence[int]) -> Guard:
    try:
        guard = msgspec.json.decode(text, type=Guard)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DamagedFileError(f"the check of its indices cannot be read: {error}") from None
    terms = guard.terms
    if not (
        all(max(term.operands, default=-1) < place for place, term in enumerate(terms))
        and all(_is_sound(x, [terms[i].count for i in x.operands], input_sizes) for x in terms)
        and all(limit.term < len(terms) for limit in guard.limits)
        and all(source < len(input_sizes) for source in guard.sources)
    ):
        raise DamagedFileError("the check of its indices is inconsistent")
    return guard


def _is_sound(term: Term, counts: list[int], input_sizes: Sequence[int]) -> bool:
    """`counts` are those of its operands."""
    if not term.count:
        return False
    match term.kind, counts, term.numbers:
        case "input", [], (place, 1 | 2 | 4 | 8 as size):
            return 0 <= place < len(input_sizes) and input_sizes[place] == term.count * size
        case "constant", [], numbers:
            return len(numbers) in (1, term.count)
        case "view", [count], (offset, *rest) if len(rest) % 2 == 0:
            lengths = [length for length, _ in term.axes]
            reach = [(length - 1) * stride for length, stride in term.axes]
            first, last = (offset + sum(end(x, 0) for x in reach) for end in (min, max))
            is_whole = min(lengths, default=1) > 0 and math.prod(lengths) == term.count
            return is_whole and first >= 0 and last < count
        case "join", _, ():
            return sum(counts) == term.count
        case "take", [_, count], ():
            return count == term.count
        case kind, [count], () if kind in REDUCTIONS:
            return count % term.count == 0
        case kind, _, () if kind not in ("input", "constant", "view", *REDUCTIONS):
            return counts == [term.count] * (3 if kind == "select" else 2)
    return False
