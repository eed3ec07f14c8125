"""Gives a real Fourier transform to the CPU's FFT, with all that follows it up to the features."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import Replacement, calls, constant_value
from armsdk.lower.graph.features import FEATURES
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.graph.module_precision import named_precision
from armsdk.lower.graph.pins import pin_to_float
from armsdk.lower.rewrite.spectra.squares import is_square
from armsdk.program.plan import Array
from armsdk.spec.options import LowerOptions
from armsdk.stages import fft
from armsdk.stages.spectrum import Measure, Spectrum

aten = torch.ops.aten

FFT_REASON = "An FFT takes far fewer operations and constants than a matrix on the NPU."

_MOST_NPU_POINTS = 64  # Up to here the matrix has 4 KiB, and takes fewer cycles than the FFT.
_MOVES = (
    kinds.RESHAPES | kinds.PERMUTES | {"movedim", "mT", "narrow", "numpy_T", "select", "slice", "t"}
)
_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class _Chain:
    """`node` holds some elements of the spectrum's result, by frame and feature."""

    node: Node
    spectrum: Spectrum
    places: Tensor  # The number of each, in the shape of `node` without an axis of pairs.
    floor: float | None = None  # Of a clamp, which only a logarithm can take over.

    @property
    def width(self) -> int:
        return self.spectrum.shape[0]

    @property
    def is_bare(self) -> bool:
        return (
            not self.spectrum.matrices and not self.spectrum.log and not np.any(self.spectrum.shift)
        )

    def axis(self) -> int | None:
        """The one along which each run of frames has the same features."""
        for axis in reversed(range(self.places.dim())):
            rows = self.places.movedim(axis, -1).reshape(-1, self.places.shape[axis])
            is_even = (rows == rows[0] + self.width * torch.arange(len(rows))[:, None]).all()
            if is_even and len(rows[0]) > 1 and len((rows[0] // self.width).unique()) == 1:
                return axis
        return None

    def with_(self, node: Node, **fields: Any) -> Self:
        return replace(self, node=node, spectrum=replace(self.spectrum, **fields))

    def columns(self, axis: int) -> Array:
        return np.asarray(
            self.places.movedim(axis, -1).flatten()[: self.places.shape[axis]] % self.width
        )

    def times(self, node: Node, matrix: Array, axis: int) -> Self:
        """The matrix has a column for each place along the axis."""
        spectrum, wide = self.spectrum, np.zeros((len(matrix), self.width))
        wide[:, self.columns(axis)] = matrix
        name, shift = (
            "dct" if spectrum.log else "bank",
            wide @ np.broadcast_to(spectrum.shift, self.width),
        )
        wide, earlier = wide * spectrum.gain, getattr(spectrum, name)
        frames = self.places.narrow(axis, 0, 1).movedim(axis, -1) // self.width
        places = (frames * len(matrix) + torch.arange(len(matrix))).movedim(-1, axis)
        fields = {name: wide if earlier is None else wide @ earlier, "gain": 1.0, "shift": shift}
        return replace(self.with_(node, **fields), places=places)


def fuse_transforms(module: GraphModule, options: LowerOptions) -> None:
    """A transform whose module has a precision by name stays on the NPU."""
    for node in calls(module, aten.stft.default, aten.fft_rfft.default):
        if not named_precision(node, options) and (found := _start(module, node)):
            _replace(module, node, found[0], _longest(module, found[1]))
    module.graph.eliminate_dead_code()
    module.recompile()


def _start(module: GraphModule, node: Node) -> tuple[Node, _Chain] | None:
    """The signal, and the bare transform."""
    named, x = named_arguments(node), node.all_input_nodes[0]
    if x.meta["val"].dtype != torch.float32 or constant_value(module, x) is not None:
        return None
    shape = x.meta["val"].shape
    if node.target is aten.stft.default:
        points, hop = named["n_fft"], named["hop_length"] or named["n_fft"] // 4
        window = (
            _constant(module, named["window"])
            if named["window"]
            else np.ones(named["win_length"] or points)
        )
        if window is None or named["onesided"] is False or named["align_to_window"]:
            return None
        before = (points - len(window)) // 2
        window, gain = (
            np.pad(window, (before, points - len(window) - before)),
            points ** (-0.5 * named["normalized"]),
        )
        places = torch.arange(
            math.prod(shape[:-1]) * ((shape[-1] - points) // hop + 1) * (points // 2 + 1)
        )
        places = places.view(*shape[:-1], -1, points // 2 + 1).mT
    else:
        points = named["n"] or shape[-1]
        if named["dim"] not in (-1, len(shape) - 1) or points < shape[-1]:
            return None
        gain = points ** {"ortho": -0.5, "forward": -1}.get(named["norm"], 0)
        x, window, hop = _framed(module, x)
        places = torch.arange(node.meta["val"].numel()).view(node.meta["val"].shape)
    if points <= _MOST_NPU_POINTS or not fft.radices(points):
        return None
    x, window = _from_int16(x, window)
    return x, _Chain(node, Spectrum(window, hop, points, gain=gain), places)


def _framed(module: GraphModule, x: Node) -> tuple[Node, Array, int]:
    length = x.meta["val"].shape[-1]
    window = np.ones(length)
    if x.target is aten.mul.Tensor and len(x.all_input_nodes) == 2:
        for frames, factor in x.all_input_nodes, x.all_input_nodes[::-1]:
            values = _constant(module, factor)
            if (
                values is not None
                and values.shape[-1:] == (values.size,) == (length,)
                and frames.meta["val"].shape == x.meta["val"].shape
            ):
                x, window = frames, values.ravel()
                break
    if x.target is aten.unfold.default and x.args[1] in (-1, x.meta["val"].dim() - 2):
        return x.all_input_nodes[0], window, named_arguments(x)["step"]
    return x, window, length


def _from_int16(x: Node, window: Array) -> tuple[Node, Array]:
    """A power of two moves into the window without changing a bit."""
    source, factor = x, 1.0
    if kind(x) in ("mul", "div") and isinstance(number := x.args[1], int | float) and not x.kwargs:
        source, factor = x.all_input_nodes[0], number if kind(x) == "mul" else 1 / number
    source = source.all_input_nodes[0] if kind(source) in ("to", "_to") else source
    is_exact = source.meta["val"].dtype == torch.int16 and math.frexp(factor)[0] == 0.5
    return (source, window * factor) if is_exact else (x, window)


def _constant(module: GraphModule, argument: Any) -> Array | None:
    value = constant_value(module, argument) if isinstance(argument, Node) else argument
    value = torch.tensor(value, dtype=torch.float64) if isinstance(value, int | float) else value
    return None if value is None or value.is_complex() else value.detach().double().numpy()


def _longest(module: GraphModule, start: _Chain) -> _Chain:
    best = start
    chain: _Chain | None = start
    while chain:
        before, is_complex = chain, chain.spectrum.measure is Measure.PAIRS
        users = [user for user in chain.node.users if kind(user) != "_assert_tensor_metadata"]
        has_pairs = is_complex and not chain.node.meta["val"].is_complex()
        if len(users) == 1 and kind(users[0]) in _MOVES and not has_pairs:
            move: Any = users[0]
            places = move.target(chain.places.contiguous(), *move.args[1:], **move.kwargs)
            chain = replace(chain, node=move, places=places)
        elif is_complex:
            chain = _measured(chain, users, has_pairs)
        else:
            chain = _after(module, chain, users[0]) if len(users) == 1 else None
        if (
            chain
            and chain.spectrum is not before.spectrum
            and chain.floor is None
            and chain.axis() is not None
        ):
            best = chain
    return best


def _only_user(node: Node | None) -> Node | None:
    return next(iter(node.users)) if node and len(node.users) == 1 else None


def _measured(chain: _Chain, users: list[Node], has_pairs: bool) -> _Chain | None:
    names, power = (
        sorted(map(kind, users)),
        {"measure": Measure.POWER, "gain": chain.spectrum.gain**2},
    )
    if names in (["abs"], ["absolute"]) and not has_pairs:
        return chain.with_(users[0], measure=Measure.MAGNITUDE)
    if names == ["view_as_real"]:
        return replace(chain, node=users[0])
    if has_pairs and len(users) == 1 and is_square(users[0]) and (total := _only_user(users[0])):
        last = ([-1], [chain.places.dim()])
        is_sum = (
            total.target is aten.sum.dim_IntList and total.args[1] in last and not total.args[2:]
        )
        return chain.with_(total, **power) if is_sum and not total.kwargs else None
    picks = {
        (*[-1] * (x.args[1] in (-1, chain.places.dim())), x.args[2])
        for x in users
        if kind(x) == "select"
    }
    if len(users) == 2 and (
        names == ["imag", "real"] or (has_pairs and picks == {(-1, 0), (-1, 1)})
    ):
        squares = list(map(_only_user, users))
        total, other = map(_only_user, squares)
        if (
            all(map(is_square, squares))
            and total
            and total is other
            and kind(total) == "add"
            and not total.kwargs
        ):
            return chain.with_(total, **power)
    return None


def _after(module: GraphModule, chain: _Chain, node: Node) -> _Chain | None:
    spectrum, name, axis = chain.spectrum, kind(node), chain.axis()
    if axis is None:
        return None
    exponent: Any = (
        2 if is_square(node) else 0.5 if name == "sqrt" else node.args[1] if name == "pow" else 0
    )
    if exponent == 1:
        return chain.with_(node)
    if name in _BASES:
        return _logarithm(chain, node, axis)
    if name in ("add", "sub", "mul", "div") and not exponent:
        return _with_term(module, chain, node, axis)
    if chain.floor is not None:
        return None
    if (spectrum.measure, exponent) in ((Measure.MAGNITUDE, 2), (Measure.POWER, 0.5)):
        measure = Measure.POWER if exponent == 2 else Measure.MAGNITUDE
        is_plain = chain.is_bare and np.min(spectrum.gain) > 0
        return (
            chain.with_(node, measure=measure, gain=spectrum.gain**exponent) if is_plain else None
        )
    if name in ("clamp", "clamp_min") and not spectrum.log:
        named = named_arguments(node)
        is_floor = isinstance(named["min"], int | float) and named.get("max") is None
        return replace(chain, node=node, floor=named["min"]) if is_floor else None
    return _product(module, chain, node, axis) if name in ("matmul", "mm") else None


def _product(module: GraphModule, chain: _Chain, node: Node, axis: int) -> _Chain | None:
    is_left = node.args[0] is chain.node
    matrix, rank = _constant(module, node.args[is_left]), chain.places.dim()
    if matrix is None or matrix.ndim != 2 or axis != max(0, rank - 2 + is_left):
        return None
    # Other weights are a layer of the network, which belongs on the NPU.
    rows = matrix.T if is_left else matrix
    if not chain.spectrum.log and rows.min() < 0:
        return None
    squares = rows @ rows.T
    is_cosines = np.allclose(squares, np.diag(squares.diagonal()), atol=1e-3 * squares.max())
    return chain.times(node, rows, axis) if is_cosines or not chain.spectrum.log else None


def _with_term(module: GraphModule, chain: _Chain, node: Node, axis: int) -> _Chain | None:
    name, is_left = kind(node), node.args[0] is chain.node
    term = _constant(module, node.args[is_left])
    if term is None or node.kwargs or node.args[2:] or node.meta["val"].shape != chain.places.shape:
        return None
    if not (is_left or name in ("add", "mul")) or not np.isfinite(term).all():
        return None
    rows = np.moveaxis(np.broadcast_to(term, chain.places.shape), axis, -1).reshape(
        -1, chain.places.shape[axis]
    )
    if (rows != rows[0]).any() or (name == "div" and not rows.all()):
        return None
    values = np.full(chain.width, rows[0, 0])
    values[chain.columns(axis)] = rows[0]
    spectrum, is_sum = chain.spectrum, name in ("add", "sub")
    values = {"sub": -values, "div": 1 / np.where(values, values, 1)}.get(name, values)
    if chain.floor is not None:
        if not is_sum or np.ptp(values):
            return None
        chain = replace(chain, floor=chain.floor + values[0])
    if is_sum:
        return chain.with_(node, shift=spectrum.shift + values)
    return chain.with_(node, gain=spectrum.gain * values, shift=spectrum.shift * values)


def _logarithm(chain: _Chain, node: Node, axis: int) -> _Chain | None:
    if chain.spectrum.log or np.ptp(chain.spectrum.shift) or np.min(chain.spectrum.gain) <= 0:
        return None
    if np.ptp(chain.spectrum.gain):
        chain = chain.times(chain.node, np.eye(chain.places.shape[axis]), axis)
    gain, one = float(np.max(chain.spectrum.gain)), kind(node) == "log1p"
    floor = -math.inf if chain.floor is None else chain.floor + one
    log, unit = (
        (float(np.max(chain.spectrum.shift) + one) / gain, max(0.0, floor / gain)),
        math.log(_BASES[kind(node)]),
    )
    return replace(
        chain.with_(node, log=log, gain=1 / unit, shift=math.log(gain) / unit), floor=None
    )


def _replace(module: GraphModule, transform: Node, x: Node, chain: _Chain) -> None:
    if chain.spectrum.measure is not Measure.PAIRS:
        axis = chain.axis()
        assert axis is not None
        if not np.array_equal(chain.columns(axis), np.arange(chain.width)):
            chain = chain.times(chain.node, np.eye(chain.places.shape[axis]), axis)
    spectrum = chain.spectrum
    pin_to_float(transform, FFT_REASON)
    add = Replacement(module, transform)
    terms = [np.broadcast_to(values, chain.width) for values in (spectrum.gain, spectrum.shift)]
    arrays = spectrum.window, spectrum.bank, spectrum.dct, np.stack(terms)
    constants = (
        None if a is None else add.constant(torch.tensor(a, dtype=torch.float32)) for a in arrays
    )
    sizes = spectrum.hop, spectrum.points, int(spectrum.measure)
    y = add(FEATURES, x, *constants, *sizes, *(spectrum.log or (None, 0.0)))
    if spectrum.measure is Measure.PAIRS:
        y = y if spectrum.gain == 1 else add(aten.mul.Tensor, y, spectrum.gain)
        if transform.target is aten.stft.default:
            y = add(aten.transpose.int, y, -3, -2)
        else:
            y = add(aten.reshape.default, y, [*chain.places.shape, 2])
        if transform.meta["val"].is_complex():
            parts = (add(aten.select.int, y, -1, part) for part in range(2))
            y = add(aten.complex.default, *parts)
    else:
        assert axis is not None
        first, count = int(chain.places.min()), chain.places.numel()
        if count != y.meta["val"].numel():
            y = add(aten.slice.Tensor, add(aten.reshape.default, y, [-1]), 0, first, first + count)
        y = add(aten.reshape.default, y, list(chain.places.movedim(axis, -1).shape))
        order = [*range(axis), chain.places.dim() - 1, *range(axis, chain.places.dim() - 1)]
        y = y if order == sorted(order) else add(aten.permute.default, y, order)
    chain.node.replace_all_uses_with(y)
