"""Writes command streams by hand, and edits the ones that Vela wrote."""

import struct
from dataclasses import replace

import numpy as np

from armsdk.npu import Region, RegionBytes, execute
from armsdk.npu.opcodes import OPERATIONS, REGISTERS, TWO_WORDS
from armsdk.program.payload import read_payload
from armsdk.program.stream import Stream, StreamTensor
from armsdk.spec.npu import Family

OUTPUT = 128  # Where `copy` puts its result.


def assemble(npu, *commands):
    """A command is a name, a (name, value) pair or a dictionary of registers."""
    names = {**REGISTERS[npu.family], **OPERATIONS[npu.family]}
    codes = {name: code for code, name in names.items()}
    data = b""
    for command in commands:
        if isinstance(command, str):
            command = (command, 0)
        for name, value in command.items() if isinstance(command, dict) else [command]:
            if codes[name] & TWO_WORDS:
                data += struct.pack("<HHI", codes[name], value >> 32 & 0xFFFF, value & 0xFFFFFFFF)
            else:
                data += struct.pack("<HH", codes[name], value & 0xFFFF)
    return data


def disassemble(stream):
    """A list of (name, value)."""
    payload = read_payload(stream.payload)
    names = {**REGISTERS[payload.npu.family], **OPERATIONS[payload.npu.family]}
    words = iter(np.frombuffer(payload.commands, "<u4").tolist())
    commands = []
    for word in words:
        value, code = divmod(word, 1 << 16)
        commands.append((names[code], value << 32 | next(words) if code & TWO_WORDS else value))
    return commands


def values_of(stream, name):
    return [value for command, value in disassemble(stream) if command == name]


def payload_of(npu, commands):
    header = struct.pack("<4s3I", b"COP1", 1, npu.config_word, 0)
    return header + struct.pack("<HH", 2, len(commands) // 4) + commands


def patched(stream, **edits):
    """The stream with each write to the named registers passed through a function."""
    npu = read_payload(stream.payload).npu
    commands = [(name, edits.get(name, int)(value)) for name, value in disassemble(stream)]
    return replace(stream, payload=payload_of(npu, assemble(npu, *commands)))


def feature_map(role, shape, base, item_size=1):
    """Signed NHWC in one tile of region 1."""
    height, width, depth = shape
    size_code = item_size.bit_length() - 1
    registers = {
        "precision": 0x101 | size_code << 1 if role == "ofm" else 1 | size_code << 2,
        "region": 1,
        "base0": base,
        "height0_m1": height - 1,
        "width0_m1": width - 1,
        "stride_y": width * depth * item_size,
        "stride_x": depth * item_size,
        "zero_point": 0,
    }
    if role == "ofm":
        registers |= {"height_m1": height - 1, "width_m1": width - 1, "depth_m1": depth - 1}
    return {f"{role}_{name}": value for name, value in registers.items()}


def copy(npu, shape=(2, 2, 4), **changes):
    """Commands that copy int8 values from address 0 to OUTPUT by 1x1 pooling."""
    zeros = (
        "pad_top pad_left pad_right pad_bottom ifm_upscale acc_format activation "
        "kernel_height_m1 kernel_width_m1 kernel_stride"
    )
    registers = {
        **feature_map("ifm", shape, 0),
        **feature_map("ofm", shape, OUTPUT),
        **dict.fromkeys(zeros.split(), 0),
        **dict.fromkeys(["block_height_m1", "block_width_m1"], 1),
        "block_depth_m1": 15,
        "ifm_depth_m1": shape[2] - 1,
        "activation_min": -128,
        "activation_max": 127,
        "ofm_scale": 1,
    }
    return [registers | changes, ("pooling", 3 if npu.family is Family.U85 else 1)]


def stream_of(npu, *commands):
    """A stream with 16 bytes in at address 0, and 16 bytes out at OUTPUT."""
    return Stream(
        payload=payload_of(npu, assemble(npu, *commands)),
        constants=bytes(range(256)),
        scratch_size=256,
        fast_scratch_size=0,
        inputs=(StreamTensor(1, 0, (16,), 1),),
        outputs=(StreamTensor(1, OUTPUT, (16,), 1),),
    )


def run_in(memory, npu, *commands):
    """Run commands with an array as region 1, and give it back."""
    execute(npu, assemble(npu, *commands, "stop"), {1: Region(RegionBytes(memory))})
    return memory
