"""Reads the methods of a .pte into a Program."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from armsdk.errors import InputError
from armsdk.program.buffers import BufferTracker, SharedBuffers
from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.delegates import DelegateReader, check_tensors, common_target
from armsdk.program.fast_kernels import FAST_KERNELS_METHOD, has_fast_kernel
from armsdk.program.flatbuffer import DamagedFileError, Table
from armsdk.program.fused import FUSED_METHOD, FusedRun, runs_from_text
from armsdk.program.indices import with_checked_casts
from armsdk.program.joint import check_method_names
from armsdk.program.plan import (
    FORWARD,
    Argument,
    DelegateCall,
    KernelCall,
    Program,
    Step,
    Storage,
    Tensor,
)
from armsdk.program.ports import read_constant, read_port
from armsdk.program.pte import (
    InstructionKind,
    MethodField,
    PteFile,
    StoredTensor,
    StoredValue,
    ValueTable,
    dynamic_shapes_error,
)
from armsdk.program.tensor_types import complex_error
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.support.spelling import unknown_name

# In-place operators, and the out variants that do the same when the output is the first argument.
_OUT_VARIANTS = {
    "aten::copy_": ("aten::copy", "out"),
    "aten::index_put_": ("aten::index_put", "out"),
}
# ExecuTorch's Cortex-M backend has its own names for these, with the same arguments.
_CORTEX_M_NAMES = {
    "cortex_m::quantize_per_tensor": QUANTIZE,
    "cortex_m::dequantize_per_tensor": DEQUANTIZE,
}
_PYTREE_LEAF = '"type": null'
_Targets = list[tuple[Npu, MemoryMode | None]]  # Of each delegate.


def read_program(
    data: bytes, open_mode: MemoryMode = MemoryMode.SHARED_SRAM, methods: Collection[str] = ()
) -> Program:
    """Read a .pte. Raises InputError if it is damaged, or holds something that cannot run.

    `open_mode` is taken where neither the file's settings nor its streams decide the memory mode.
    Without `methods`, all that take inputs are read.
    """
    file = PteFile(data)
    names = entry_points(file)
    for name in methods:
        if name not in names:
            raise unknown_name("method", name, names)
    names = [name for name in names if name in methods or not methods]
    if len(names) > 1:
        check_method_names(names)
    shared, targets, programs = SharedBuffers(), _Targets(), []
    for name in names:
        try:
            program = _MethodReader(file, name, shared, targets).read()
        except InputError as error:
            if len(names) > 1:
                error.args = (f"Method {name}: {error} --calls names the methods to take.",)
            raise
        programs.append(program.named(name) if len(names) > 1 else program)
    npu, memory_mode = common_target(targets, open_mode)
    return replace(reduce(Program.followed_by, programs), npu=npu, memory_mode=memory_mode)


def entry_points(file: PteFile) -> list[str]:
    """The other methods only give constants."""
    names = [
        name
        for name, table in file.methods.items()
        if name == FORWARD or table.span(MethodField.INPUTS)[1]
    ]
    if not names:
        raise InputError("The model has no method named forward, nor any that takes inputs.")
    return names


class _MethodReader:
    def __init__(self, file: PteFile, name: str, shared: SharedBuffers, targets: _Targets) -> None:
        self._file, self._name = file, name
        self._method = method = file.methods[name]
        self._instructions = [
            instruction.union(0)
            for chain in method.tables(MethodField.CHAINS)
            for instruction in chain.tables(2)
        ]
        # This comes before the values, because branches bring dynamic shapes with them.
        if any(
            kind in (InstructionKind.MOVE, InstructionKind.JUMP) for kind, _ in self._instructions
        ):
            raise InputError(
                "The model has control flow on the CPU (torch.cond, while_loop, map or scan), and "
                "armsdk generates straight-line code. Compute both branches and use torch.where, "
                "or unroll the loop."
            )
        self._values = ValueTable(file, method)
        self._buffers = BufferTracker(file.bytes, self._values.tensors.values(), shared)
        self._delegates = DelegateReader(file)
        self._steps: list[Step] = []
        self._targets = targets

    def read(self) -> Program:
        inputs = tuple(
            read_port(self._file, self._name, "input", index, self._buffers.write(stored))
            for index, stored in self._tensors_among(self._method.numbers(MethodField.INPUTS, "i"))
        )
        runs = runs_from_text(read_constant(self._file, self._name, FUSED_METHOD))
        ending = {run.start + run.count - 1: run for run in runs}
        for place, (kind, instruction) in enumerate(self._instructions):
            if kind == InstructionKind.KERNEL:
                self._read_kernel(instruction)
            elif kind == InstructionKind.DELEGATE:
                self._read_delegate(instruction)
            elif kind != InstructionKind.FREE:
                raise DamagedFileError(f"an instruction is of unknown kind {kind}")
            if place in ending:
                self._fuse(ending[place])
        outputs = tuple(
            read_port(self._file, self._name, "output", index, self._output(stored))
            for index, stored in self._tensors_among(self._user_outputs())
        )
        self._buffers.check_state()
        used = (x for step in self._steps for x in step.inputs + step.outputs)
        if any(x.dtype.kind == "c" for x in (*used, *(port.tensor for port in inputs))):
            raise complex_error()
        if not outputs:
            raise InputError("The model returns no tensor, so there is nothing to check.")
        return with_checked_casts(Program(inputs, outputs, tuple(self._steps), None, None))

    def _tensors_among(self, indices: tuple[int, ...]) -> list[tuple[int, StoredTensor]]:
        """Export turns other inputs and outputs into constants, so only tensors are ports."""
        values = enumerate(self._values[index] for index in indices)
        return [(place, value) for place, value in values if isinstance(value, StoredTensor)]

    def _user_outputs(self) -> tuple[int, ...]:
        """Mutated inputs and buffers may be listed first. The pytree spec leaves them out."""
        outputs = self._method.numbers(MethodField.OUTPUTS, "i")
        containers = self._method.table(MethodField.CONTAINERS)
        returned = containers.text(1).count(_PYTREE_LEAF) if containers else 0
        return outputs[-returned:] if returned else outputs

    def _output(self, stored: StoredTensor) -> Tensor:
        """An output is never a constant or state itself, so that its reader cannot change them."""
        tensor = self._buffers.read(stored)
        if tensor.buffer.storage is Storage.TEMPORARY:
            return tensor
        copy = Tensor(self._buffers.create(tensor.size), *stored.type)
        self._steps.append(KernelCall("aten::clone", "out", (tensor, None), (copy,)))
        return copy

    def _read_kernel(self, instruction: Table) -> None:
        entry = self._method.tables(MethodField.OPERATORS)[instruction.integer(0, "i")]
        operator, overload = entry.text(0), entry.text(1)
        if not f"{operator}{overload}".replace("::", "_").isidentifier():
            raise DamagedFileError("an operator has no proper name")
        values = [self._values[index] for index in instruction.numbers(1, "i")]
        if len(values) < 2:
            raise DamagedFileError(f"a call to {operator} has too few arguments")

        # Each call ends with the value that it returns.
        first, returned = values[0], values[-1]
        if not isinstance(returned, StoredTensor | tuple):
            raise dynamic_shapes_error(f"{operator} computes a number at run time")
        if operator == "executorch_prim::et_view" or operator.endswith("_"):
            if not isinstance(first, StoredTensor) or not isinstance(returned, StoredTensor):
                raise DamagedFileError(f"a call to {operator} does not take and return a tensor")
            target = self._buffers.read(first)
            if operator.endswith("_"):
                self._add_in_place(operator, overload, values[:-1], target)
            self._buffers.alias(returned, target)
            return

        results = returned if isinstance(returned, tuple) else (returned,)
        if values[-2] == returned:  # The out argument is one tensor, or one list of them.
            values = values[:-2]
        elif results and tuple(values[-1 - len(results) : -1]) == results:
            values = values[: -1 - len(results)]
        else:
            raise InputError(
                f"The model calls {operator}.{overload}, which is not an out variant. "
                "Register one for it, and export the model again."
            )
        arguments = tuple(map(self._argument, values))
        outputs = tuple(map(self._result, results))
        operator = _CORTEX_M_NAMES.get(operator, operator)
        call = KernelCall(operator, overload, arguments, outputs)
        fast = FAST_KERNELS_METHOD in self._file.methods and has_fast_kernel(call)
        self._steps.append(KernelCall(operator, overload, arguments, outputs, fast))

    def _fuse(self, run: FusedRun) -> None:
        plain = tuple(step for step in self._steps[-run.count :] if isinstance(step, KernelCall))
        arguments = tuple(self._argument(self._values[index]) for index in run.arguments)
        outputs = tuple(self._buffers.read(self._values.tensor(index)) for index in run.outputs)
        written = {tensor.buffer for call in plain for tensor in call.outputs}
        if len(plain) != run.count or not written >= {tensor.buffer for tensor in outputs}:
            raise DamagedFileError("a fused kernel does not match the calls that it stands for")
        self._steps[-run.count :] = [
            KernelCall(run.operator, "out", arguments, outputs, plain=plain)
        ]

    def _add_in_place(
        self, operator: str, overload: str, values: list[StoredValue], target: Tensor
    ) -> None:
        if target.size and target.buffer.storage is Storage.CONSTANT:
            raise DamagedFileError(f"{operator} writes to a constant")
        operator, overload = _OUT_VARIANTS.get(operator, (operator, overload))
        arguments = tuple(map(self._argument, values))
        self._steps.append(KernelCall(operator, overload, arguments, (target,)))

    def _read_delegate(self, instruction: Table) -> None:
        index = len(self._targets)
        table = self._method.tables(MethodField.DELEGATES)[instruction.integer(0, "i")]
        delegate = self._delegates.read(table)
        stream = delegate.stream
        tensors = [self._values.tensor(value) for value in instruction.numbers(1, "i")]
        if len(tensors) != len(stream.inputs) + len(stream.outputs):
            raise InputError(
                f"The model is inconsistent: delegate {index} is given {len(tensors)} tensors, and "
                f"its command stream has {len(stream.inputs)} inputs and {len(stream.outputs)} "
                "outputs. Lower the model again."
            )
        inputs = tuple(map(self._buffers.read, tensors[: len(stream.inputs)]))
        outputs = tuple(map(self._buffers.write, tensors[len(stream.inputs) :]))
        check_tensors(index, stream, inputs + outputs)
        self._targets.append((delegate.npu, delegate.memory_mode))
        cycles, guard = delegate.vela_cycles, delegate.guard
        self._steps.append(DelegateCall(index, stream, inputs, outputs, cycles, guard))

    def _argument(self, value: StoredValue) -> Argument:
        if isinstance(value, StoredTensor):
            return self._buffers.read(value)
        if isinstance(value, tuple):
            return tuple(map(self._argument, value))
        return value

    def _result(self, value: StoredValue) -> Tensor:
        if not isinstance(value, StoredTensor):
            raise DamagedFileError("an operator's out argument is not a tensor")
        return self._buffers.write(value)
