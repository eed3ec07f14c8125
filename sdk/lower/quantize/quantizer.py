"""The Arm quantizer, with our operators, our observers and a precision for each module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from executorch.backends.arm._passes import DecomposeRemainderPass
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.quantizer import TOSAQuantizer
from executorch.backends.arm.quantizer.arm_quantizer_utils import SharedQspecQuantizer
from executorch.backends.arm.quantizer.quantization_annotator import (
    _fixed_input_qspec_ops,
    _QParams,
)
from executorch.backends.arm.quantizer.quantizer_support import TOSA_QUANTIZER_SUPPORT_DICT
from executorch.backends.cortex_m.quantizer.pattern_matcher import PatternMatcher
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantizer import SharedQuantizationSpec
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from armsdk.lower.graph.module_precision import named_precision, precision_of
from armsdk.lower.norm.operator import NORMALIZE
from armsdk.lower.quantize.precision import CONFIGS
from armsdk.lower.rewrite.sigmoid import decompose_sigmoids, sigmoids
from armsdk.spec.options import LowerOptions

_ACTIVATIONS = {
    config.input_activation.dtype: config.input_activation for config in CONFIGS.values()
}
# Arm's step of 1/128 has no code for 1, where these functions are steepest.
_ARC_INPUTS = {
    target: _fixed_input_qspec_ops[target] | {8: _QParams(1 / 127, 0)}
    for target in (torch.ops.aten.acos.default, torch.ops.aten.asin.default)
}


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
        self._is_mixed = bool(options.module_precision)
        if self._is_mixed:
            parts.shared_qspec_quantizer = _MixedSharing(options)
        self.set_global(CONFIGS[options.precision])
        for precision in CONFIGS.keys() - {options.precision}:
            parts.set_node_finder(CONFIGS[precision], _NodesAt(precision, options))

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        # The stock passes come first, since they bring out the sigmoids of recurrent layers.
        with patch.object(DecomposeRemainderPass, "target_ops", ()):  # Left whole, for the CPU.
            graph: GraphModule = super().transform_for_annotation(model)
        decompose_sigmoids(graph, filter(self._decomposes, sigmoids(graph)))
        return graph

    def annotate(self, model: GraphModule) -> GraphModule:
        with patch.dict(_fixed_input_qspec_ops, _ARC_INPUTS):
            super().annotate(model)
        if self._is_mixed:
            _fit_ports(model)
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
            chosen = _ACTIVATIONS[torch.int16 if self._needs_16_bits(clique) else torch.int8]
            neighbours = [spec for spec in neighbours if _dtype(spec) == chosen.dtype] or [chosen]
        return (clique, neighbours, *flags)

    def _needs_16_bits(self, clique: set[Node]) -> bool:
        """Yes if the user named one of its modules so, or 16 bits both enter and leave it."""
        if named := {named_precision(node, self._options) for node in clique} - {None}:
            return "a16w8" in named
        entering: list[Any] = []
        leaving: list[Any] = []
        for node in clique:
            for source in node.all_input_nodes:
                if source.op != "placeholder":
                    self._append_output_qspec(source, entering)
            for user in node.users:
                if user.op != "output":
                    self._append_input_qspec(user, node, leaving)
        sides = [side for side in (entering, leaving) if side]
        if not sides:
            return self._options.precision == "a16w8"
        return all(torch.int16 in map(_dtype, side) for side in sides)


def _dtype(spec: Any) -> torch.dtype | None:
    while isinstance(spec, SharedQuantizationSpec):
        if isinstance(spec.edge_or_node, Node):
            spec = spec.edge_or_node.meta[Q_ANNOTATION_KEY].output_qspec
        else:
            source, user = spec.edge_or_node
            spec = user.meta[Q_ANNOTATION_KEY].input_qspec_map[source]
    return getattr(spec, "dtype", None)


def _fit_ports(model: GraphModule) -> None:
    """Give each input the precision of its widest reader, and each output that of its writer."""
    for node in model.graph.find_nodes(op="placeholder"):
        readers = filter(None, (user.meta.get(Q_ANNOTATION_KEY) for user in node.users))
        dtypes = {_dtype(reader.input_qspec_map.get(node)) for reader in readers}
        for dtype in (torch.int8, torch.int16):
            if dtype in dtypes:
                node.meta[Q_ANNOTATION_KEY].output_qspec = _ACTIVATIONS[dtype]
    results = model.graph.output_node().meta[Q_ANNOTATION_KEY].input_qspec_map
    for node in results:
        writer = node.meta.get(Q_ANNOTATION_KEY)
        if writer and (written := _dtype(writer.output_qspec)) in _ACTIVATIONS:
            results[node] = _ACTIVATIONS[written]
