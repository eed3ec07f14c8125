"""The Arm quantizer, with our operators, our observers and a precision for each module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.quantizer import TOSAQuantizer
from executorch.backends.arm.quantizer.arm_quantizer_utils import SharedQspecQuantizer
from executorch.backends.arm.quantizer.quantizer_support import TOSA_QUANTIZER_SUPPORT_DICT
from executorch.backends.cortex_m.quantizer.pattern_matcher import PatternMatcher
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, SharedQuantizationSpec
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from armsdk.lower.passes.norm.operator import NORMALIZE
from armsdk.lower.passes.sigmoid import decompose_sigmoids, sigmoids
from armsdk.lower.quantize.precision import CONFIGS, named_precision, precision_of
from armsdk.options import LowerOptions


class Quantizer(TOSAQuantizer):  # type: ignore[misc]
    """Where two precisions meet it leaves a dequantize and a quantize: one RESCALE on the NPU."""

    def __init__(
        self, spec: ArmCompileSpec, options: LowerOptions, decomposes: Callable[[Node], bool]
    ) -> None:
        """`decomposes` tells for each sigmoid whether to decompose it."""
        super().__init__(spec)
        self._decomposes = decomposes
        parts = self.quantizer
        parts.pattern_matcher = PatternMatcher({**TOSA_QUANTIZER_SUPPORT_DICT, (NORMALIZE,): None})
        if options.module_precision:
            parts.shared_qspec_quantizer = _MixedSharing(options)
        self.set_global(CONFIGS[options.precision])
        for precision in CONFIGS.keys() - {options.precision}:
            parts.set_node_finder(CONFIGS[precision], _NodesAt(precision, options))

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        # The stock passes come first, since they bring out the sigmoids of recurrent layers.
        model = super().transform_for_annotation(model)
        decompose_sigmoids(model, filter(self._decomposes, sigmoids(model)))
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        super().annotate(model)
        for node in model.graph.nodes:
            _quantize_once(node)
        return model


@dataclass(frozen=True)
class _NodesAt:
    precision: str
    options: LowerOptions

    def find_nodes(self, model: GraphModule) -> Iterator[Node]:
        for node in model.graph.nodes:
            if node.op == "call_function" and precision_of(node, self.options) == self.precision:
                yield node


class _MixedSharing(SharedQspecQuantizer):  # type: ignore[misc]
    """Connected views, clamps and concatenations share one scale, and so one precision."""

    def __init__(self, options: LowerOptions) -> None:
        super().__init__()
        self._options = options

    def _get_shared_clique(self, root_node: Node) -> tuple[Any, ...]:
        clique, neighbours, *flags = super()._get_shared_clique(root_node)
        if neighbours:
            wide = CONFIGS["a16w8" if self._needs_16_bits(clique) else "int8"].input_activation
            same_width = [spec for spec in neighbours if _dtype(spec) == wide.dtype]
            neighbours = same_width or [wide]
        return (clique, neighbours, *flags)

    def _needs_16_bits(self, clique: set[Node]) -> bool:
        """Yes if the user named one of its modules so, or 16 bits both enter and leave it."""
        if named := {named_precision(node, self._options) for node in clique} - {None}:
            return "a16w8" in named
        entering: list[Any] = []
        leaving: list[Any] = []
        for node in clique:
            for source in node.all_input_nodes:
                self._append_output_qspec(source, entering)
            for user in node.users:
                self._append_input_qspec(user, node, leaving)
        return all(torch.int16 in map(_dtype, side) for side in (entering, leaving) if side)


def _dtype(spec: Any) -> torch.dtype | None:
    while isinstance(spec, SharedQuantizationSpec):
        if isinstance(spec.edge_or_node, Node):
            spec = spec.edge_or_node.meta[Q_ANNOTATION_KEY].output_qspec
        else:
            source, user = spec.edge_or_node
            spec = user.meta[Q_ANNOTATION_KEY].input_qspec_map[source]
    return getattr(spec, "dtype", None)


def _quantize_once(node: Node) -> None:
    """Quantize an input that both precisions read to 16 bits, so that it has one integer form."""
    if node.op != "placeholder":
        return
    annotations = [user.meta.get(Q_ANNOTATION_KEY) for user in node.users]
    dtypes = {_dtype(found.input_qspec_map.get(node)) for found in annotations if found}
    if dtypes >= {torch.int8, torch.int16}:
        wide = CONFIGS["a16w8"].output_activation
        node.meta[Q_ANNOTATION_KEY] = QuantizationAnnotation({}, wide, _annotated=True)
