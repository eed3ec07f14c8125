"""Writes the C of a guard. Each term is a function that gives one element, so it needs no RAM."""

import math
from collections.abc import Sequence
from itertools import accumulate

from armsdk.generate.kernels import KernelBinding
from armsdk.generate.kernels.c_text import braces
from armsdk.generate.kernels.function import with_includes
from armsdk.generate.kernels.loops import fail_if, indented
from armsdk.program.guards import REDUCTIONS, Guard, Term

_HEADER = "loops.h"
_FORMULAS = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "b == 0 ? 0 : a / b",
    "shift": "a >> (b & 63)",
    "minimum": "a < b ? a : b",
    "maximum": "a > b ? a : b",
    "equal": "a == b",
    "greater": "a > b",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
}
_STEPS = {"sum": "add", "least": "minimum", "greatest": "maximum"}


def bind_guard(guard: Guard, inputs: Sequence[str], name: str) -> KernelBinding:
    """`inputs` are the addresses of the step's inputs."""
    needed = {limit.term for limit in guard.limits}
    for place in reversed(range(len(guard.terms))):
        if place in needed:
            needed.update(guard.terms[place].operands)
    functions = [
        _function(f"int64_t {name}_{place}(int32_t i)", _body(guard, place, inputs, name))
        for place in sorted(needed)
    ]
    checks = []
    for limit in sorted(guard.limits, key=lambda limit: limit.term):
        checks += _loop(
            f"int32_t i = 0; i < {guard.terms[limit.term].count}; i++",
            f"const int64_t value = {name}_{limit.term}(i);",
            *fail_if(f"value < {limit.low} || value > {limit.high}"),
        )
    functions.append(_function(f"armsdk_status {name}(void)", [*checks, "return ARMSDK_OK;"]))
    files = tuple(sorted(with_includes(_HEADER)))
    return KernelBinding(files, (_HEADER,), "\n".join(functions), name)


def _body(guard: Guard, place: int, inputs: Sequence[str], name: str) -> list[str]:
    term = guard.terms[place]
    operands = [f"{name}_{operand}" for operand in term.operands]
    counts = [guard.terms[operand].count for operand in term.operands]
    match term.kind, term.numbers:
        case "input", (position, size):
            return [f"return ARMSDK_AT(int{8 * size}, {inputs[position]}, i * {size});"]
        case "constant", (number,):
            return ["(void)i;", f"return {number};"]
        case "constant", numbers:
            bits = next(n for n in (8, 16, 32, 64) if max(map(abs, numbers)) < 1 << n - 1)
            return [f"static const int{bits}_t values[] = {braces(numbers)};", "return values[i];"]
        case "view", _:
            return ["(void)i;", f"return {operands[0]}({_position(term)});"]
        case "join", _:
            starts = list(accumulate(counts, initial=0))
            parts = [f"{part}(i - {start})" for part, start in zip(operands, starts, strict=False)]
            tests = [
                f"i < {end} ? {part} :" for end, part in zip(starts[1:-1], parts, strict=False)
            ]
            return [f"return {' '.join([*tests, parts[-1]])};"]
        case "take", _:
            return [f"return {operands[0]}((int32_t){operands[1]}(i));"]
        case "select", _:
            return ["return {}(i) != 0 ? {}(i) : {}(i);".format(*operands)]
        case kind, _ if kind in REDUCTIONS:
            run = counts[0] // term.count
            step = (
                f"const int64_t b = {operands[0]}(i * {run} + k);",
                f"a = {_FORMULAS[_STEPS[kind]]};",
            )
            loop = _loop(f"int32_t k = 1; k < {run}; k++", *step)
            return [f"int64_t a = {operands[0]}(i * {run});", *loop, "return a;"]
    return [
        "const int64_t a = {}(i), b = {}(i);".format(*operands),
        f"return {_FORMULAS[term.kind]};",
    ]


def _position(view: Term) -> str:
    lengths = [length for length, _ in view.axes]
    steps = (
        f"i / {math.prod(lengths[axis + 1 :])} % {length} * {stride}"
        for axis, (length, stride) in enumerate(view.axes)
        if stride and length > 1
    )
    return " + ".join([str(view.numbers[0]), *steps])


def _loop(head: str, *body: str) -> list[str]:
    return [f"for ({head}) {{", *indented(body), "}"]


def _function(head: str, body: Sequence[str]) -> str:
    return "\n".join([f"static {head} {{", *indented(body), "}\n"])
