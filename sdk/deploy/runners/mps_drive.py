"""The files from which an MPS board's controller loads memory: binaries and images.txt."""

import itertools
import os
import zlib
from pathlib import Path

from armsdk.boards import Board, MpsSettings
from armsdk.deploy.log import DeviceLog
from armsdk.errors import DeviceError
from armsdk.sim.image import Image


def install(image: Image, board: Board, table: MpsSettings, drive: Path, log: DeviceLog) -> None:
    """Write one binary for each memory, and last the images.txt that names them."""
    contents = _memory_contents(image, board)
    lines = ["[IMAGES]", f"TOTALIMAGES: {len(contents)}"]
    images_txt = drive / table.images_dir / "images.txt"
    try:
        if copy := _keep_copy(images_txt):
            log.note(f"Kept the drive's images.txt as {copy}")
        (drive / "SOFTWARE").mkdir(exist_ok=True)
        for number, (memory, data) in enumerate(contents.items()):
            name = f"armsdk{number}.bin"  # The controller reads 8.3 names only.
            _replace(drive / "SOFTWARE" / name, data)
            entry = _entry(board, table, memory) | {"FILE": rf"\SOFTWARE\{name}"}
            lines += ["", *(f"IMAGE{number}{key}: {value}" for key, value in entry.items())]
        text = "".join(f"{line}\r\n" for line in lines).encode()
        _replace(images_txt, _signature(text) + text)
    except OSError as error:
        raise DeviceError(f"Cannot write to the board's drive {drive}: {error}.") from None


def _memory_contents(image: Image, board: Board) -> dict[str, bytearray]:
    contents: dict[str, bytearray] = {}
    for segment in image.segments:
        data = contents.setdefault(segment.memory, bytearray())
        offset = segment.address - board.memory[segment.memory].start
        data += bytes(offset - len(data)) + segment.data
    for data in contents.values():
        data += bytes(-len(data) % 4)  # The controller writes words.
    return contents


def _entry(board: Board, table: MpsSettings, memory: str) -> dict[str, str]:
    address = table.load_addresses.get(memory, board.memory[memory].start)
    port = table.image_ports.get(memory, table.image_port)
    if port is None:
        return {"ADDRESS": f"0x{address:08X}", "UPDATE": table.update}
    return {"PORT": str(port), "ADDRESS": f"0x00_{address:09_X}", "UPDATE": table.update}


def _signature(text: bytes) -> bytes:
    """A comment that tells our own file from the user's, and from one that the user has edited."""
    return b";Written by armsdk, CRC %08x\r\n" % zlib.crc32(text)


def _keep_copy(images_txt: Path) -> Path | None:
    """Copy a user's file to images.000, or to the next free number if that holds another."""
    if not images_txt.exists():
        return None
    data = images_txt.read_bytes()
    if data.startswith(_signature(data.partition(b"\n")[2])):
        return None
    copies = (images_txt.with_suffix(f".{number:03}") for number in itertools.count())
    copy = next(path for path in copies if not path.exists() or path.read_bytes() == data)
    _replace(copy, data)
    return copy


def _replace(path: Path, data: bytes | bytearray) -> None:
    """The name never holds half a file, and all is on the card before the board loses power."""
    partial = path.with_name("armsdk.tmp")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
