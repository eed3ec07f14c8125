"""The state that commands share: registers, memory ports and on-chip buffers."""

import math
from collections.abc import Mapping, Sequence

from armsdk.npu.bits import Array, Shape, Values, field, signed
from armsdk.npu.errors import ParseError, not_modelled
from armsdk.npu.memory import BlankMemory, Region, RegionAccess
from armsdk.spec.npu import Family, Npu

TABLE_BYTES = 2048

# Limits on one operation, so that a damaged size register cannot exhaust memory or time.
MAX_ELEMENTS = 1 << 26
MAX_WORK = 1 << 38  # In multiply-accumulates of a matrix product.
ELEMENT_WORK = 64  # Roughly what any other step on one element costs, in the same unit.


class Registers(dict[str, int]):
    """Values by name. A two-word register holds its second word, then its parameter at bit 32."""

    def __missing__(self, name: str) -> int:
        raise ParseError(f"The stream uses the register {name} before setting it")


class Machine:
    """One NPU during one job."""

    def __init__(self, npu: Npu, regions: Mapping[int, Region]) -> None:
        self.npu = npu
        self.family = npu.family
        self.registers = Registers()
        self.ports = [RegionAccess(number, regions.get(number)) for number in range(8)]
        self.table_memory = BlankMemory(table_memory_size(npu))
        self.table_port = RegionAccess(None, Region(self.table_memory))
        self.work = 0
        self._address_bits = 32 if self.family is Family.U55 else 40

        # Only the Ethos-U85 carries these from one operation to the next.
        self.accumulators: Values | None = None
        self.chain_buffers: dict[int, Array] = {}
        self.result_flag: bool | None = None

    def port(self, register: str) -> RegionAccess:
        """The region that a register selects."""
        return self.ports[field(self.registers[register], 0, 3)]

    def address(self, register: str) -> int:
        return field(self.registers[register], 0, self._address_bits)

    def stride(self, register: str) -> int:
        return signed(self.registers[register], self._address_bits)

    def read_buffer(self, kind: str, number: int) -> bytes:
        """One of the "weight" or "scale" streams."""
        length = field(self.registers[f"{kind}{number}_length"], 0, 32)
        if length == 0:
            return b""
        return self.port(f"{kind}_region").read_bytes(self.address(f"{kind}{number}_base"), length)

    @property
    def output_shape(self) -> Shape:
        return self._shape("ofm")

    @property
    def block_shape(self) -> Shape:
        """The part of the output that the hardware computes at a time."""
        return self._shape("block")

    @property
    def input_depth(self) -> int:
        return self.registers["ifm_depth_m1"] + 1

    def reserve(self, shape: Sequence[int], work_per_element: int = ELEMENT_WORK) -> None:
        """Account for an array that is about to be computed, unless it is past the limits."""
        elements = math.prod(shape)
        work = elements * work_per_element
        size = "x".join(map(str, shape))
        if elements > MAX_ELEMENTS:
            raise not_modelled(f"an array of {size} elements; its limit is {MAX_ELEMENTS:,}")
        if work > MAX_WORK:
            raise not_modelled(f"a kernel this large over {size} elements")
        self.work += work

    def _shape(self, prefix: str) -> Shape:
        return (
            self.registers[prefix + "_height_m1"] + 1,
            self.registers[prefix + "_width_m1"] + 1,
            self.registers[prefix + "_depth_m1"] + 1,
        )


def core_count(npu: Npu) -> int:
    return 2 if npu is Npu.U65_512 else 1


def table_memory_size(npu: Npu) -> int:
    """On the U55 and U65 the tables are the end of each core's shared buffer."""
    if npu.family is Family.U85:
        return TABLE_BYTES
    return field(npu.config_word, 8, 8) * 1024 // core_count(npu)
