"""The first stages of lowering: prepare, rewrite and quantize. All later ones go on from these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.ethosu import EthosUCompileSpec
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.data.noise import is_trial
from armsdk.lower.graph.capture import as_tensors
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.origin import tag_nodes
from armsdk.lower.graph.state import attach_state, detach_state
from armsdk.lower.graph.trail import Trail
from armsdk.lower.prepare import prepare_model
from armsdk.lower.prepare.user_passes import UserPass
from armsdk.lower.quantize import Quantized, is_quantized, quantize
from armsdk.lower.quantize.scalar_results import restore_scalar_results, scalar_results
from armsdk.lower.rewrite import rewrite_model, rewrite_quantized
from armsdk.program.joint import Joint
from armsdk.program.plan import Sample
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions


@dataclass(frozen=True)
class Source:
    """A model with its calibration data. It is quantized and tuned once, whoever asks for that."""

    program: ExportedProgram
    calibration: Sequence[Sample]
    spec: ArmCompileSpec
    passes: Sequence[UserPass] = ()
    progress: Callable[[str], None] = lambda stage: None
    joint: Joint | None = None  # If the program stands for several methods.
    _quantized: dict[LowerOptions, Quantized] = field(default_factory=dict, init=False)

    @classmethod
    def for_npu(
        cls, program: ExportedProgram, calibration: Sequence[Sample], npu: Npu, **more: Any
    ) -> Self:
        return cls(program, calibration, EthosUCompileSpec(str(npu)), **more)

    def quantized(self, options: LowerOptions) -> Quantized:
        """Its graph is shared, so edit only a copy."""
        if options not in self._quantized:
            self.progress("Quantizing")
            trail = Trail()
            module = prepare_model(self.program, self.passes, trail)
            with explained("The model cannot be quantized"):
                self._quantized[options] = self._quantize(module, options, trail)
        return self._quantized[options]

    def _quantize(self, module: GraphModule, options: LowerOptions, trail: Trail) -> Quantized:
        tag_nodes(module)
        calibrates = not is_quantized(module)
        state = detach_state(module)  # First, or the rewrites would take state for a constant.
        trail.state = state.initial
        samples = state.added_to(module, as_tensors(self.calibration))
        u55 = self.spec.tosa_spec.is_U55_subset
        has_cpu = isinstance(self.spec, EthosUCompileSpec)  # A TOSA file has none.
        notes = (
            rewrite_model(module, samples, u55, options, trail, has_cpu, self.joint)
            if calibrates
            else []
        )
        if not calibrates:
            rewrite_quantized(module, u55)
        scalars = scalar_results(module)

        def finished(quantized: Quantized) -> Quantized:
            own = Trail(list(trail.snapshots), trail.state)
            for snapshot in quantized.unrounded:
                own.add(snapshot)
            if calibrates:
                own.record(quantized.graph, "rounded")
            restore_scalar_results(quantized.graph, scalars)
            attach_state(quantized.graph, state)
            coarser = quantized.coarser
            return replace(
                quantized,
                notes=(*notes, *quantized.notes),
                narrow=quantized.narrow and finished(quantized.narrow),
                coarser=coarser and (lambda coarse: finished(coarser(coarse))),
                trail=own,
            )

        trial = is_trial(self.calibration, self.program.parameters())
        return finished(
            quantize(
                module,
                samples,
                self.spec,
                options,
                is_trial=trial,
                progress=self.progress,
                joint=self.joint,
            )
        )
