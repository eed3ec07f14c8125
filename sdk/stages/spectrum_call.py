"""A spectrum as one step of a program, and as the standard operators that it stands for."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from armsdk.program.builder import StepBuilder, view
from armsdk.program.plan import Argument, Array, KernelCall, Program, Tensor
from armsdk.stages.spectrum import Measure, Spectrum

SPECTRUM = "armsdk::spectrum"
UNLOWERED = "armsdk::features"  # What lowering leaves in the place of such a step.


def add_spectrum(steps: StepBuilder, spectrum: Spectrum, signal: Tensor, result: Tensor) -> None:
    since = len(steps)
    scratch = steps.new([4 * spectrum.pitch], np.float32)
    steps.call_into("full.out", [scratch.shape, 0], scratch)
    _add_plain_calls(steps, spectrum, signal, result)
    counts = (0 if matrix is None else len(matrix) for matrix in (spectrum.bank, spectrum.dct))
    sizes = len(spectrum.window), spectrum.hop, spectrum.points, int(spectrum.measure), *counts
    spans = tuple(number for start, row in spectrum.rows for number in (start, len(row)))
    numbers = steps.constant(spectrum.numbers, np.float32)
    log = map(float, spectrum.log) if spectrum.log else (None, None)
    steps.fuse(since, "spectrum", (signal, numbers, sizes, spans, *log), result, scratch)


def spectrum_of(call: KernelCall) -> Spectrum:
    _, stored, sizes, spans, offset, floor = cast(Any, call.arguments)
    numbers, (length, hop, points, measure, *counts) = _values(stored), sizes
    window, rest = 2 * numbers[:length], numbers[length:]
    places, columns = iter(spans), points // 2 + 1
    matrices: list[Array | None] = []
    for count in counts:
        matrix = np.zeros((count, columns), np.float32)
        for row in matrix:
            start, size = next(places), next(places)
            row[start : start + size], rest = rest[:size], rest[size:]
        matrices.append(matrix if count else None)
        columns = count or columns
    return as_lowered(window, *matrices, rest.reshape(2, -1), hop, points, measure, offset, floor)


def _values(argument: Any) -> Any:
    return (
        argument.from_bytes(argument.buffer.data or b"")
        if isinstance(argument, Tensor)
        else argument
    )


def with_spectra_spelled_out(program: Program) -> Program:
    steps = StepBuilder(program)
    for step in program.steps:
        if isinstance(step, KernelCall) and step.operator == UNLOWERED:
            add_spectrum(
                steps, as_lowered(*map(_values, step.arguments[1:])), step.inputs[0], *step.outputs
            )
        else:
            steps.steps.append(step)
    return replace(program, steps=tuple(steps.steps))


def as_lowered(*arguments: Any) -> Spectrum:
    """From those of the operator in a graph that follow its signal."""
    window, bank, dct, terms, hop, points, measure, offset, floor = arguments
    log = None if offset is None else (offset, floor)
    return Spectrum(window, hop, points, Measure(measure), bank, log, dct, *terms)


def _add_plain_calls(
    steps: StepBuilder, spectrum: Spectrum, signal: Tensor, result: Tensor
) -> None:
    def constant(values: Array | float) -> Tensor:
        return steps.constant(np.atleast_1d(values), np.float32)

    def product(x: Tensor, matrix: Array | None) -> Tensor:
        if matrix is None:
            return x
        return steps.call("mm.out", x, constant(matrix.T), shape=(x.shape[0], len(matrix)))

    length, samples, bins = len(spectrum.window), signal.shape[-1], spectrum.points // 2 + 1
    shape = signal.count // samples, spectrum.frame_count(samples), length
    strides: Argument = samples, spectrum.hop, 1
    x = steps.cast(view(signal, [-1]), np.float32)
    x = view(steps.call("as_strided_copy.out", x, shape, strides, 0, shape=shape), [-1, length])
    x, rows = steps.call("mul.out", x, constant(spectrum.window)), math.prod(shape[:2])
    padding = 0, spectrum.points - length
    x = steps.call("constant_pad_nd.out", x, padding, 0, shape=(rows, spectrum.points))
    x = steps.call("_fft_r2c.out", x, (1,), 0, True, shape=(rows, bins), dtype=np.complex64)
    if spectrum.measure is Measure.PAIRS:
        steps.call_into("view_as_real_copy.out", [x], view(result, (rows, bins, 2)))
        return
    x = steps.call("view_as_real_copy.out", x, shape=(rows, bins, 2), dtype=np.float32)
    squares = steps.call("mul.out", x, x)
    x = steps.call("sum.IntList_out", squares, (2,), False, None, shape=(rows, bins))
    x = product(
        steps.call("sqrt.out", x) if spectrum.measure is Measure.MAGNITUDE else x, spectrum.bank
    )
    if spectrum.log:
        x = steps.call("add.out", x, constant(spectrum.log[0]), 1)
        x = steps.call("log.out", steps.call("maximum.out", x, constant(spectrum.log[1])))
    x = steps.call("mul.out", product(x, spectrum.dct), constant(spectrum.gain))
    steps.call_into("add.out", [x, constant(spectrum.shift), 1], view(result, x.shape))
