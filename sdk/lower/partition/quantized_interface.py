"""Leaves the quantization of inputs and the dequantization of outputs to the caller."""

from dataclasses import dataclass, field

import torch
from executorch.exir.tensor import scalar_type_enum
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.fx import Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, is_call, results_of, set_results


@dataclass
class QuantizedInterface:
    # The constant methods that ExecuTorch's own QuantizeInputs and QuantizeOutputs would add.
    methods: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def record(self, port: str, conversion: Node) -> None:
        *grid, dtype = conversion.args[1:]
        values = (*grid, int(scalar_type_enum(dtype)))
        names = ("scale", "zp", "quant_min", "quant_max", "dtype")
        self.methods |= {f"{port}_{n}": value for n, value in zip(names, values, strict=True)}


def use_quantized_interface(
    program: ExportedProgram, kept_inputs: int = 0, kept_outputs: int = 0
) -> QuantizedInterface:
    """Edit a program in the edge dialect. A port without one scale stays float, with a note.

    The counts are of the last ports, which stay as they are.
    """
    interface = QuantizedInterface()
    _strip_outputs(program, interface, kept_outputs)
    _strip_inputs(program, interface, kept_inputs)
    rename_outputs(program)
    return interface


def rename_outputs(program: ExportedProgram) -> None:
    """Bring the signature up to date with a graph whose results were replaced."""
    program.graph.eliminate_dead_code()
    program.graph_signature.output_specs = [
        OutputSpec(spec.kind, TensorArgument(node.name), spec.target)
        for spec, node in zip(
            program.graph_signature.output_specs, results_of(program.graph), strict=True
        )
    ]
    program.graph_module.recompile()


def _strip_inputs(program: ExportedProgram, interface: QuantizedInterface, kept: int) -> None:
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    for index, name in enumerate(program.graph_signature.user_inputs[: -kept or None]):
        node = placeholders[name]
        users = list(node.users)
        if not users or node.meta["val"].dtype != torch.float32:
            continue
        if not all(is_call(u, QUANTIZE) and u.args[1:] == users[0].args[1:] for u in users):
            interface.notes.append(
                f"Input {index} stays float: the model reads it as floats, or at several scales."
            )
            continue
        interface.record(f"input{index}", users[0])
        node.meta["val"] = users[0].meta["val"]
        for user in users:
            user.replace_all_uses_with(node)


def _strip_outputs(program: ExportedProgram, interface: QuantizedInterface, kept: int) -> None:
    results = results_of(program.graph)
    specs = program.graph_signature.output_specs
    positions = [i for i, spec in enumerate(specs) if spec.kind is OutputKind.USER_OUTPUT]
    for index, position in enumerate(positions[: -kept or None]):
        result = results[position]
        if result.meta["val"].dtype != torch.float32:
            continue
        if is_call(result, DEQUANTIZE):
            interface.record(f"output{index}", result)
            results[position] = result.all_input_nodes[0]
        else:
            interface.notes.append(f"Output {index} stays float: the CPU computes it as floats.")
    set_results(program.graph, results)
