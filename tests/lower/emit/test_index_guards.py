"""The guard of a TOSA graph refuses exactly the inputs for which an index is out of range."""

import subprocess

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.generate.guards import bind_guard
from armsdk.lower.emit.indices import guard_graph
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.guards import guard_from_text, guard_to_text
from armsdk.reference.guards import enforce
from armsdk.reference.tosa import run_tosa
from armsdk.tosa import Builder, DType, constant, write_graph
from tests.kernels.host import COMPILER, SANITIZERS

ROWS, SHAPE = 7, (2, 3)


def ints(values, dtype=DType.INT32):
    return constant(values, dtype)


def shape(*numbers):
    return constant(numbers, DType.SHAPE)


def compared(kind):
    def index(b, x, y):
        holds = b.add(kind, [x, y], DType.BOOL)
        return b.add("SELECT", [b.add("LOGICAL_NOT", [holds]), x, y], DType.INT32)

    return index


def narrowed(b, x):
    return b.add("CAST", [x], DType.INT8)


def widened(b, x):
    return b.add("CAST", [x], DType.INT32)


def looked_up(b, x, y):
    table = b.reshape(b.concat([y] * 4, 1), (2, 6, 2))
    return b.add("GATHER", [table, b.add("BITWISE_AND", [x, b.scalar(5, x)])], shape=(2, 3, 2))


INDICES = {
    "input": lambda b, x, y: x,
    **{
        kind: lambda b, x, y, kind=kind: b.binary(kind, x, y)
        for kind in ("ADD", "SUB", "MINIMUM", "MAXIMUM", "BITWISE_OR", "BITWISE_XOR")
    },
    **{kind: compared(kind) for kind in ("EQUAL", "GREATER", "GREATER_EQUAL")},
    **{
        kind: lambda b, x, y, kind=kind: b.add(kind, [x], shape=(1, 3), axis=0)
        for kind in ("REDUCE_SUM", "REDUCE_MIN", "REDUCE_MAX")
    },
    "arange": lambda b, x, y: b.binary("ADD", b.slice(x, (1, 1), (1, 1)), ints([[0, 1, 2]])),
    "product": lambda b, x, y: b.multiply(x, y, shift=1),
    "quotient": lambda b, x, y: b.binary("INTDIV", b.binary("SUB", x, 3), ints([[2, -3, 1]])),
    "shifts": lambda b, x, y: b.binary(
        "ARITHMETIC_RIGHT_SHIFT", b.binary("LOGICAL_LEFT_SHIFT", x, 2), 3, round=True
    ),
    "signs": lambda b, x, y: b.add("ABS", [b.add("BITWISE_NOT", [x])]),
    "negate": lambda b, x, y: b.add("NEGATE", [b.binary("SUB", x, 6), ints([0]), ints([0])]),
    "cast": lambda b, x, y: widened(b, narrowed(b, b.binary("ADD", x, 256))),
    "rescale": lambda b, x, y: b.rescale(narrowed(b, x), DType.INT32, 3 << 29, 31, 1),
    "table": lambda b, x, y: widened(
        b, b.add("TABLE", [narrowed(b, x), ints(np.arange(-128, 128) // 2, DType.INT8)])
    ),
    "part of a transpose": lambda b, x, y: b.slice(b.transpose(x, (1, 0)), (1, 0), (2, 1)),
    "part of a join": lambda b, x, y: b.slice(b.concat([x, y], 1), (1, 2), (1, 3)),
    "part of a tiling": lambda b, x, y: b.slice(
        b.add("TILE", [b.add("REVERSE", [x], axis=1), shape(2, 2)], shape=(4, 6)), (2, 2), (1, 2)
    ),
    "part of a padding": lambda b, x, y: b.slice(
        b.add("PAD", [x, shape(1, 0, 0, 2), ints([3])], shape=(3, 5)), (0, 1), (2, 3)
    ),
    "lookup": looked_up,
}


def gathering(index):
    """A graph that gathers by the index, and one that gives the index."""
    b = Builder()
    result = b.add("IDENTITY", [index(b, b.input(DType.INT32, SHAPE), b.input(DType.INT32, SHAPE))])
    plain, flat = b.finish(result), b.reshape(result, (1, result.count))
    table = ints(np.arange(ROWS).reshape(1, ROWS, 1), DType.INT8)
    return b.finish(b.add("GATHER", [table, flat], shape=(1, result.count, 1))), plain


def accepts(guard, inputs):
    try:
        enforce(guard, [x.tobytes() for x in inputs])
    except InputError:
        return False
    return True


def samples(count=24):
    """Small values, with a stray one here and there."""
    random = np.random.default_rng(0)
    size = count, 2, *SHAPE
    stray = random.random(size) < np.linspace(0, 0.5, count).reshape(-1, 1, 1, 1)
    values = np.where(stray, random.integers(-9, 16, size), random.integers(0, 2, size) + 2)
    values[0, 0], values[0, 1] = 4, 1
    return values.astype(np.int32)


@pytest.mark.parametrize("name", INDICES)
def test_a_guard_agrees_with_the_reference_model(name):
    graph, plain = gathering(INDICES[name])
    safe, guard = guard_graph(graph)
    assert safe is graph
    assert guard_from_text(guard_to_text(guard), [24, 24]) == guard
    indices = [run_tosa(write_graph(plain), sample)[0] for sample in samples()]
    valid = [bool(x.min() >= 0 and x.max() < ROWS) for x in indices]
    assert [accepts(guard, sample) for sample in samples()] == valid
    assert set(valid) == {True, False}


def test_the_c_of_a_guard_agrees_with_python_and_never_overflows(tmp_path):
    inputs = np.concatenate([samples(), samples() * (2**31 // 16), samples() - (2**31 - 9)])
    guards = [guard_graph(gathering(index)[0])[1] for index in INDICES.values()]
    bound = [bind_guard(x, ["in", "in + 6"], f"guard{n}") for n, x in enumerate(guards)]
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "armsdk/model.h"\n#include "loops.h"\n'
        + "static int32_t in[12];\n"
        + "".join(x.definitions for x in bound)
        + "int main(void) { while (fread(in, sizeof in, 1, stdin)) {"
        + "".join(f"putchar({x.function}());" for x in bound)
        + "} return 0; }\n"
    )
    subprocess.run([*COMPILER, *SANITIZERS, "main.c"], cwd=tmp_path, check=True)
    statuses = subprocess.check_output(
        [tmp_path / "a.out"], input=inputs.tobytes(), env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert list(statuses) == [0 if accepts(x, sample) else 6 for sample in inputs for x in guards]


@pytest.mark.parametrize(
    "index",
    [
        lambda b, x, y: b.binary("MINIMUM", b.binary("MAXIMUM", x, 0), ROWS - 1),
        lambda b, x, y: b.binary("BITWISE_AND", x, 3),
        lambda b, x, y: b.add("ARGMAX", [narrowed(b, x)], DType.INT32, (2,), axis=1),
        lambda b, x, y: ints([[0, ROWS - 1]]),
    ],
    ids=["clamp", "mask", "argmax", "constant"],
)
def test_an_index_that_cannot_leave_its_range_costs_nothing(index):
    graph, _ = gathering(index)
    safe, guard = guard_graph(graph)
    assert (safe, guard.limits, guard.clamped) == (graph, (), ())


@pytest.mark.parametrize(
    ("index", "x", "y"),
    [
        (lambda b, x, y: b.binary("BITWISE_AND", b.multiply(x, y), 3), 1 << 16, 1 << 16),
        (lambda b, x, y: b.binary("INTDIV", x, y), 1, 0),
    ],
    ids=["overflow", "division by zero"],
)
def test_arithmetic_without_a_result_is_refused(index, x, y):
    _, guard = guard_graph(gathering(index)[0])
    assert accepts(guard, np.ones((2, *SHAPE), np.int32))
    assert not accepts(guard, [np.full(SHAPE, n, np.int32) for n in (x, y)])


def test_an_index_that_the_cpu_cannot_work_out_is_clamped_in_the_graph():
    safe, guard = guard_graph(gathering(lambda b, x, y: b.binary("SUB", b.add("CLZ", [x]), y))[0])
    assert guard.clamped == ("the NPU's gather",)
    offsets = np.int32([[40, 31, 30], [26, 25, 0]])
    (rows,) = run_tosa(write_graph(safe), [np.ones(SHAPE, np.int32), offsets])
    assert rows.ravel().tolist() == [0, 0, 1, 5, 6, 6]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"terms": [["input", 7, [], [0, 4]]]}',
        '{"terms": [["input", 6, [], [2, 4]]]}',
        '{"terms": [["add", 6, [0, 0], []]]}',
        '{"terms": [["constant", 6, [], [1]], ["view", 6, [0], [1, 6, 1]]]}',
        '{"terms": [["exit(1)", 6, [], []]]}',
        '{"limits": [[0, 0, 1, ""]]}',
        '{"sources": [2]}',
    ],
)
def test_a_damaged_guard_is_refused(text):
    with pytest.raises(DamagedFileError):
        guard_from_text(text, [24, 24])
