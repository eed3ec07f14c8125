"""The table and the arithmetic of firmware/kernels/fft.c."""

from functools import cache
from typing import NamedTuple

import numpy as np

from armsdk.program.plan import Array

MOST_POINTS = 4096
SLACK = 20  # As in armsdk_fft.h.


class _Complex(NamedTuple):
    """NumPy's own product may round differently."""

    re: Array
    im: Array

    def plus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re + other.re, self.im + other.im)

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re - other.re, self.im - other.im)

    def times(self, turns: Array) -> "_Complex":
        re, im = turns.real, turns.imag
        return _Complex(self.re * re - self.im * im, self.re * im + self.im * re)


def radices(points: int) -> tuple[int, ...]:
    """None unless the number is a multiple of 8 with no prime factor over 5."""
    rest, found = points // 2, []
    for radix in (4, 2, 3, 5):
        while rest and rest % radix == 0:
            rest //= radix
            found.append(radix)
    return tuple(found) if rest == 1 and points % 8 == 0 and points <= MOST_POINTS else ()


def _turns(numerators: Array, denominator: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi * numerators / denominator), np.complex64)


def _twiddles(count: int, radix: int) -> Array:
    return _turns(np.outer(np.arange(count), np.arange(1, radix)), count * radix)


def _matrix(radix: int) -> Array:
    return _turns(np.outer(np.arange(1, radix), np.arange(1, radix)), radix)


def _in_lanes(turns: Array) -> Array:
    """Rows in fours, with the real parts of each column before its imaginary ones."""
    rows = np.pad(turns, [(0, -len(turns) % 4), (0, 0)]).reshape(-1, 4, turns.shape[1])
    return np.asarray(np.stack([rows.real, rows.imag], -1).transpose(0, 2, 3, 1).ravel())


@cache
def table(points: int) -> Array:
    count = points // 8
    parts = [_in_lanes(_twiddles(count, 4))]
    for radix in radices(points)[1:]:
        count //= radix
        turns = [_matrix(radix)] * (radix != 4) + [_twiddles(count, radix)]
        parts += [each.view(np.float32).ravel() for each in turns]
    return np.concatenate([*parts, _in_lanes(_turns(np.arange(points // 2 + 1), points)[:, None])])


def transform(halved: Array) -> tuple[Array, Array]:
    """Of twice each row: the real parts, and the imaginary ones."""
    frames, points = halved.shape
    z, run = _Complex(halved[:, 0::2], halved[:, 1::2]), 1
    for radix in radices(points):
        count = points // (2 * radix * run)
        re, im = (part.reshape(frames, radix, count, run).swapaxes(0, 1) for part in z)
        first, *others = _butterfly(list(map(_Complex, re, im)))
        turned = map(_Complex.times, others, _twiddles(count, radix).T[:, :, None])
        parts = zip(first, *turned, strict=True)
        z, run = _Complex(*(np.stack(part, 2).reshape(frames, -1) for part in parts)), run * radix
    a = _Complex(*(np.concatenate([part, part[:, :1]], 1) for part in z))
    b = _Complex(a.re[:, ::-1], a.im[:, ::-1])
    odd = _Complex(a.im + b.im, b.re - a.re).times(_turns(np.arange(points // 2 + 1), points))
    return _Complex(a.re + b.re, a.im - b.im).plus(odd)


def _butterfly(z: list[_Complex]) -> list[_Complex]:
    if len(z) == 4:
        even_sum, even_gap, odd_sum = z[0].plus(z[2]), z[0].minus(z[2]), z[1].plus(z[3])
        re, im = z[1].minus(z[3])
        turned = _Complex(im, -re)
        return [
            even_sum.plus(odd_sum),
            even_gap.plus(turned),
            even_sum.minus(odd_sum),
            even_gap.minus(turned),
        ]
    sums = [z[0]] * len(z)
    for term, roots in zip(z[1:], _matrix(len(z)), strict=True):
        sums = list(map(_Complex.plus, sums, [term, *map(term.times, roots)]))
    return sums
