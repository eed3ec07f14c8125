"""What torchao's flow calls: Arm's decompositions, and then our annotation."""

from collections.abc import Collection
from functools import partial
from typing import Any

from executorch.backends.arm.common.annotation_meta import ArmAnnotationInfo
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.constants import DISALLOW_TFA_META_KEY
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import quantizer
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from armsdk.lower.graph.culprits import Excluded, without_culprits
from armsdk.lower.graph.internals import PassManager, arm_passes
from armsdk.lower.graph.pins import pin_to_float
from armsdk.lower.graph.retrace import building, working_copy
from armsdk.lower.quantize.annotate import Annotation
from armsdk.lower.quantize.arm_fixes import corrected
from armsdk.lower.quantize.loops import check_loops
from armsdk.lower.rewrite.saturation import clamp_inputs, curves
from armsdk.lower.rewrite.sigmoid import decompose_sigmoids, sigmoids
from armsdk.program.joint import Joint
from armsdk.spec.options import LowerOptions

_UNWANTED_PASSES = (
    arm_passes.DecomposeLeakyReLUPass,  # A table is more exact.
    arm_passes.DecomposeRemainderPass,  # Left whole, for the CPU.
)


class Quantizer(quantizer.Quantizer):  # type: ignore[misc]
    def __init__(
        self,
        spec: ArmCompileSpec,
        options: LowerOptions,
        clamped: Collection[str] = (),
        joint: Joint | None = None,
    ) -> None:
        """`clamped` names the curves whose input is too wide for a table."""
        super().__init__()
        self._spec, self._options, self._clamped = spec, options, clamped
        self._joint = joint

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        """Decompose what will be quantized. The CPU runs an operator better whole."""
        model = without_culprits(list(model.graph.nodes), partial(self._decomposed, model))
        check_loops(model, self._spec)
        # Only now, since the passes bring out the sigmoids of recurrent layers.
        clamp_inputs(model, [node for node in curves(model) if node.name in self._clamped])
        if self._options.sigmoid == "decompose":
            decompose_sigmoids(model, sigmoids(model))
        return model

    def _decomposed(self, original: GraphModule, excluded: Excluded) -> GraphModule:
        model = working_copy(original)
        for node in model.graph.nodes:
            if node.name in excluded:
                pin_to_float(node, excluded[node.name])
        quantized = Annotation(model.graph, self._options).quantized
        for node in model.graph.nodes:
            node.meta[DISALLOW_TFA_META_KEY] = node not in quantized
            if node in quantized:
                mark_quantized(node)
        result: GraphModule = _Decompositions(self._spec).transform_for_annotation_pipeline(model)
        for node in result.graph.nodes:
            node.meta.pop(DISALLOW_TFA_META_KEY, None)
        return result

    def annotate(self, model: GraphModule) -> GraphModule:
        for node, annotation in Annotation(model.graph, self._options, self._joint).for_torchao():
            node.meta[Q_ANNOTATION_KEY] = annotation
            mark_quantized(node)
        return model

    def validate(self, model: GraphModule) -> None:
        """Required by torchao. The partitioner checks what the NPU can take."""


def mark_quantized(node: Node) -> None:
    """The Arm backend delegates only nodes that bear this mark."""
    if node.op == "call_function":
        mark = {ArmAnnotationInfo.CUSTOM_META_KEY: ArmAnnotationInfo(quantized=True)}
        node.meta["custom"] = mark | node.meta.get("custom", {})


def is_marked_quantized(node: Node) -> bool:
    return ArmAnnotationInfo.CUSTOM_META_KEY in node.meta.get("custom", {})


class _Decompositions(PassManager):
    transform_for_annotation_pipeline = building(PassManager.transform_for_annotation_pipeline)

    def add_pass(self, added: Any) -> None:
        if not isinstance(added, _UNWANTED_PASSES):
            super().add_pass(corrected(added))
