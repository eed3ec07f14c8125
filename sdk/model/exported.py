"""An exported model with its data: what lowering starts from."""

import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, TensorArgument
from torch.utils import _pytree as pytree

from armsdk.data.preparation import Preparation
from armsdk.data.sample_set import as_set
from armsdk.data.samples import DataSet, Intake
from armsdk.data.tensors import as_array
from armsdk.errors import InputError
from armsdk.model.dependencies import Dependencies
from armsdk.model.methods import Methods
from armsdk.model.original import Original
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array, Sample
from armsdk.stages.heads import Suppression
from armsdk.support.digest import digest

_TORCH_OPERATORS = ("aten", "higher_order", "prims", "quantized_decomposed", "torchao")


@dataclass(frozen=True)
class Model:
    program: ExportedProgram
    example: Sample | None
    calibration: DataSet | None = None
    is_example_seeded: bool = False  # Whether armsdk made the example up.
    passes: tuple[Any, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # What was exported, or why that cannot be run.
    original: Original | str = "An exported program does not hold the module that it came from."
    runtime: str | None = (
        None  # What runs `original`, if the model was rebuilt from another format.
    )
    fixed_inputs: Mapping[int, Array] = field(default_factory=dict)  # As in `Intake`.
    suppression: Suppression | None = None
    methods: Methods | None = None  # If it has several. `program` is then their joint model.
    dependencies: Dependencies = field(default_factory=Dependencies)
    preparation: Preparation = field(default_factory=Preparation)
    # In which the model file's functions find their imports.
    surroundings: Callable[[], AbstractContextManager[Any]] = nullcontext

    @property
    def input_specs(self) -> list[TensorSpec]:
        return input_specs(self.program)

    @cached_property
    def intake(self) -> Intake:
        return Intake(
            self.input_specs, _has_state(self.program), self.preparation, self.fixed_inputs
        )

    @property
    def is_quantized(self) -> bool:
        return any("quantized_decomposed" in str(node.target) for node in self.program.graph.nodes)

    def fingerprint(self) -> str | None:
        """A hash of the graph, its weights and the names that reports show.

        There is none if the graph calls an operator of the user's, whose code it does not hold.
        """
        root = self.program.graph_module
        modules = [part for part in root.modules() if isinstance(part, torch.fx.GraphModule)]
        nodes = [node for module in modules for node in module.graph.nodes]
        if any(getattr(node.target, "namespace", "aten") not in _TORCH_OPERATORS for node in nodes):
            return None
        graphs = [
            (
                node.format_node(),
                node.meta.get("stack_trace"),
                str(node.meta.get("nn_module_stack")),
                _form(node.meta.get("val")),
            )
            for node in nodes
        ]
        stored = [*self.program.state_dict.items(), *self.program.constants.items()]
        stored += [
            (node.name, operator.attrgetter(node.target)(module))
            for module in modules
            for node in module.graph.find_nodes(op="get_attr")
        ]
        tensors = [
            (name, as_array(value), _form(value))
            for name, value in stored
            if isinstance(value, torch.Tensor)
        ]
        signature = self.program.graph_signature
        ports = list(map(repr, (*signature.input_specs, *signature.output_specs)))
        return digest([module.code for module in modules], graphs, ports, tensors)

    def run_float(self, samples: Sequence[Sample]) -> list[Sample]:
        """Run the exported program on each recording in order, from the model's first state."""
        first, outputs = self.program.module(check_guards=False), []
        try:
            for recording in as_set(samples).sequences:
                module = copy.deepcopy(first)
                with torch.no_grad():
                    outputs += [self._run(module, sample) for sample in recording]
            return outputs
        except (IndexError, RuntimeError) as error:
            raise InputError(f"PyTorch cannot run the model on these inputs: {error}") from error

    def _run(self, module: torch.nn.Module, sample: Sample) -> Sample:
        tensors = map(torch.tensor, sample)
        leaves = [
            next(tensors) if isinstance(argument, TensorArgument) else argument.value
            for argument in _user_arguments(self.program)
        ]
        args, kwargs = pytree.tree_unflatten(leaves, self.program.call_spec.in_spec)
        outputs = pytree.tree_leaves(module(*args, **kwargs))
        return tuple(as_array(out).copy() for out in outputs if isinstance(out, torch.Tensor))


def input_specs(program: ExportedProgram) -> list[TensorSpec]:
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    specs = []
    for index, argument in enumerate(_user_arguments(program)):
        value = values[argument.name]
        if not isinstance(value, torch.Tensor | torch.SymInt):
            continue  # Export has written its value into the graph.
        if isinstance(value, torch.SymInt) or not all(isinstance(n, int) for n in value.shape):
            raise InputError(
                f"Input {index} of the model has a dynamic shape, and firmware needs fixed ones. "
                "Export the model without dynamic_shapes."
            )
        dtype = as_array(torch.empty(0, dtype=value.dtype)).dtype
        specs.append(TensorSpec(tuple(value.shape), np.dtype(dtype)))
    if not specs:
        raise InputError("The model has no inputs. It needs at least one tensor.")
    return specs


def _form(value: object) -> str:
    return f"{value.dtype}{value.shape}{value.stride()}" if isinstance(value, torch.Tensor) else ""


def _has_state(program: ExportedProgram) -> bool:
    """Whether an operator writes to a buffer, or to a view of one."""
    buffers = set(program.graph_signature.inputs_to_buffers)
    for node in program.graph.nodes:
        operands = [operand.name for operand in node.all_input_nodes]
        # A block such as torch.no_grad() is exported as a graph of its own.
        blocks = [getattr(program.graph_module, str(x.target), None) for x in node.all_input_nodes]
        inner = [n for x in blocks if isinstance(x, torch.fx.GraphModule) for n in x.graph.nodes]
        if buffers.intersection(operands) and any(map(_writes, inner)):
            return True
        if buffers.intersection(operands[:1]):
            if _writes(node):
                return True
            if node.target is operator.getitem or getattr(node.target, "is_view", False):
                buffers.add(node.name)
    return bool(program.graph_signature.buffers_to_mutate)


def _writes(node: torch.fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _user_arguments(program: ExportedProgram) -> list[Any]:
    specs = program.graph_signature.input_specs
    return [spec.arg for spec in specs if spec.kind is InputKind.USER_INPUT]
