"""The known ways in which a Vela stream differs from its reference. npu_model.md lists them.

None is a tolerance. Each predicts the wrong values exactly, names the exact error, or matches
the operators that Vela gets wrong. tests/npu/test_disagreements.py holds the evidence for each.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from armsdk.lower.compile.vela import VelaError
from armsdk.npu import BusError, NotModelledError
from armsdk.npu.errors import DependencyError
from armsdk.program.plan import Array
from armsdk.reference.tosa import UndefinedResultError
from armsdk.spec.npu import Family, Npu
from armsdk.tosa import DType, Operator
from testkit.npu_trials import Mismatch, run_trial

_KERNELS = "CONV2D DEPTHWISE_CONV2D AVG_POOL2D MAX_POOL2D"
_PIECEWISE = "CONCAT PAD TILE AVG_POOL2D MAX_POOL2D"
_MOVES = "TRANSPOSE REVERSE"

EXACT = "exact"
REFUSED = "refused by Vela"
UNDEFINED = "undefined in TOSA"
UNEXPLAINED = "UNEXPLAINED"


def classify(family: str, seed: int) -> tuple[str, str]:
    """One of the outcomes above or the name of a known disagreement, and what was seen."""
    try:
        mismatches = run_trial(family, seed)
    except VelaError as error:
        return REFUSED, error.reason
    except UndefinedResultError as error:
        return UNDEFINED, str(error)
    outcome, detail = EXACT, ""
    for mismatch in mismatches:
        outcome, detail = explain(mismatch) or UNEXPLAINED, str(mismatch)
        if outcome == UNEXPLAINED:
            break
    return outcome, detail


def explain(mismatch: Mismatch) -> str | None:
    """The name of the known disagreement that accounts for a mismatch."""
    return next((name for name, matches in KNOWN.items() if matches(mismatch)), None)


def _is_u55(mismatch: Mismatch) -> bool:
    """The U65 has the same instructions and the same faults."""
    return mismatch.npu.family is not Family.U85


def _runs(mismatch: Mismatch, *steps: str) -> Iterator[tuple[Operator, ...]]:
    """Operators that feed one another, each of one of the kinds that its step lists."""
    if graph := mismatch.graph:
        runs = [(first,) for first in graph.operators if first.kind in steps[0].split()]
        for step in steps[1:]:
            runs = [
                (*run, reader)
                for run in runs
                for reader in graph.consumers.get(run[-1].output, [])
                if reader.kind in step.split()
            ]
        yield from runs


def _alone(mismatch: Mismatch, kind: str) -> Operator | None:
    """The graph's only operator, if it is of this kind and the stream ran."""
    operators = mismatch.graph.operators if mismatch.graph and not mismatch.error else ()
    return operators[0] if [operator.kind for operator in operators] == [kind] else None


def _wide_inputs(mismatch: Mismatch) -> list[Array]:
    return [array.astype(np.int64) for array in mismatch.inputs]


def _double_round(values: Array, shift: Array | int) -> Array:
    nudge = np.where(values < 0, -1 << 30, 1 << 30) * (np.asarray(shift) > 31)
    return np.asarray((values + (1 << shift >> 1) + nudge) >> shift)


def _saturation(mismatch: Mismatch) -> bool:
    if _alone(mismatch, "CAST"):
        (exact,) = _wide_inputs(mismatch)
    elif _alone(mismatch, "LOGICAL_LEFT_SHIFT"):
        exact = np.left_shift(*_wide_inputs(mismatch))
    elif _alone(mismatch, "MUL"):
        exact = np.multiply(*_wide_inputs(mismatch))
    else:
        return False
    limits = np.iinfo(mismatch.output.dtype)
    return _is_u55(mismatch) and np.array_equal(mismatch.output, exact.clip(limits.min, limits.max))


def _floor_shift(mismatch: Mismatch) -> bool:
    shift = _alone(mismatch, "ARITHMETIC_RIGHT_SHIFT")
    if not _is_u55(mismatch) or not shift or shift.attributes["round"]:
        return False
    return np.array_equal(mismatch.output, _double_round(*_wide_inputs(mismatch)))


def _double_rounded_product(mismatch: Mismatch) -> bool:
    if not (multiply := _alone(mismatch, "MUL")):
        return False
    product = np.multiply(*_wide_inputs(mismatch))
    return np.array_equal(mismatch.output, _double_round(product, *multiply.inputs[2].integers))


def _whole_operand_scales(mismatch: Mismatch) -> bool:
    scales: dict[Operator, set[Fraction]] = {}
    for rescale, total in _runs(mismatch, "RESCALE", "ADD SUB"):
        multiplier, shift = (operand.integers[0] for operand in rescale.inputs[1:3])
        scales.setdefault(total, set()).add(Fraction(multiplier, 1 << shift))
    return _is_u55(mismatch) and any(
        len(pair) == 2 and all(scale.denominator == 1 and scale < 1 << 16 for scale in pair)
        for pair in scales.values()
    )


def _second_table(mismatch: Mismatch) -> bool:
    return not _is_u55(mismatch) and any(_runs(mismatch, "TABLE", _MOVES, "TABLE"))


def _sliced_accumulators(mismatch: Mismatch) -> bool:
    error = mismatch.error
    return isinstance(error, NotModelledError) and " and continued for " in str(error)


def _table_past_buffer(mismatch: Mismatch) -> bool:
    error = mismatch.error
    is_small = mismatch.npu in (Npu.U55_32, Npu.U55_64)
    return is_small and isinstance(error, BusError) and error.region is None


def _slice_before_rescale(mismatch: Mismatch) -> bool:
    runs = _runs(mismatch, "SLICE", "RESCALE")
    return _is_u55(mismatch) and any(_is_wide(rescale) for _, rescale in runs)


def _slice_before_padding(mismatch: Mismatch) -> bool:
    return any(
        kernel.output.shape[0] > 1 and any(kernel.attributes["pad"])
        for _, kernel in _runs(mismatch, "SLICE", _KERNELS)
    )


def _rescale_before_batch_pad(mismatch: Mismatch) -> bool:
    return _is_u55(mismatch) and any(
        rescale.inputs[0].dtype is DType.INT32 and pad.output.shape[0] > rescale.output.shape[0]
        for rescale, pad in _runs(mismatch, "RESCALE", "PAD")
    )


def _rescales_of_pieces(mismatch: Mismatch) -> Iterator[tuple[Operator, Operator]]:
    """Each operator whose result Vela writes in several pieces, and the rescale after it."""
    for steps in (_PIECEWISE, "RESCALE"), (_PIECEWISE, "RESHAPE", "RESCALE"):
        for writer, *_, rescale in _runs(mismatch, *steps):
            if "POOL" not in writer.kind or max(writer.attributes["stride"]) > 3:
                yield writer, rescale


def _is_wide(rescale: Operator) -> bool:
    """The U55 does these as a multiplication."""
    return DType.INT32 in (rescale.inputs[0].dtype, rescale.output.dtype)


def _rescale_loses_offset(mismatch: Mismatch) -> bool:
    rescales = [rescale for _, rescale in _rescales_of_pieces(mismatch)]
    return _is_u55(mismatch) and any(map(_is_wide, rescales))


def _channel_scales_restart(mismatch: Mismatch) -> bool:
    return not _is_u55(mismatch) and any(
        rescale.attributes["per_channel"] and rescale.output.shape[-1] != writer.inputs[0].shape[-1]
        for writer, rescale in _rescales_of_pieces(mismatch)
    )


def _clamped_max_pool(mismatch: Mismatch) -> bool:
    if _is_u55(mismatch) or mismatch.error or mismatch.expected[0].dtype != np.int32:
        return False
    clamped = mismatch.expected[0].clip(DType.INT16.minimum, DType.INT16.maximum)
    return any(_runs(mismatch, "MAX_POOL2D", "RESCALE")) and np.array_equal(
        mismatch.output, clamped
    )


def _output_between_transposes(mismatch: Mismatch) -> bool:
    outputs = mismatch.graph.outputs if mismatch.graph else ()
    return len(mismatch.stream.outputs) < len(outputs) and any(
        first.output in outputs for first, _ in _runs(mismatch, "TRANSPOSE", "TRANSPOSE")
    )


def _short_scratch(mismatch: Mismatch) -> bool:
    output, is_int64 = mismatch.stream.outputs[0], mismatch.expected[0].dtype == np.int64
    is_outside = output.offset + output.size > mismatch.stream.scratch_size
    return is_int64 and is_outside and isinstance(mismatch.error, BusError)


def _tflite_table(mismatch: Mismatch) -> bool:
    """The output is the table among the stream's constants, so the table is what differs."""
    x, *others = mismatch.inputs
    if mismatch.graph or mismatch.error or others or x.itemsize > 1:
        return False
    table = np.frombuffer(mismatch.stream.constants, mismatch.output.dtype)
    index = x.astype(np.int64) - np.iinfo(x.dtype).min
    return table.size == 256 and np.array_equal(mismatch.output, table[index])


def _early_overlap(mismatch: Mismatch) -> bool:
    is_early = isinstance(mismatch.error, DependencyError)
    return is_early and _is_u55(mismatch) and any(_runs(mismatch, "TRANSPOSE"))


KNOWN: dict[str, Callable[[Mismatch], bool]] = {
    "saturation": _saturation,
    "floor-shift": _floor_shift,
    "double-rounded-product": _double_rounded_product,
    "clamped-max-pool": _clamped_max_pool,
    "sliced-accumulators": _sliced_accumulators,
    "table-past-buffer": _table_past_buffer,
    "output-between-transposes": _output_between_transposes,
    "early-overlap": _early_overlap,
    "short-scratch": _short_scratch,
    "tflite-table": _tflite_table,
    "whole-operand-scales": _whole_operand_scales,
    "second-table": _second_table,
    "slice-before-rescale": _slice_before_rescale,
    "slice-before-padding": _slice_before_padding,
    "rescale-before-batch-pad": _rescale_before_batch_pad,
    "rescale-loses-offset": _rescale_loses_offset,
    "channel-scales-restart": _channel_scales_restart,
}
