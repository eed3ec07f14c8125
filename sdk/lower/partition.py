"""Splits a program between the NPU and the CPU, and keeps the reasons."""

from typing import Any

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir.backend.partitioner import DelegationSpec

from armsdk.lower.backend import LocatedTosaBackend
from armsdk.lower.quantize import register_operators


class Partitioner(TOSAPartitioner):  # type: ignore[misc]
    """Partitions as EthosUPartitioner does, but its delegates hold TOSA graphs."""

    def __init__(self, spec: ArmCompileSpec) -> None:
        tosa_spec: Any = TOSABackend.filter_tosa_compile_specs(spec)
        super().__init__(tosa_spec)
        self.delegation_spec = DelegationSpec(LocatedTosaBackend.__name__, tosa_spec._to_list())
        self._requires_resolved_tensor_shapes = True
        register_operators(self)
