"""What each precision means to the quantizer."""

from dataclasses import replace
from typing import Any

from executorch.backends.arm.quantizer import (
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.quantizer.quantization_config import QuantizationConfig

from armsdk.lower.quantize.observers import Int8Observer, Int16Observer
from armsdk.spec.options import Precision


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
