"""Binders for the kernels that stand before a model and after it."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from armsdk.generate.kernels.c_text import Number, braces, dtype_name, literal, single
from armsdk.generate.kernels.function import Function, View
from armsdk.generate.kernels.registry import binds
from armsdk.stages import fft
from armsdk.stages.box_call import BoxesCall, Field
from armsdk.stages.camera import PIXEL_BYTES, Framing
from armsdk.stages.spectrum import Measure


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("its tensors do not match in type or size")


def _fields(**values: Number | str) -> str:
    return braces(
        f".{name} = {x if isinstance(x, str) else literal(x)}" for name, x in values.items()
    )


@binds("armsdk::spectrum.out")
def spectrum(
    function: Function,
    signal: View,
    numbers: View,
    sizes: Sequence[int],
    spans: Sequence[int],
    offset: float | None,
    floor: float | None,
) -> None:
    (out, scratch), (length, hop, points, measure, bands, coefficients) = function.outputs, sizes
    starts, counts = np.array(spans, np.uint16).reshape(bands + coefficients, 2).T.astype(int)
    bins, frames = points // 2 + 1, (signal.shape[-1] - length) // hop + 1
    widths = [bins] * bands + [bands or bins] * coefficients
    features, rows = coefficients or bands or bins, signal.reshape(-1, signal.shape[-1])
    _require(fft.radices(points) and 0 < length <= points and min(hop, frames) > 0)
    _require(min(bands, coefficients) >= 0 and (starts + counts <= widths).all())
    _require(numbers.size == length + counts.sum() + 2 * features)
    _require(out.size == len(rows) * frames * (features if measure else 2 * bins))
    _require(scratch.size // 4 >= max(points // 2, bands, coefficients) + fft.SLACK)
    _require(all(x.dtype == np.float32 for x in (out, scratch, numbers)))
    _require(signal.dtype in (np.float32, np.int16))
    _require(all(x.flags.c_contiguous for x in (out, signal, numbers)))
    function.use("fft.c", "spectrum.c")
    transform = _fields(
        half=points // 2,
        pitch=scratch.size // 4,
        radices=function.define("uint8_t", braces([*fft.radices(points), 0]), "[]"),
        turns=function.define("float", braces(fft.table(points)), "[]"),
    )
    settings = function.struct(
        "armsdk_spectrum",
        fft=transform,
        length=length,
        hop=hop,
        frames=frames,
        takes_int16=signal.dtype == np.int16,
        measure=f"ARMSDK_{Measure(measure).name}",
        bands=bands,
        coefficients=coefficients,
        spans=function.define("uint16_t", braces(spans), "[]") if spans else "0",
        takes_log=offset is not None,
        offset=single(offset or 0),
        floor=single(floor or 0),
    )
    function.add_lines(
        f"for (int32_t row = 0; row < {len(rows)}; row++) {{",
        f"    armsdk_spectrum_run({settings},",
        f"        (float *){function.pointer(out)} + row * {out.size // len(rows)},",
        f"        (const char *){function.pointer(signal)} + row * {rows[0].nbytes},",
        f"        {function.pointer(numbers)}, {function.pointer(scratch)});",
        "}",
    )


@binds("armsdk::camera.out")
def camera(function: Function, frame: View, plan: str, levels: Sequence[int]) -> None:
    """Its result has the axes channel, row and column, in any order in memory."""
    framing, out = msgspec.json.decode(plan, type=Framing), function.out
    settings, size = framing.camera, out.itemsize
    pixel = PIXEL_BYTES[settings.format]
    _require(out.shape == (framing.channels, framing.height, framing.width) and size <= 4)
    _require(frame.nbytes == settings.width * settings.height * pixel)
    _require(len(levels) == 256 * framing.channels * math.ceil(size / 2))
    channel_pitch, row_pitch, column_pitch = out.strides
    _require(column_pitch <= size * framing.channels and framing.channels in (1, 3))
    across, down = framing.axes
    targets = np.arange(across.start, across.end) * column_pitch // min(size, 2)
    columns = np.stack([across.sources * pixel, across.shares, targets])
    groups = np.pad(columns, [(0, 0), (0, -len(targets) % 8)], "edge").reshape(3, -1, 8)
    rows = zip(down.sources, down.shares, strict=True)
    function.use("armsdk_camera.h")
    address = function.struct(
        "armsdk_camera",
        format=f"ARMSDK_{settings.format.upper()}",
        swaps_bytes=settings.swap_bytes,
        frame_pitch=settings.width * pixel,
        channels=framing.channels,
        element_size=size,
        width=framing.width,
        height=framing.height,
        column_pitch=column_pitch,
        row_pitch=row_pitch,
        channel_pitch=channel_pitch,
        left=across.start,
        top=down.start,
        right=across.end,
        bottom=down.end,
        border=settings.border,
        columns=function.define(
            "armsdk_camera_columns", _nested(groups.swapaxes(0, 1).astype(np.int16).tolist()), "[]"
        ),
        rows=function.define("armsdk_camera_row", braces(map(braces, rows)), "[]"),
        colours=_nested(framing.colours.tolist()),
        levels=function.define("int16_t", braces(levels), "[]"),
    )
    function.call("armsdk_camera_run", address, function.pointer(out), function.pointer(frame))


def _nested(values: object) -> str:
    return braces(map(_nested, values)) if isinstance(values, list | tuple) else str(values)


@binds("armsdk::boxes.out")
def boxes(function: Function, tensors: Sequence[View], plan: str) -> None:
    call, (out, count, scratch) = msgspec.json.decode(plan, type=BoxesCall), function.outputs
    rules = call.rules
    _require(out.nbytes == 24 * rules.most and count.nbytes == 4 and scratch.nbytes >= 8)

    def field(own: Field | None, candidates: int, class_step: int = 0) -> str:
        if own is None:
            return "{0}"
        tensor = tensors[own.source].reshape(-1)
        _require(tensor.dtype in (np.int8, np.uint8, np.int16, np.float32))
        _require(min(own.start, own.step, class_step) >= 0 and min(candidates, call.classes) > 0)
        _require(
            own.start + (candidates - 1) * own.step + (call.classes - 1) * class_step < tensor.size
        )
        return braces(
            [own.source, dtype_name(tensor.dtype), own.start, own.step, own.gain, own.shift]
        )

    levels = []
    for level in call.levels:
        _require(len(level.priors) in (0, 4 * level.count) and (rules.has_cells or all(level.box)))
        _require(bool(level.presence) == bool(call.levels[0].presence))
        levels.append(
            _fields(
                count=level.count,
                box=braces(field(side, level.count) for side in level.box),
                score=field(level.score, level.count, level.class_step),
                presence=field(level.presence, level.count),
                class_step=level.class_step,
                least=level.least,
                priors=function.define("float", braces(level.priors), "[]")
                if level.priors
                else "0",
                first_cell=level.first_cell,
                columns=level.grid.columns,
                origin=braces(level.grid.origin),
                cell=braces(level.grid.cell),
                size=braces(level.grid.size),
            )
        )
    function.use("boxes.c")
    detector = function.struct(
        "armsdk_detector",
        levels=function.define("armsdk_level", braces(levels), "[]"),
        level_count=len(levels),
        classes=call.classes,
        first_class=rules.first_class,
        has_presence=bool(call.levels[0].presence),
        takes_root=rules.takes_root,
        has_corners=rules.has_corners,
        has_cells=rules.has_cells,
        score_curve=f"ARMSDK_{rules.score_curve.upper()}",
        centre_curve=f"ARMSDK_{rules.centre_curve.upper()}",
        size_curve=f"ARMSDK_{rules.size_curve.upper()}",
        gains=braces(rules.gains),
        threshold=rules.threshold,
        least_presence=rules.least_presence,
        overlap=rules.least_overlap,
        takes_all_classes=rules.takes_all_classes,
        across_classes=rules.across_classes,
        most=rules.most,
        most_in_class=rules.most_in_class or rules.most,
        most_candidates=scratch.nbytes // 8,
        to_frame=_nested(rules.to_frame),
        limits=braces(rules.limits),
    )
    places = function.pointer(out), function.operands(tensors), function.pointer(scratch)
    found = f"armsdk_find_boxes({detector}, {', '.join(places)})"
    function.add_lines(f"*(int32_t *){function.pointer(count)} = {found};")
