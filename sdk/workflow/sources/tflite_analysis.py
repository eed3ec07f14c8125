"""Layer analysis of a quantized .tflite: cost and saturation, since it holds no float model."""

from collections.abc import Iterator, Sequence

import numpy as np

from armsdk.lower.tflite.prepare import without_conversions
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.report.model import Analysis, Layer
from armsdk.spec.options import precision_with
from armsdk.tflite.graph import Operator, Subgraph, Tensor
from armsdk.tflite.settle import Trace, traces

_MAX_SAMPLES = 8
_CLIPPING_WORTH_ADVICE = 0.01
_BOUNDED = ("LOGISTIC", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SOFTMAX", "TANH")
_UP_TO_RELU = (0, 1)  # The other fused activations have an upper bound.


def analyze_tflite(graph: Subgraph, lowered: Lowered, inputs: Sequence[Sample]) -> Analysis:
    cases = list(traces(graph, inputs[:_MAX_SAMPLES]))
    cycles = lowered.cycles_by_module()
    on_cpu = {operator.module for operator in lowered.cpu_operators}
    # The turns of a loop share their layers.
    operators = {(op.layer, op.index): op for op in without_conversions(graph).operators}
    layers = tuple(
        Layer(
            module=operator.layer,
            kind=operator.kind,
            runs_on="cpu" if operator.layer in on_cpu else "npu",
            precision=_precision(operator.output),
            sqnr_db=None,
            own_sqnr_db=None,
            error_share=0.0,
            clipped=_saturated_share(operator, cases),
            cycles_estimate=cycles.pop(operator.layer, 0),
        )
        for operator in operators.values()
    )
    return Analysis(samples=len(cases), layers=layers, sqnr_db=None, advice=tuple(_advice(layers)))


def _precision(tensor: Tensor) -> str:
    return (tensor.grid and precision_with(8 * tensor.dtype.itemsize)) or tensor.dtype.name


def _saturated_share(operator: Operator, cases: Sequence[Trace]) -> float:
    """Of codes at the ends of their range, but not where an activation puts them on purpose."""
    grid = operator.output.grid
    is_bounded = operator.option("fusedActivationFunction") not in _UP_TO_RELU
    if grid is None or is_bounded or operator.kind in _BOUNDED:
        return 0.0
    ends = [end for end in (grid.minimum, grid.maximum) if end != grid.zero_point]
    return float(np.mean([np.isin(case[operator.output], ends) for case in cases]))


def _advice(layers: Sequence[Layer]) -> Iterator[str]:
    yield "A .tflite holds no float model, so only cycles and clipping can be measured."
    if total := sum(layer.cycles_estimate for layer in layers):
        dearest = max(layers, key=lambda layer: layer.cycles_estimate)
        yield f"Layer {dearest.label} takes {dearest.cycles_estimate / total:.0%} of the cycles."
    clipping = max(layers, key=lambda layer: layer.clipped, default=None)
    if clipping and clipping.clipped >= _CLIPPING_WORTH_ADVICE:
        yield (
            f"{clipping.clipped:.1%} of the values of layer {clipping.label} are at an end of its "
            "range. If these inputs are typical, convert the model with data that covers them."
        )
    if on_cpu := [layer.label for layer in layers if layer.runs_on == "cpu"]:
        yield f"On the CPU, which is slow: {', '.join(on_cpu)}. `armsdk deploy` says why."
