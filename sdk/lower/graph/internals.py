"""Every private name of ExecuTorch and torchao that armsdk uses, under a public one.

A release may change any of them without notice. Before moving the pin, read what each does there.
"""

from collections.abc import Iterable
from functools import partial
from types import FunctionType
from typing import Any

import torch
from executorch.backends.arm import _passes as arm_passes
from executorch.backends.arm._passes.insert_table_ops import InsertTableOpsPass, TableOps
from executorch.backends.arm._passes.quant_args import QuantArgs
from executorch.backends.arm._passes.remove_permutes_around_elementwise_tosa_ops import (
    RemovePermutesAroundElementwiseTosaOps,
)
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.backend.backend_details import PreprocessResult
from executorch.exir.dialects._ops import ops as dialects
from executorch.exir.pass_base import _ExportPassBase
from executorch.exir.program._program import lift_constant_tensor_pass
from executorch.exir.tracer import _default_decomposition_table as decomposition_table
from torch.ao.quantization.fx.prepare import _insert_obs_or_fq
from torch.fx import GraphModule, Node
from torch.fx.graph import CodeGen
from torchao.quantization import pt2e
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.convert import _convert_to_reference_decomposed_fx
from torchao.quantization.pt2e.prepare import prepare
from torchao.quantization.pt2e.utils import create_getattr_from_value

from armsdk.lower.graph.editing import unused_name

__all__ = [
    "InsertTableOpsPass",
    "PTEFile",
    "QuantArgs",
    "RemovePermutesAroundElementwiseTosaOps",
    "TableOps",
    "arm_passes",
    "decomposition_table",
    "dialects",
    "lift_constant_tensor_pass",
    "serialize_pte_binary",
]

REVIEWED_RELEASES = {"executorch": "1.5.1", "torchao": "0.18.0"}

UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)

spec_from_list = TosaCompileSpec._from_list
type_branch_ports = TOSABackend._regularize_submodule
tosa_pipeline = arm_passes.ArmPassManager._tosa_pipeline


def rebound(function: Any, **names: Any) -> Any:
    """A copy of `function` for which, and for the functions beside it, these globals differ."""
    scope = dict(function.__globals__)

    def copy(stock: Any) -> FunctionType:
        own = FunctionType(stock.__code__, scope, None, stock.__defaults__, stock.__closure__)
        own.__kwdefaults__ = stock.__kwdefaults__
        return own

    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = copy(value)
    scope.update(names)
    return copy(function)


# For each tensor, the stock ones look through all names and all weights of the model.
_SHORTCUTS: dict[str, Any] = {
    "get_new_attr_name_with_prefix": lambda prefix: partial(unused_name, prefix=prefix),
    "_assert_and_get_unique_device": lambda module: torch.device("cpu"),
    "assert_and_get_unique_device": lambda module: torch.device("cpu"),
}
prepare_pt2e = rebound(
    quantize_pt2e.prepare_pt2e,
    prepare=rebound(
        prepare, _insert_obs_or_fq=rebound(_insert_obs_or_fq, **_SHORTCUTS), **_SHORTCUTS
    ),
)
convert_pt2e = rebound(
    quantize_pt2e.convert_pt2e,
    _convert_to_reference_decomposed_fx=rebound(
        _convert_to_reference_decomposed_fx,
        create_getattr_from_value=rebound(create_getattr_from_value, **_SHORTCUTS),
        **_SHORTCUTS,
    ),
)


def spec_as_list(spec: ArmCompileSpec) -> list[Any]:
    return list(spec._to_list())


def inherit_substitutions(subclass: Any) -> None:
    """A subclass of a pass between dialects starts with an empty table, which hides its base's."""
    if "_DIALECT_SUBSTITUTIONS" in vars(subclass):
        del subclass._DIALECT_SUBSTITUTIONS


def annotated_result(data: bytes, annotation: object) -> PreprocessResult:
    return PreprocessResult(processed_bytes=data, _delegate_info_meta=annotation)


def annotation_of(lowered_module: Any) -> Any:
    return lowered_module.meta["_delegate_info_meta"]


def set_payload(lowered_module: Any, data: bytes) -> None:
    lowered_module._processed_bytes = data


def emitter_output(program_manager: Any) -> Any:
    return program_manager._emitter_output


def rejections(reporter: Any) -> dict[Node, str]:
    return reporter._rejected_nodes  # type: ignore[no-any-return]


# The classes below give private methods public names, to call or for a subclass to define.


class MinMaxObserver(pt2e.MinMaxObserver):  # type: ignore[misc]
    parameters_for_range = pt2e.MinMaxObserver._calculate_qparams


class PassRoot(_ExportPassBase):  # type: ignore[misc]
    def __init__(self) -> None:
        """Builds no interpreter, which only the stock way of adding a node needs."""
        self.tracer = self.ExportTracer(self, CodeGen())
        self.fake_tensor_mode = None
        self._initialized = True

    def _fx(self, *arguments: Any) -> Any:
        return self.add_node(*arguments)


class PassManager(arm_passes.ArmPassManager):  # type: ignore[misc]
    def add_pass(self, added: Any) -> None:
        if not isinstance(added, self._skip_pass_types):
            super().add_pass(added)

    def _configure_pass_insertions(self, program: object) -> None:
        """Passes that the caller registered for its own use of ExecuTorch stay out."""

    def _tosa_pipeline(self, *arguments: Any) -> Any:
        return self.run_tosa_passes(*arguments)


class RescalePass(arm_passes.InsertRescaleInt32Pass):  # type: ignore[misc]
    def _get_inputs_rescaled_qparams(self, target: Any, inputs: dict[int, Any]) -> Any:
        least = self.least_scale(target, inputs.values())
        rescaled = super()._get_inputs_rescaled_qparams(target, inputs)
        return {i: x if x.scale >= least else self._int32_qargs(least) for i, x in rescaled.items()}


class ConvolutionPass(arm_passes.RewriteConvPass):  # type: ignore[misc]
    def _insert_a16w8_output_branches(self, module: GraphModule, node: Node, *rest: Any) -> None:
        if self.may_expose_accumulator(node):
            super()._insert_a16w8_output_branches(module, node, *rest)


class DuplicatesPass(arm_passes.FuseDuplicateUsersPass):  # type: ignore[misc]
    def _build_user_signature(self, node: Node) -> Any:
        signature = super()._build_user_signature(node)
        return signature and (*signature, self.beside_arguments(node))


class _LocalStaleness:
    def _mark_stale_region(self, changed: Iterable[Node], stale: set[Node]) -> None:
        """Arm marks all that follows, and so retraces a long chain once for each move in it."""
        near = set(changed)
        for _ in range(2):
            near |= {x for node in near for x in (*node.users, *node.all_input_nodes)}
        stale |= near


class PermuteDownPass(_LocalStaleness, arm_passes.PropagateViewCopyPermuteDownPass):  # type: ignore[misc]
    pass


class PermuteUpPass(_LocalStaleness, arm_passes.PropagateViewCopyPermuteUpPass):  # type: ignore[misc]
    def _can_move_through_elementwise(self, moving: Node, frontier: Node, crossed: Node) -> bool:
        allowed = super()._can_move_through_elementwise(moving, frontier, crossed)
        return bool(allowed and self.may_cross(crossed))


class ArmPartitioner(TOSAPartitioner):  # type: ignore[misc]
    def __init__(self, spec: TosaCompileSpec) -> None:
        super().__init__(spec)
        self._requires_resolved_tensor_shapes = True

    def _tag_module(self, *arguments: Any, **named: Any) -> Any:
        own = rebound(TOSAPartitioner._tag_module, CapabilityBasedPartitioner=self.grouping)
        return own(self, *arguments, **named)

    def _create_operator_support(self, program: Any, reporter: Any) -> Any:
        stock = super()._create_operator_support(program, reporter)
        return self.narrow_support(stock, program, reporter)

    def _detag_boundary_nodes(
        self, module: GraphModule, tag: str, *rest: Any, **named: Any
    ) -> None:
        while True:
            super()._detag_boundary_nodes(module, tag, *rest, **named)
            if not self.trim_region(module, tag):
                return
