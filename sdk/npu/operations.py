"""What each command asks for, as plain data: all that timing and ordering depend on."""

from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

from armsdk.npu import dma
from armsdk.npu.bits import Pair, Shape, ceil_div, decode, field
from armsdk.npu.feature_map import FeatureMap, MapRole, MapStorage, Piece
from armsdk.npu.machine import TABLE_BYTES, Machine, table_memory_size
from armsdk.npu.memory import Pattern
from armsdk.npu.u85.output import TRANSPOSES
from armsdk.npu.u85.weight_order import decoder_count
from armsdk.npu.window import Kernel, Window
from armsdk.spec.npu import Family

TABLE_MEMORY = -1  # In place of a region's number.

_POINT = Kernel((1, 1), (1, 1), (1, 1))
_U85_MICROBLOCKS = {0: (1, 1), 1: (1, 2), 2: (1, 4), 3: (2, 2), 4: (2, 4), 5: (4, 4)}
_SUM_OVER_CHANNELS, _ONLY_ACCUMULATORS = 2, 4  # Modes of pooling.
_UNARY = {Family.U85: (5, 6, 7, 36)} | dict.fromkeys((Family.U55, Family.U65), (5, 6, 7))
_U85_TABLE_BYTES = {1: 256, 4: 256, 5: 512, 7: 1024}  # By activation. The others fill the memory.


class Unit(Enum):
    CONVOLUTION = auto()
    DEPTHWISE = auto()
    POOLING = auto()
    CHANNEL_SUM = auto()
    ELEMENTWISE = auto()
    RESIZE = auto()


class Footprint(NamedTuple):
    region: int
    pattern: Pattern


class Map(NamedTuple):
    """A feature map. One that stays on the chip, or is a scalar, has no pieces."""

    shape: Shape
    item_bytes: int
    region: int = 0
    is_bricked: bool = False
    pieces: tuple[Piece, ...] = ()
    is_chained: bool = False


class BlockOperation(NamedTuple):
    """An operation of the MAC array or the output stage, which works one block at a time."""

    offset: int  # In bytes from the first command, here and below.
    unit: Unit
    shape: Shape  # Of the result, before it is transposed.
    block: Shape
    input: Map
    output: Map
    kernel: Kernel = _POINT
    mode: int = 0
    microblock: Pair | None = None  # An Ethos-U85 has a choice of them.
    padding: Pair = (0, 0)  # Above and to the left.
    upscale: int = 1
    is_kernel_first: bool = False
    second: Map | None = None
    axes: tuple[int, int, int] = (0, 1, 2)  # The result's, in the order in which they are stored.
    reversed_axis: int | None = None
    weights: tuple[Footprint, ...] = ()  # One for each decoder.
    scales: tuple[Footprint, ...] = ()
    table: Footprint | None = None
    is_fast: bool = False  # The fast weight format.
    is_sparse: bool = False
    has_wide_sums: bool = False
    scales_an_operand: bool = False  # With 32 bits, in a sum or difference on an Ethos-U55.
    dependency: int = 0  # How many blocks of the one before may be unfinished when it starts.


class Transfer(NamedTuple):
    offset: int
    shape: Shape  # Planes, rows and bytes.
    source: Footprint
    target: Footprint
    indices: Footprint | None


class Wait(NamedTuple):
    offset: int
    on: Literal["dma", "kernel"]
    pending: int  # How many may still be unfinished.


class Interrupt(NamedTuple):
    offset: int
    mask: int
    is_stop: bool


Operation: TypeAlias = BlockOperation | Transfer | Wait | Interrupt


def footprints_of(*maps: Map | None) -> list[Footprint]:
    return [Footprint(each.region, pattern) for each in maps if each for _, pattern in each.pieces]


def reads_of(op: Operation) -> list[Footprint]:
    if isinstance(op, BlockOperation):
        return [
            *footprints_of(op.input, op.second),
            *op.weights,
            *op.scales,
            *filter(None, [op.table]),
        ]
    return list(filter(None, [op.source, op.indices])) if isinstance(op, Transfer) else []


def writes_of(op: Operation) -> list[Footprint]:
    if isinstance(op, BlockOperation):
        return footprints_of(op.output)
    return [op.target] if isinstance(op, Transfer) else []


def describe(machine: Machine, name: str, value: int, offset: int) -> Operation | None:
    """From the registers as they are now. None for a command that neither works nor waits."""
    if name in ("irq", "stop"):
        return Interrupt(offset, value, name == "stop")
    if name in ("dma_wait", "kernel_wait"):
        return Wait(offset, "dma" if name == "dma_wait" else "kernel", value & 0xF)
    if name == "dma":
        return _transfer(machine, offset)
    if name in ("branch", "pmu_mask"):
        return None
    is_sum = name == "pooling" and value == _SUM_OVER_CHANNELS
    return _computation(machine, Unit.CHANNEL_SUM if is_sum else Unit[name.upper()], value, offset)


def _transfer(machine: Machine, offset: int) -> Transfer:
    def side(name: str) -> Footprint:
        register = machine.registers[f"dma_{name}_region"]
        region = TABLE_MEMORY if field(register, 8) else field(register, 0, 3)
        return Footprint(region, dma.reach(machine, name))

    places = dma.index_pattern(machine)
    indices = places and Footprint(field(machine.registers["dma_index_region"], 0, 3), places)
    return Transfer(offset, dma.transfer_shape(machine), side("src"), side("dst"), indices)


def _computation(machine: Machine, unit: Unit, mode: int, offset: int) -> BlockOperation:
    registers, is_u85 = machine.registers, machine.family is Family.U85
    shape, sums = machine.output_shape, registers.get("acc_format", 0)
    kernel, padding = _POINT, (0, 0)
    upscale = 2 if registers.get("ifm_upscale") else 1
    is_matrix_product = is_u85 and unit is Unit.CONVOLUTION and bool(field(mode, 0))
    second = None
    if unit is Unit.ELEMENTWISE:
        first, second = _operands(machine, mode)
    elif unit is Unit.RESIZE:
        height, width = (registers[f"kernel_{axis}_m1"] + 1 for axis in ("height", "width"))
        first = _map(machine, "ifm", (height, width, shape[2]))
    else:
        if is_u85 and unit is Unit.POOLING and mode == _ONLY_ACCUMULATORS:
            first = Map(shape, 1)
        else:
            window = Window(machine)
            kernel, padding = window.kernel, window.before
            height, width = (ceil_div(size, upscale) for size in window.input_size)
            mixes = unit in (Unit.CONVOLUTION, Unit.CHANNEL_SUM)
            first = _map(
                machine, "ifm", (height, width, machine.input_depth if mixes else shape[2])
            )
        if is_matrix_product:
            second = _map(machine, "ifm2", (1, shape[2], machine.input_depth))
        elif is_u85 and field(sums, 4, 2) == 2:
            second = _map(machine, "ifm2", shape)

    precision = registers["ofm_precision"]
    axes = decode(TRANSPOSES, field(precision, 11, 3) * is_u85, "transposition")
    reverse = field(precision, 9, 2) * is_u85
    output = _map(machine, "ofm", (shape[axes[0]], shape[axes[1]], shape[axes[2]]))
    is_kept = is_u85 and unit not in (Unit.ELEMENTWISE, Unit.RESIZE) and field(sums, 6)
    has_weights = unit in (Unit.CONVOLUTION, Unit.DEPTHWISE) and not is_matrix_product
    is_fast, is_sparse = (bool(field(registers.get("weight_format", 0), bit)) for bit in (0, 4))
    cores = 1 + field(registers.get("parallel_mode", 0), 0)
    decoders = 1 if is_fast else decoder_count(machine.npu) if is_u85 else cores
    has_scales = not field(precision, 8) and (has_weights or unit is not Unit.ELEMENTWISE)
    return BlockOperation(
        offset=offset,
        unit=unit,
        mode=mode,
        shape=shape,
        block=machine.block_shape,
        microblock=decode(_U85_MICROBLOCKS, field(sums, 8, 3), "microblock") if is_u85 else None,
        kernel=kernel,
        padding=padding,
        upscale=upscale,
        is_kernel_first=bool(field(registers.get("kernel_stride", 0), 2)),
        input=first,
        second=second,
        output=output._replace(pieces=()) if is_kept else output,
        axes=axes,
        reversed_axis=reverse - 1 if reverse else None,
        weights=_buffers(machine, "weight", decoders * has_weights),
        scales=_buffers(machine, "scale", cores * _reads_scales(machine, unit, has_scales)),
        table=_table(machine, output),
        is_fast=is_fast and has_weights,
        is_sparse=is_sparse and has_weights,
        has_wide_sums=field(sums, 0, 2) == 1,
        scales_an_operand=not is_u85 and bool(field(registers.get("ifm_precision", 0), 8, 2)),
        dependency=registers.get("block_dependency", 0),
    )


def _reads_scales(machine: Machine, unit: Unit, has_scales: bool) -> bool:
    """Without a global scale, most pools of an Ethos-U55 have no scale at all."""
    if machine.family is not Family.U85 and unit not in (Unit.CONVOLUTION, Unit.DEPTHWISE):
        return False
    return has_scales


def _operands(machine: Machine, mode: int) -> tuple[Map, Map | None]:
    registers, is_u85 = machine.registers, machine.family is Family.U85

    def operand(role: MapRole, flags: int) -> Map:
        height, width, depth = (
            1 if field(flags, axis) else size for axis, size in enumerate(machine.output_shape)
        )
        return _map(machine, role, (height, width, depth))

    first = operand("ifm", registers["ifm_broadcast"] if is_u85 else 0)
    if mode in _UNARY[machine.family]:
        return first, None
    flags = registers["ifm2_broadcast"]
    is_scalar = not is_u85 and field(flags, 7)
    return first, Map((1, 1, 1), first.item_bytes) if is_scalar else operand("ifm2", flags)


def _map(machine: Machine, role: MapRole, shape: Shape) -> Map:
    source = FeatureMap(machine, role)
    if source.storage is not MapStorage.TILES:
        return Map(shape, source.dtype.itemsize, is_chained=source.storage is MapStorage.CHAINED)
    region = field(machine.registers[f"{role}_region"], 0, 3)
    return Map(shape, source.dtype.itemsize, region, source.is_bricked, (*source.pieces(shape),))


def _buffers(machine: Machine, kind: str, count: int) -> tuple[Footprint, ...]:
    registers = machine.registers
    return tuple(
        Footprint(
            field(registers[f"{kind}_region"], 0, 3),
            Pattern.run(machine.address(f"{kind}{number}_base"), length),
        )
        for number in range(count)
        if (length := field(registers.get(f"{kind}{number}_length", 0), 0, 32))
    )


def _table(machine: Machine, output: Map) -> Footprint | None:
    activation = machine.registers.get("activation", 0)
    function, size = field(activation, 0, 5), TABLE_BYTES
    if machine.family is Family.U85:
        if not function:
            return None
        size = _U85_TABLE_BYTES.get(function, size)
        start = field(activation, 5, 3) * size % TABLE_BYTES
    elif function >= 16:
        start, size = 256 * (function - 16), {1: 256, 4: 1024}.get(output.item_bytes, size)
    else:
        return None
    first = table_memory_size(machine.npu) - TABLE_BYTES
    return Footprint(TABLE_MEMORY, Pattern.run(first + start, size))
