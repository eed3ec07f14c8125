"""Layer analysis: measurements gathered by module, with advice on what to do about them."""

import math
from collections.abc import Iterator, Sequence
from shlex import quote

from armsdk.errors import InputError
from armsdk.lower.analysis.measure import Measurement, measure_layers
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.reference.compare import MAX_SQNR_DB
from armsdk.report.model import Analysis, Layer
from armsdk.report.text import count_of
from armsdk.spec.options import precision_with
from armsdk.workflow.sources.pytorch.loaded import Loaded

_MAX_SAMPLES = 8  # Each layer costs one float run of every sample.

_CLIPPING_WORTH_ADVICE = 0.001
_SHARE_WORTH_ADVICE = 0.2
_FEW_SAMPLES = 8


def _measure(loaded: Loaded, lowered: Lowered, samples: Sequence[Sample]) -> list[Measurement]:
    if loaded.model.is_quantized:
        raise InputError(
            "The model is quantized already, so there are no float layers to compare with."
        )
    loaded.workspace.progress("Measuring each layer")
    quantized = loaded.source.quantized(lowered.options)
    shipped = quantized if lowered.widened else quantized.narrow or quantized
    return measure_layers(loaded.source, shipped, samples)


def analyze_layers(loaded: Loaded, lowered: Lowered) -> Analysis:
    samples = loaded.inputs.sequences[0][:_MAX_SAMPLES]
    measurements = _measure(loaded, lowered, samples)
    layers = _layers(measurements, lowered)
    return Analysis(
        samples=len(samples),
        layers=layers,
        sqnr_db=loaded.worst_sqnr(lowered, samples),
        advice=tuple(_advice(layers, measurements, len(loaded.calibration), lowered)),
    )


def _modules_to_widen(index: int, measurements: Sequence[Measurement]) -> set[str]:
    """A tensor keeps 16 bits only if its writer and its readers all run at 16 bits."""
    modules = set(measurements[index].modules)
    for reader in measurements[index].feeds:
        only_moves = measurements[reader].own_sqnr_db == MAX_SQNR_DB
        modules |= set(measurements[reader].modules)
        modules |= _modules_to_widen(reader, measurements) if only_moves else set()
    return modules


def _layers(measurements: Sequence[Measurement], lowered: Lowered) -> tuple[Layer, ...]:
    cycles = lowered.cycles_by_module()
    on_cpu = {operator.module for operator in lowered.cpu_operators}
    total_noise = sum(measurement.output_noise for measurement in measurements) or 1.0
    by_name: dict[str, list[Measurement]] = {}
    for measurement in sorted(measurements, key=lambda measurement: measurement.position):
        by_name[measurement.name] = [*by_name.pop(measurement.name, []), measurement]

    layers = []
    for name, parts in by_name.items():
        modules = {module for part in parts for module in part.fused}
        measured = [part for part in parts if part.bits] or parts
        bits = min(part.bits or 0 for part in measured)
        operators = dict.fromkeys(operator for part in parts for operator in part.operators)
        # A module that only finishes this layer, such as a shared ReLU, may have a row of its own.
        counted = {name} | (modules - by_name.keys())
        layers.append(
            Layer(
                module=name,
                kind=" + ".join(operators) or "quantize",
                runs_on="cpu" if not modules or counted & on_cpu else "npu",
                precision=precision_with(bits) or "-",
                sqnr_db=measured[-1].sqnr_db,
                own_sqnr_db=_combined([part.own_sqnr_db for part in measured]),
                error_share=sum(part.output_noise for part in parts) / total_noise,
                clipped=max(part.clipped for part in parts),
                cycles_estimate=sum(cycles.pop(module, 0) for module in counted),
            )
        )
    return tuple(layers)


def _combined(ratios: Sequence[float | None]) -> float | None:
    """Independent errors add in power."""
    known = [ratio for ratio in ratios if ratio is not None]
    if len(known) < len(ratios):
        return None
    noise = sum(10 ** (-ratio / 10) for ratio in known if ratio < MAX_SQNR_DB)
    return -10 * math.log10(noise) if noise else MAX_SQNR_DB


def _advice(
    layers: Sequence[Layer],
    measurements: Sequence[Measurement],
    calibration_count: int,
    lowered: Lowered,
) -> Iterator[str]:
    if not layers:
        yield "Nothing in the model is quantized."
        return
    if calibration_count < _FEW_SAMPLES:
        few = count_of(calibration_count, "sample")
        yield f"The ranges come from only {few}. Give more with --calibration."
    clipping = max(layers, key=lambda layer: layer.clipped)
    if clipping.clipped >= _CLIPPING_WORTH_ADVICE:
        yield (
            f"{clipping.clipped:.1%} of the values of layer {clipping.label} lie outside its "
            "calibrated range. Give --calibration data that covers these inputs."
        )
    worst = max(layers, key=lambda layer: layer.error_share)
    cause = f"Layer {worst.label} causes {worst.error_share:.0%} of the output error"
    if worst.precision != "int8":
        yield (
            f"{cause}, and has 16-bit activations already. What is left comes from 8-bit weights "
            "or from clipping: try "
            "quantization-aware training, or wider calibration data."
        )
    elif worst.error_share >= _SHARE_WORTH_ADVICE:
        indices = [i for i, part in enumerate(measurements) if part.name == worst.module]
        modules = set().union(*(_modules_to_widen(index, measurements) for index in indices))
        flags = " ".join(f"--module-precision {quote(f'{m}=a16w8')}" for m in sorted(modules))
        flags = "--precision a16w8" if "" in modules or not modules else flags
        yield f"{cause}. Give it and its readers 16 bits: {flags}"
    else:
        yield f"The error is spread out: at most, {cause}. For more accuracy use --precision a16w8."
    if not lowered.options.tune:
        yield "Leave out --no-tune: tuning gains accuracy at no cost in cycles."
    if any(layer.precision == "int8" for layer in layers):
        yield "--precision auto --min-sqnr DB finds a cheap mix of precisions for a target."
    if on_cpu := [
        layer.label for layer in layers if layer.runs_on == "cpu" and layer.kind != "quantize"
    ]:
        yield f"On the CPU, which is slow: {', '.join(on_cpu)}. `armsdk deploy` says why."
