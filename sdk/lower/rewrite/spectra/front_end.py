"""The precision of an audio front end, from the waveform to the logarithm.

A power spectrum spans 60 dB and more, of which 8 bits hold 24 and 16 bits 45. So the transform
runs at 16 bits, and what lies between it and the logarithm or root that compresses it stays float.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import calls, constant_value
from armsdk.lower.graph.features import FEATURES
from armsdk.lower.graph.module_precision import named_precision, names_any
from armsdk.lower.graph.pins import float_reason, is_pinned_to_16_bits, pin_to_16_bits, pin_to_float
from armsdk.lower.rewrite import data_movement
from armsdk.lower.rewrite.engine import is_any, rewrite_call
from armsdk.lower.rewrite.spectra.filter_banks import on_frames, splits_into_bands
from armsdk.lower.rewrite.spectra.fusion import FFT_REASON
from armsdk.lower.rewrite.spectra.squares import is_square
from armsdk.lower.rewrite.weight_products import has_weight, use_linear_layer
from armsdk.spec.options import LowerOptions

aten = torch.ops.aten

_LOGARITHMS = (aten.log, aten.log2, aten.log10, aten.log1p)
_ROOTS = (aten.sqrt, aten.rsqrt, aten.linalg_vector_norm, aten.hypot, aten.atan2)
_MAGNITUDES = (aten.abs, aten.hypot, aten.linalg_vector_norm, aten.norm, aten.pow, aten.square)
_WEIGHTED = (aten.conv1d, aten.conv2d, aten.linear)
_PRODUCTS = (*_WEIGHTED, *kinds.families(kinds.PRODUCTS), aten.einsum)
_LAYERS = (
    *kinds.families(kinds.LAYERS | kinds.PRODUCTS | kinds.RECURRENT | kinds.SOFTMAXES),
    *(aten.addmm, aten.einsum, aten.gru_cell, aten.lstm_cell, aten.layer_norm),
    aten.scaled_dot_product_attention,
)
_WIDE = 64  # The greatest of an input's values over their median.
_MOST_SAMPLES = 64
_REASON = (
    "A spectrum spans more than 16 bits. Naming its module in --module-precision moves it, "
    "and loses quiet bands."
)
_NOTE = (
    "--module-precision keeps the spectrum in 16 bits and not in float, so bands more than about "
    "20 dB below the loudest of the calibration data are coarse, and from 40 dB they are lost."
)


def pin_front_ends(
    module: GraphModule, samples: Sequence[tuple[Tensor, ...]], options: LowerOptions
) -> list[str]:
    """Gives notes for the report."""
    _adopt_filter_banks(module)
    _adopt_written_transforms(module)
    transforms = _transforms(module)
    is_plain = partial(_is_plain, module)
    for node in _walk(transforms, _sources, is_plain):
        pin_to_16_bits(node)
    on_cpu = calls(module, FEATURES)
    signals = _walk(on_cpu, _sources, is_plain)
    # What is kept of the signal for the next frame must not be rounded either.
    for node in signals | _walk(signals, _readers, lambda x: kinds.kind(x) in kinds.COPIES):
        pin_to_float(node, FFT_REASON)
    open_ended = [x for x in on_cpu if kinds.named_arguments(x)["offset"] is None]
    after = _walk(transforms + open_ended, _readers, is_plain)
    spectra = [
        {end, *_walk([end], _sources, after.__contains__)} for end in filter(_compresses, after)
    ]
    spectra += _given_spectra(module, samples)
    named = {node for part in spectra if names_any(part, options) for node in part}
    for node in set().union(*spectra):
        if node in named:
            pin_to_16_bits(node)
        else:
            pin_to_float(node, _REASON)
    _widen_magnitudes(module, {*filter(_compresses, after), *open_ended}, options)
    return [_NOTE] if named else []


def _given_spectra(module: GraphModule, samples: Sequence[tuple[Tensor, ...]]) -> list[set[Node]]:
    """The model takes real and imaginary parts, most of them small, and starts with their size."""

    def is_step(node: Node) -> bool:
        return kinds.kind(node) in kinds.COPIES | {"add", "sum"} or is_square(node)

    def is_wide(source: Node) -> bool:
        place = module.graph.find_nodes(op="placeholder").index(source)
        sizes = torch.stack([sample[place] for sample in samples[:_MOST_SAMPLES]]).float().abs()
        return bool(sizes.max() > _WIDE * sizes.median() > 0)

    spectra = []
    for end in filter(_compresses, module.graph.nodes):
        part = {end, *_walk([end], _sources, is_step)}
        origins = {x for node in part for x in node.all_input_nodes if x.op != "get_attr"} - part
        is_given = origins and all(x.op == "placeholder" for x in origins)
        if is_given and any(map(is_square, part)) and samples and all(map(is_wide, origins)):
            spectra += [part, _masking(module, origins)]
    return spectra


def _masking(module: GraphModule, spectra: set[Node]) -> set[Node]:
    """A denoiser gives its input times a mask, which is as wide a spectrum as the input."""
    steps = kinds.COPIES | {"add", "sub", "mul"}
    after = _walk(spectra, lambda x: x.users, lambda x: kinds.kind(x) in steps)
    found = _walk([module.graph.output_node()], _sources, after.__contains__)
    return found if any(kinds.kind(x) == "mul" for x in found) else set()


def _widen_magnitudes(module: GraphModule, ends: set[Node], options: LowerOptions) -> None:
    """A root leaves all of a spectrum's decibels, so the layer that reads it needs 16 bits too."""
    plain = ends | _walk(ends, _readers, partial(_is_plain, module))
    readers = {x for node in plain for x in _readers(node)} - plain
    layers = [x for x in readers if is_any(x, _WEIGHTED) or has_weight(x)]
    layers = [x for x in layers if not named_precision(x, options)]
    for node in (*layers, *_walk(layers, _sources, lambda x: x in plain and x not in ends)):
        if not float_reason(node):
            pin_to_16_bits(node)


def _transforms(module: GraphModule) -> list[Node]:
    return [x for x in module.graph.nodes if is_any(x, _WEIGHTED) and is_pinned_to_16_bits(x)]


def _adopt_filter_banks(module: GraphModule) -> None:
    """A layer that splits a signal into bands, whose strength is then measured."""
    for node in list(module.graph.nodes):
        if splits_into_bands(module, node):
            after = _walk([node], _readers, partial(_is_plain, module))
            if any(map(_measures, after)):
                pin_to_16_bits(node)
                use_linear_layer(module, node)
                if node.target is aten.conv1d.default:
                    rewrite_call(module, node, on_frames)


def _adopt_written_transforms(module: GraphModule) -> None:
    """Frames from unfold, times a constant matrix, on the way to a logarithm."""
    is_plain = partial(_is_plain, module)
    for unfold in calls(module, aten.unfold.default):
        readers = {x for node in (unfold, *_walk([unfold], _readers, is_plain)) for x in node.users}
        products = [
            x for x in sorted(readers) if x.target is aten.matmul.default and not is_plain(x)
        ]
        if any(is_any(node, _LOGARITHMS) for node in _walk(products, _readers, is_plain)):
            for product in products:
                pin_to_16_bits(product)
                use_linear_layer(module, product)
    for node in _walk(_transforms(module), _sources, is_plain):
        if node.target is aten.unfold.default:
            rewrite_call(module, node, data_movement.unfold)


def _is_plain(module: GraphModule, node: Node) -> bool:
    """No layer of the network. A filter bank has no negative weights, and is none."""
    if node.op != "call_function" or not is_any(node, _LAYERS):
        return node.op == "call_function"
    weights: list[Any] = [
        constant_value(module, x) for x in node.all_input_nodes if x.op == "get_attr"
    ]
    return is_any(node, _PRODUCTS) and bool(weights) and all(x.min() >= 0 for x in weights)


def _measures(node: Node) -> bool:
    return is_square(node) or is_any(node, _MAGNITUDES)


def _compresses(node: Node) -> bool:
    exponent: Any = node.args[1] if node.target is aten.pow.Tensor_Scalar else 1
    return is_any(node, (*_LOGARITHMS, *_ROOTS)) or bool(exponent < 1)


def _walk(
    starts: Iterable[Node],
    following: Callable[[Node], Iterable[Node]],
    passes: Callable[[Node], bool],
) -> set[Node]:
    found: set[Node] = set()
    waiting = list(starts)
    while waiting:
        new = set(filter(passes, set(following(waiting.pop())) - found))
        found |= new
        waiting += new
    return found


def _sources(node: Node) -> list[Node]:
    return node.all_input_nodes


def _readers(node: Node) -> list[Node]:
    """After a logarithm the range is small."""
    return [] if is_any(node, _LOGARITHMS) else list(node.users)
