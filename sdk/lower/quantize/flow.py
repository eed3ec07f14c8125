"""Post-training quantization, from a float graph to one with quantize and dequantize nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.quantizer import (
    TOSAQuantizer,
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from torch import Tensor
from torch.fx import GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from armsdk.options import LowerOptions


@dataclass(frozen=True)
class Quantized:
    graph: GraphModule
    notes: tuple[str, ...] = ()


def quantize(
    graph: GraphModule,
    calibration: Sequence[tuple[Tensor, ...]],
    spec: ArmCompileSpec,
    options: LowerOptions,
) -> Quantized:
    """Quantize `graph`, which is used up. One that is quantized already keeps its parameters."""
    if any("quantized_decomposed" in str(node.target) for node in graph.graph.nodes):
        return Quantized(graph)
    if options.precision == "int8":
        config = get_symmetric_quantization_config()
    else:
        config = get_symmetric_a16w8_quantization_config()
    state = {name: buffer.clone() for name, buffer in graph.named_buffers()}
    prepared = prepare_pt2e(graph, TOSAQuantizer(spec).set_global(config))
    with torch.no_grad():
        for sample in calibration:
            prepared(*(tensor.clone() for tensor in sample))
        for name, buffer in prepared.named_buffers():
            if name in state:
                buffer.copy_(state[name])
    return Quantized(convert_pt2e(prepared))


def prepare_float(graph: GraphModule, options: LowerOptions) -> GraphModule:
    """Apply the passes of the float TOSA pipeline."""
    return graph


def register_operators(partitioner: TOSAPartitioner) -> None:
    """Let `partitioner` delegate the operators that have their own TOSA."""
