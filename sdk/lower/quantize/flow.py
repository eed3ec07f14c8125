"""Post-training quantization, and the choices that it makes by measuring."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.ethosu import EthosUCompileSpec
from msgspec import structs
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.internals import convert_pt2e, prepare_pt2e
from armsdk.lower.graph.listing import Listing
from armsdk.lower.graph.module_precision import precision_of
from armsdk.lower.graph.origin import module_path
from armsdk.lower.graph.retrace import working_copy
from armsdk.lower.graph.trail import Snapshot, Trail
from armsdk.lower.norm.replace import (
    FoundNorm,
    decompose_norms,
    find_norms,
    use_norm_operator,
)
from armsdk.lower.quantize.calibration import Samples, calibrate
from armsdk.lower.quantize.measuring import signals_against
from armsdk.lower.quantize.prequantized import adopt, is_quantized
from armsdk.lower.quantize.quantizer import Quantizer
from armsdk.lower.quantize.tune import SimulationError, Written, tune
from armsdk.lower.quantize.tune.coarsening import Coarse, Coarsener
from armsdk.lower.rewrite.abs import canonicalize_abs
from armsdk.lower.rewrite.saturation import curves, is_coarse
from armsdk.lower.rewrite.sigmoid import (
    canonicalize_sigmoid,
    decompose_float_sigmoids,
    sigmoids,
)
from armsdk.program.joint import Joint
from armsdk.program.lowered import Widening
from armsdk.reference.signal import Signal
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions

# A decomposed int8 norm takes fewer cycles than the operator where each element has its own
# affine terms, as in LayerNorm, and on Ethos-U85 also for any tiny tensor.
_SMALL_GROUP = 1024
_TINY_TENSOR = 512

_AS_ACCURATE_DB = 0.25
# A decomposition fitted to a few samples measures well on them, and clips on any other.
_FEWEST_COMPARED_SAMPLES = 8


@dataclass(frozen=True)
class Quantized:
    graph: GraphModule
    # The float graphs on the way. The last is `graph` without any rounding.
    unrounded: tuple[Snapshot, ...]
    notes: tuple[str, ...] = ()
    sigmoid_tables: bool = False  # Whether sigmoid="decompose" would give another graph.
    # By how much tuning scaled each channel at a quantize node, which goes by its name.
    gains: dict[str, Tensor] = field(default_factory=dict)
    is_calibrated: bool = False
    widening: Widening | None = None
    narrow: "Quantized | None" = None  # With `widening`: the same model before it.
    coarsener: Coarsener | None = None
    coarser: "Callable[[Coarse], Quantized] | None" = None  # Writes what the coarsener gives.
    trail: Trail = field(default_factory=Trail)  # All graphs from the exported program to this.

    @property
    def can_shrink(self) -> bool:
        return bool(self.coarsener and self.coarsener.has_layers)


def quantize(
    graph: GraphModule,
    calibration: Samples,
    spec: ArmCompileSpec,
    options: LowerOptions,
    *,
    is_trial: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
    joint: Joint | None = None,
) -> Quantized:
    """Quantize a flat, functional graph. One that is quantized already keeps its parameters.

    `is_trial` says that the calibration samples are placeholder data, or the weights untrained.
    """
    if is_quantized(graph):
        given = Snapshot(Listing.of(graph), "exact")
        adopt(graph)
        return Quantized(graph, (given,), _prequantized_notes(options))
    canonicalize_abs(graph)
    canonicalize_sigmoid(graph)

    recipe = _Recipe(graph, calibration, spec, options, is_trial, joint)
    quantized = _calibrated(recipe)
    if not (options.goal or options.flash_budget or (options.tune and len(calibration) > 1)):
        return quantized
    listing = quantized.unrounded[-1].listing
    if any(isinstance(value, Listing) for value in listing.constants.values()):
        return _untunable(recipe, quantized, "it has a loop")
    npu = Npu.parse(spec.target) if isinstance(spec, EthosUCompileSpec) else Npu.U85_256
    try:
        tuned = tune(
            quantized.graph,
            listing,
            calibration,
            options,
            npu,
            is_trial=is_trial,
            progress=progress,
        )
    except SimulationError as error:
        return _untunable(recipe, quantized, str(error))
    plain = replace(quantized, notes=quantized.notes + tuned.notes)
    best = narrow = _as_written(plain, tuned.narrow)
    if tuned.mixed:
        best = replace(_as_written(plain, tuned.mixed[0]), widening=tuned.mixed[1], narrow=narrow)
    if not (coarsener := tuned.coarsener):
        return best
    plain = replace(plain, widening=best.widening)
    return replace(
        best, coarsener=coarsener, coarser=lambda x: _as_written(plain, coarsener.write(x))
    )


def prepare_float(graph: GraphModule, options: LowerOptions) -> GraphModule:
    """Apply the passes of the float TOSA pipeline."""
    canonicalize_abs(graph)
    canonicalize_sigmoid(graph)
    decompose_norms(graph, find_norms(graph))
    if options.sigmoid == "decompose":
        decompose_float_sigmoids(graph)
    return graph


@dataclass(frozen=True)
class _Recipe:
    """One way to quantize a graph. Nodes go by name, since each attempt works on a copy."""

    graph: GraphModule
    calibration: Samples
    spec: ArmCompileSpec
    options: LowerOptions
    is_trial: bool
    joint: Joint | None
    decomposed_norms: Collection[str] = ()
    clamped_curves: Collection[str] = ()

    def apply(self) -> Quantized:
        graph = working_copy(self.graph)
        chosen = [norm for norm in find_norms(graph) if norm.node.name in self.decomposed_norms]
        decompose_norms(graph, chosen)
        use_norm_operator(graph, find_norms(graph))
        quantizer = Quantizer(self.spec, self.options, self.clamped_curves, self.joint)
        prepared = prepare_pt2e(graph, quantizer)
        calibrate(prepared, self.calibration)
        unrounded = Snapshot(Listing.of(prepared), "exact")
        quantized = convert_pt2e(prepared)
        return Quantized(quantized, (unrounded,), is_calibrated=is_quantized(quantized))

    def measure(self) -> Callable[[GraphModule], list[Signal]]:
        return signals_against(self.graph, self.calibration, is_trial=self.is_trial)


def _calibrated(recipe: _Recipe) -> Quantized:
    graph, options = recipe.graph, recipe.options
    quantized = recipe.apply()
    notes: list[str] = []
    kept = set() if options.sigmoid == "auto" else set(sigmoids(quantized.graph))
    if coarse := {x.name for x in curves(quantized.graph) if is_coarse(x) and x not in kept}:
        recipe = replace(recipe, clamped_curves=coarse)
        quantized = recipe.apply()
    small = [norm.node for norm in find_norms(graph) if _is_small(norm, recipe.spec, options)]
    if small and len(recipe.calibration) >= _FEWEST_COMPARED_SAMPLES:
        quantized, notes = _choose_small_norms(recipe, quantized, small)
    return replace(quantized, notes=tuple(notes), sigmoid_tables=bool(sigmoids(quantized.graph)))


def _as_written(plain: Quantized, written: Written) -> Quantized:
    unrounded = plain.unrounded + written.snapshots
    return replace(plain, graph=written.graph, unrounded=unrounded, gains=written.gains)


def _untunable(recipe: _Recipe, narrow: Quantized, reason: str) -> Quantized:
    """Without a simulation, the only choice is 8 or 16 bits throughout."""
    options = recipe.options
    notes = (f"The model is not tuned: {reason}.",) if options.tune else ()
    narrow = replace(narrow, notes=narrow.notes + notes)
    if not options.goal:
        return narrow
    measure = recipe.measure()
    signals = measure(narrow.graph)
    before = min((signal.usual_db for signal in signals), default=math.inf)
    is_ruined = any(signal.lost_part() for signal in signals)
    if before >= options.goal.least_db and not is_ruined:
        return narrow
    wide = _calibrated(replace(recipe, options=structs.replace(options, precision="a16w8")))
    signals = measure(wide.graph)
    after = min(signal.usual_db for signal in signals)
    is_mended = is_ruined and not any(signal.lost_part() for signal in signals)
    if after < before + options.goal.slack_db and not is_mended:
        return narrow
    widening = Widening(modules=("the whole model",), int8_db=before, mixed_db=after)
    return replace(wide, notes=wide.notes + notes, widening=widening, narrow=narrow)


def _prequantized_notes(options: LowerOptions) -> tuple[str, ...]:
    note = "The model is quantized already, and keeps its own parameters."
    if options.precision != "int8" or options.module_precision or options.sigmoid == "decompose":
        note += " The precision and sigmoid options do not apply to it."
    return (note,)


def _is_small(norm: FoundNorm, spec: ArmCompileSpec, options: LowerOptions) -> bool:
    # At 16 bits fake quantization hides the decomposition's faults, so it cannot be measured.
    if precision_of(norm.node, options) != "int8":
        return False
    if norm.layout[3] == 1:
        return norm.group_size <= _SMALL_GROUP
    return not spec.tosa_spec.is_U55_subset and math.prod(norm.layout) <= _TINY_TENSOR


def _choose_small_norms(
    recipe: _Recipe, exact: Quantized, small: list[Node]
) -> tuple[Quantized, list[str]]:
    """Decompose the small norms if the model's outputs are no worse for it."""
    measure, goal = recipe.measure(), recipe.options.goal
    ratios = [signal.usual_db for signal in measure(exact.graph)]
    # A model that may yet need 16 bits needs them in its norms, which 8-bit steps cannot get.
    if not ratios or (goal and min(ratios) < goal.least_db):
        return exact, []
    cheap = replace(recipe, decomposed_norms={node.name for node in small}).apply()
    pairs = zip(ratios, (signal.usual_db for signal in measure(cheap.graph)), strict=True)
    # The output that loses most decides.
    exact_db, cheap_db = max(pairs, key=lambda pair: pair[0] - pair[1])
    layers = ", ".join(dict.fromkeys(module_path(node) or node.name for node in small))
    figures = f"{exact_db:.1f} dB in 32 bits against {cheap_db:.1f} dB in 8-bit steps"
    if cheap_db >= exact_db - _AS_ACCURATE_DB:
        choice = "run in 8-bit steps, which take fewer cycles and measure as accurate"
        return cheap, [f"Small norms ({layers}) {choice}: {figures}, on the calibration data."]
    choice = "run in 32 bits, which costs cycles and buys accuracy"
    return exact, [f"Small norms ({layers}) {choice}: {figures}, on the calibration data."]
