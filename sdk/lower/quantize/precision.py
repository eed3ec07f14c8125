"""The precision of each node, and what each precision means to the quantizer."""

from dataclasses import replace
from typing import Any

from executorch.backends.arm.quantizer import (
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.quantizer.quantization_config import QuantizationConfig
from torch.fx import GraphModule, Node

from armsdk.lower.quantize.observers import Int8Observer, Int16Observer
from armsdk.options import LowerOptions, Precision
from armsdk.spelling import unknown_name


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


def named_precision(node: Node, options: LowerOptions) -> Precision | None:
    """The precision of the longest name in `module_precision` that covers the node."""
    precisions = dict(options.module_precision)
    names = [name for name in _enclosing_modules(node) if name in precisions]
    return precisions[max(names, key=len)] if names else None


def precision_of(node: Node, options: LowerOptions) -> Precision:
    return named_precision(node, options) or options.precision


def check_module_names(graph: GraphModule, options: LowerOptions) -> None:
    known = dict.fromkeys(name for node in graph.graph.nodes for name in _enclosing_modules(node))
    for name, _ in options.module_precision:
        if name not in known:
            raise unknown_name("module", name, filter(None, known))


def _enclosing_modules(node: Node) -> list[str]:
    """Containers that are never called, such as a ModuleList, show only in the paths."""
    paths = [path.split(".") for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return [".".join(path[:end]) for path in paths for end in range(len(path) + 1)]
