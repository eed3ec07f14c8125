"""The vela_bin_stream format, in which an Ethos-U delegate of ExecuTorch stores its stream."""

import struct
from collections.abc import Callable, Sequence

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.stream import Stream, StreamTensor

_HEADER = struct.Struct("<16sIB11x")  # Name, length, and whether the data is a key of named data.
_ALIGNMENT = 16
_FIRST, _LAST = "vela_bin_stream", "vela_end_stream"
_KNOWN = (_FIRST, "cmd_data", "weight_data", "scratch_size", "scratch_data", "inputs", "outputs")
_MAX_TENSORS = 4096
_RANK = 6
_RANKS = (4, _RANK)  # Before ExecuTorch 1.0, shapes had four dimensions.


def pack_stream(stream: Stream, weights_key: str = "") -> bytes:
    """Serialize a stream for the stock runtime. The format has no place for fast scratch.

    With `weights_key`, its constants are left to the named data of the file.
    """
    blocks = {
        _FIRST: b"",
        "cmd_data": stream.payload,
        "weight_data": weights_key.encode() or stream.constants,
        "scratch_size": struct.pack("<I", stream.scratch_size),
        "inputs": _pack_tensors(stream.inputs),
        "outputs": _pack_tensors(stream.outputs),
        _LAST: b"",
    }
    return b"".join(
        _HEADER.pack(name.encode(), len(data), name == "weight_data" and bool(weights_key))
        + data
        + bytes(-len(data) % _ALIGNMENT)
        for name, data in blocks.items()
    )


def unpack_stream(
    blob: bytes, fast_scratch_size: int = 0, named_data: Callable[[str], bytes] | None = None
) -> Stream:
    """Read a delegate's blob. `named_data` looks up the blocks that are stored outside it."""
    blocks = _read_blocks(blob, named_data)

    def block(name: str) -> bytes:
        if name not in blocks:
            raise DamagedFileError(f"a delegate has no {name} block")
        return blocks[name]

    if "scratch_data" in blocks:  # Early versions stored the scratch itself, as zeros.
        scratch_size = len(blocks["scratch_data"])
    else:
        scratch_size = int.from_bytes(block("scratch_size")[:4], "little")
    return Stream(
        payload=block("cmd_data"),
        constants=block("weight_data"),
        scratch_size=scratch_size,
        fast_scratch_size=fast_scratch_size,
        inputs=_unpack_tensors(block("inputs")),
        outputs=_unpack_tensors(block("outputs")),
    )


def _read_blocks(blob: bytes, named_data: Callable[[str], bytes] | None) -> dict[str, bytes]:
    if not blob.startswith(_FIRST.encode()):
        raise DamagedFileError("a delegate does not hold a Vela stream")
    blocks: dict[str, bytes] = {}
    position = 0
    while position + _HEADER.size <= len(blob):
        padded_name, length, external = _HEADER.unpack_from(blob, position)
        name = padded_name.rstrip(b"\0").decode(errors="replace")
        if name == _LAST:
            return blocks
        if name not in _KNOWN:  # It may ask for a memory that our driver would leave unset.
            raise InputError(
                f"A delegate has a block {name!r}, which armsdk does not know. The file is "
                "damaged, or from a later ExecuTorch. Give armsdk the model that it came from."
            )
        if name in blocks:
            raise DamagedFileError(f"a delegate has two {name!r} blocks")
        position += _HEADER.size
        blocks[name] = blob[position : position + length]
        if external:
            if named_data is None:
                raise DamagedFileError(f"a delegate's {name!r} block is stored elsewhere")
            blocks[name] = named_data(blocks[name].decode(errors="replace"))
        position += length + -length % _ALIGNMENT
    raise DamagedFileError("a delegate's Vela stream has no end")


def _pack_tensors(tensors: Sequence[StreamTensor]) -> bytes:
    words = [len(tensors)]
    for tensor in tensors:
        padding = (1,) * (_RANK - len(tensor.shape))
        words += [*padding, *tensor.shape, tensor.item_size, tensor.offset, tensor.region]
    return struct.pack(f"<{len(words)}i", *words)


def _unpack_tensors(block: bytes) -> tuple[StreamTensor, ...]:
    count = int.from_bytes(block[:4], "little")
    for rank in _RANKS:
        record = struct.Struct(f"<{rank + 3}i")
        if count <= _MAX_TENSORS and len(block) == 4 + count * record.size:
            return tuple(
                StreamTensor(region, offset, tuple(shape), item_size)
                for *shape, item_size, offset, region in record.iter_unpack(block[4:])
            )
    raise DamagedFileError("a delegate's list of inputs or outputs has the wrong length")
