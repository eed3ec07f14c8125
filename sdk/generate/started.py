"""The steps of start and poll, whose inputs and outputs may be in the caller's buffers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from armsdk.generate.blocks import ConstantArray
from armsdk.generate.guards import bind_guard
from armsdk.generate.kernels import KernelBinding
from armsdk.memory.lifetimes import CACHE_LINE, TENSOR_ALIGNMENT
from armsdk.memory.packing import round_up
from armsdk.memory.plan import Location, MemoryPlan
from armsdk.npu.redirection import redirected
from armsdk.program.payload import read_payload
from armsdk.program.plan import DelegateCall, Storage, Tensor


class PortRow(NamedTuple):
    own: str
    size: int
    is_output: bool
    is_direct: bool


class CopyText(NamedTuple):
    target: str
    source: str
    size: int
    condition: str = ""


class CpuStep(NamedTuple):
    statement: str


@dataclass(frozen=True)
class NpuStep:
    index: int
    copies_in: list[CopyText]
    copies_out: list[CopyText]
    # With a stream of its own for the caller's buffers: for each region, a port and its slot.
    lent: Sequence[tuple[int, str]] = ()
    block: ConstantArray | None = None
    padding: int = 0
    commands_size: int = 0


class PolledSteps:
    def __init__(
        self, plan: MemoryPlan, name: str, address: Callable[[Location], str], own: str = ""
    ) -> None:
        """`plan` has one method, whose static names start with `own`."""
        self._places = f"{own}started.places"
        self._plan, self._name, self._address = plan, name, address
        program = plan.program
        self._tensors = [port.tensor for port in (*program.inputs, *program.outputs)]
        self._input_count = len(program.inputs)
        shared = Counter(tensor.buffer for tensor in self._tensors)
        written = {tensor.buffer for step in program.steps for tensor in step.outputs}
        # The others are copied at the start or the end, so no step writes to a caller's input.
        self._numbers = {
            tensor.buffer: number
            for number, tensor in enumerate(self._tensors)
            if shared[tensor.buffer] == 1
            and tensor.buffer.storage is Storage.TEMPORARY
            and (tensor.buffer in written) == (number >= self._input_count)
        }
        self._direct: set[int] = set()
        self.steps: list[CpuStep | NpuStep] = []
        self.definitions: list[str] = []

    @property
    def ports(self) -> list[PortRow]:
        return [
            PortRow(
                self._own(tensor),
                round_up(tensor.size, CACHE_LINE if number >= self._input_count else 1),
                number >= self._input_count,
                number in self._direct,
            )
            for number, tensor in enumerate(self._tensors)
        ]

    @property
    def blocks(self) -> list[ConstantArray]:
        return [step.block for step in self.steps if isinstance(step, NpuStep) and step.block]

    @property
    def copies_in(self) -> list[CopyText]:
        return [copy for number, copy in self._whole_copies() if number < self._input_count]

    @property
    def copies_out(self) -> list[CopyText]:
        pairs = self._whole_copies()
        return [_backwards(copy) for number, copy in pairs if number >= self._input_count]

    def add_guard(self, number: int, plain: KernelBinding) -> None:
        step = self._plan.program.steps[number]
        if step.guard and any(tensor.buffer in self._numbers for tensor in step.inputs):
            places = list(map(self._place, step.inputs))
            plain = bind_guard(step.guard, places, f"{self._name}_started_guard{number}")
            self.definitions.append(plain.definitions)
        self.add_kernel(plain)

    def add_kernel(self, binding: KernelBinding) -> None:
        self.steps.append(CpuStep(binding.called_on(self._place)))

    def add_job(self, call: DelegateCall) -> None:
        stream, memory = call.stream, self._plan.jobs[call.index]
        tensors = (*call.inputs, *call.outputs)
        slots = [
            self._address(memory.regions[slot.region].plus(slot.offset))
            for slot in (*stream.inputs, *stream.outputs)
        ]
        sizes = [slot.size for slot in (*stream.inputs, *stream.outputs)]
        uses = Counter(tensor.buffer for tensor in tensors)
        moved = redirected(
            stream,
            [
                place
                for place, tensor in enumerate(tensors)
                if tensor.buffer in self._numbers
                and uses[tensor.buffer] == 1
                and tensor.size == sizes[place] > 0
            ],
        )
        copies = [
            self._copy(slot, tensor, size, is_lent=bool(moved and place in moved.slots))
            for place, (slot, tensor, size) in enumerate(zip(slots, tensors, sizes, strict=True))
        ]
        split = len(call.inputs)
        step = NpuStep(
            call.index,
            list(filter(None, copies[:split])),
            list(map(_backwards, filter(None, copies[split:]))),
        )
        if moved:
            header = read_payload(moved.payload)
            padding = -header.commands_offset % TENSOR_ALIGNMENT
            symbol = f"{self._name}_lent_stream{call.index}"
            step = replace(
                step,
                lent=[(self._numbers[tensors[at].buffer], slots[at]) for at in moved.slots],
                block=ConstantArray(
                    symbol, memory.payload.area.role, bytes(padding) + moved.payload
                ),
                padding=padding,
                commands_size=len(header.commands),
            )
            self._direct.update(number for number, _ in step.lent)
        self.steps.append(step)

    def _copy(self, slot: str, tensor: Tensor, size: int, *, is_lent: bool) -> CopyText | None:
        """Into the slot."""
        own, place = self._own(tensor), self._place(tensor)
        if not size or (own == slot and (is_lent or place == own)):
            return None
        condition = f"{place} == {own}" if is_lent else f"{place} != {slot}" * (own == slot)
        return CopyText(slot, place, size, condition)

    def _whole_copies(self) -> Iterator[tuple[int, CopyText]]:
        for number, tensor in enumerate(self._tensors):
            if tensor.buffer not in self._numbers and tensor.size:
                own, place = self._own(tensor), f"{self._places}[{number}]"
                yield number, CopyText(own, place, tensor.size, f"{place} != {own}")

    def _own(self, tensor: Tensor) -> str:
        return self._address(self._plan.buffers[tensor.buffer])

    def _place(self, tensor: Tensor) -> str:
        number = self._numbers.get(tensor.buffer)
        return self._own(tensor) if number is None else f"{self._places}[{number}]"


def _backwards(copy: CopyText) -> CopyText:
    return copy._replace(target=copy.source, source=copy.target)
