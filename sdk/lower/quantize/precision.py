"""What each precision means to the quantizer."""

from dataclasses import replace
from typing import Any

import torch
from executorch.backends.arm.quantizer import (
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.quantizer.quantization_config import QuantizationConfig
from torch.fx import Node

from armsdk.lower.quantize.observers import Int8Observer, Int16Observer
from armsdk.spec.options import Precision

_ARC_FUNCTIONS = (torch.ops.aten.acos.default, torch.ops.aten.asin.default)


def _observed_by(stock: QuantizationConfig, observer: Any) -> QuantizationConfig:
    spec = replace(stock.input_activation, observer_or_fake_quant_ctr=observer)
    return replace(stock, input_activation=spec, output_activation=spec)


# `eps` is the least scale. The stock 2**-12 would leave a sigmoid 12 of its 16 bits.
CONFIGS: dict[Precision, QuantizationConfig] = {
    "int8": _observed_by(get_symmetric_quantization_config(), Int8Observer.with_args(eps=2**-16)),
    "a16w8": _observed_by(
        get_symmetric_a16w8_quantization_config(), Int16Observer.with_args(eps=2**-30)
    ),
}
ACTIVATIONS = {
    config.input_activation.dtype: config.input_activation for config in CONFIGS.values()
}


def operand_spec(config: QuantizationConfig, reader: Node, operand: Node) -> Any:
    spec = config.get_input_act_qspec(reader, operand)
    if reader.target in _ARC_FUNCTIONS and spec.dtype == torch.int8:
        # Arm's step of 1/128 has no code for 1, where these functions are steepest.
        return replace(spec, scale=1 / 127)
    return spec
