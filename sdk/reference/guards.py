"""Evaluates the guard of a step, as the firmware does."""

from collections.abc import Callable, Sequence

import numpy as np

from armsdk.errors import InputError
from armsdk.program.guards import Guard, Term
from armsdk.program.plan import Array

_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "select": np.where,
    "take": np.take,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": lambda a, b: np.sign(a) * np.sign(b) * (abs(a) // np.maximum(abs(b), 1)),
    "shift": np.right_shift,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "equal": np.equal,
    "greater": np.greater,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_REDUCTIONS: dict[str, Callable[..., Array]] = {"sum": np.sum, "least": np.min, "greatest": np.max}
_NO_WRAPPING = " The NPU does not count from the end: write `index % length` in the model."


def enforce(guard: Guard, inputs: Sequence[bytes]) -> None:
    """Raise InputError where the firmware would give ARMSDK_ERROR_KERNEL."""
    values: list[Array] = []
    for limit in sorted(guard.limits, key=lambda limit: limit.term):
        for term in guard.terms[len(values) : limit.term + 1]:
            values.append(evaluate(term, [values[place] for place in term.operands], inputs))
        found = values[limit.term]
        if (outside := found[(found < limit.low) | (found > limit.high)]).size:
            wraps = limit.low == 0 and -limit.high - 1 <= outside[0] < 0
            raise InputError(
                f"{limit.subject} is {outside[0]}, and must be from {limit.low} to {limit.high}. "
                f"The firmware refuses this input.{_NO_WRAPPING * int(wraps)}"
            )


def evaluate(term: Term, operands: Sequence[Array], inputs: Sequence[bytes] = ()) -> Array:
    if term.kind == "input":
        result = np.frombuffer(inputs[term.numbers[0]], f"<i{term.numbers[1]}")
    elif term.kind == "constant":
        result = np.broadcast_to(term.numbers, term.count)
    elif term.kind == "view":
        steps = np.ix_(*(np.arange(length) * stride for length, stride in term.axes))
        result = operands[0][np.ravel(sum(steps, np.array(term.numbers[0])))]
    elif term.kind == "join":
        result = np.concatenate(operands)
    elif term.kind in _REDUCTIONS:
        result = _REDUCTIONS[term.kind](operands[0].reshape(term.count, -1), axis=1)
    else:
        result = _ELEMENTWISE[term.kind](*operands)
    return result.astype(np.int64)
