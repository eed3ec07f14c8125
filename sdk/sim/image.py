"""What loaders and fault reports need from a firmware ELF file."""

import struct
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from armsdk.boards import Board
from armsdk.errors import InputError


@dataclass(frozen=True)
class Segment:
    """Bytes that a loader puts into one of the board's memories."""

    memory: str
    address: int
    data: bytes


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int


@dataclass(frozen=True)
class Image:
    """An ELF file that is known to fit a board's memories."""

    path: Path
    segments: tuple[Segment, ...]
    vectors: int
    stack_pointer: int
    entry: int
    variables: tuple[range, ...] = ()  # The addresses of all that the program may write.

    def symbols(self, kind: str = "STT_FUNC") -> list[Symbol]:
        with self.path.open("rb") as file:
            table = ELFFile(file).get_section_by_name(".symtab")
            if not isinstance(table, SymbolTableSection):
                return []
            return [
                Symbol(symbol.name, symbol["st_value"] & ~1, symbol["st_size"])
                for symbol in table.iter_symbols()
                if symbol["st_info"]["type"] == kind
            ]

    def code_at(self, address: int, size: int) -> bytes | None:
        """None where the program itself may have put something."""
        for segment in self.segments:
            start = address - segment.address
            if 0 <= start <= len(segment.data) - size and not any(
                address in x for x in self.variables
            ):
                return segment.data[start : start + size]
        return None

    def locate(self, address: int) -> str:
        """Give a code address with the name of the function that holds it."""
        for function in self.symbols():
            if 0 <= (address & ~1) - function.address < function.size:
                return f"{function.name} ({address:#010x})"
        return f"unknown code ({address:#010x})"

    def buffer_at(self, address: int) -> str:
        """Give an address of data with the name of the variable that holds it."""
        for variable in self.symbols("STT_OBJECT"):
            if 0 <= address - variable.address < variable.size:
                return f"byte {address - variable.address} of {variable.name} ({address:#010x})"
        return f"{address:#010x}"


def read_image(path: Path, board: Board) -> Image:
    segments = []
    loaded, variables = _read_segments(path)
    for address, data in loaded:
        memory = board.memory_at(address, len(data))
        if memory is None:
            raise InputError(
                f"{path} puts {len(data)} bytes at {address:#010x}, where {board.name} has no "
                "memory. Was it linked for another board?"
            )
        segments.append(Segment(memory, address, data))
    vectors = board.memory[board.placement.vectors].start
    table = next((s.data for s in segments if s.address == vectors and len(s.data) >= 8), None)
    if table is None:
        raise InputError(
            f"{path} has no vector table at {vectors:#010x}, where {board.name} boots."
        )
    stack_pointer, reset_handler = struct.unpack_from("<2I", table)
    return Image(path, tuple(segments), vectors, stack_pointer, reset_handler & ~1, variables)


def _read_segments(path: Path) -> tuple[list[tuple[int, bytes]], tuple[range, ...]]:
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_machine"] != "EM_ARM" or elf["e_type"] != "ET_EXEC":
                raise InputError(f"{path} is not a linked program for a 32-bit Arm CPU.")
            loads = [load for load in elf.iter_segments("PT_LOAD") if load["p_filesz"]]
            if any(load["p_offset"] + load["p_filesz"] > elf.stream_len for load in loads):
                raise InputError(f"{path} is cut short. Build it again.")
            variables = tuple(
                range(load["p_vaddr"], load["p_vaddr"] + load["p_memsz"])
                for load in elf.iter_segments("PT_LOAD")
                if load["p_flags"] & P_FLAGS.PF_W or load["p_vaddr"] != load["p_paddr"]
            )
            return sorted((load["p_paddr"], load.data()) for load in loads), variables
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ELFError as error:
        raise InputError(f"{path} is not a whole ELF file: {error}.") from None
