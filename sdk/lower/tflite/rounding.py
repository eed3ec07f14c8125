"""Makes a stream round as LiteRT does, where Vela would ask the NPU for something else."""

import math
from collections.abc import Mapping
from dataclasses import replace

from armsdk.lower.compile.vela import CompiledGraph
from armsdk.program.commands import KERNEL_OPERATIONS, Command, Register, read_commands
from armsdk.program.payload import read_payload, with_commands
from armsdk.spec.npu import Family
from armsdk.tflite.graph import Graph, Operator

_AMENDED = (Register.OFM_PRECISION, Register.OFM_SCALE)
# The register, the field in it that is 0 for double rounding, and its value for natural rounding.
_U55_ROUNDING = Register.OFM_PRECISION, 3 << 14, 2 << 14
_U85_ROUNDING = Register.OFM_SCALE, 7 << 45, 1 << 45
_SCALE_BITS = 38  # A multiplier of 32 bits, below a shift of 6.
_FLOAT32_ROUNDING = 2.0**-22


def rounded_as_litert(compiled: CompiledGraph, graph: Graph) -> CompiledGraph:
    """Set registers before the operations concerned, and back after them."""
    payload = read_payload(compiled.stream.payload)
    by_vela: dict[int, int] = {}
    current: dict[int, int] = {}
    commands, sources, offset = bytearray(), {}, 0
    for command in read_commands(payload.commands):
        if command.code in _AMENDED:
            by_vela[command.code] = current[command.code] = command.value
        elif command.code in KERNEL_OPERATIONS:
            wanted = dict(by_vela)
            if (index := compiled.operators_by_offset.get(offset, -1)) >= 0:
                wanted |= _amendments(graph.operators[index], by_vela, payload.npu.family)
            for change in sorted(wanted.items() - current.items()):
                commands += Command(*change).to_bytes()
            current, sources[len(commands)] = wanted, index
        commands += command.to_bytes()
        offset += len(command.to_bytes())
    stream = replace(
        compiled.stream, payload=with_commands(compiled.stream.payload, bytes(commands))
    )
    return replace(compiled, stream=stream, operators_by_offset=sources)


def _amendments(operator: Operator, registers: Mapping[int, int], family: Family) -> dict[int, int]:
    if operator.kind == "FULLY_CONNECTED":
        # Vela rounds twice, as for a convolution, and LiteRT once.
        register, field, natural = _U85_ROUNDING if family is Family.U85 else _U55_ROUNDING
        if register in registers and not registers[register] & field:
            return {register: registers[register] | natural}
    if operator.kind == "MUL" and all(t.grid for t in (*operator.operands, operator.output)):
        left, right = (tensor.scales[0] for tensor in operator.operands)
        return _full_scale(registers, left * right / operator.output.scales[0])
    return {}


def _full_scale(registers: Mapping[int, int], scale: float) -> dict[int, int]:
    """Put a scale in place of its value in float32, which is all that Vela keeps of it."""
    others, stored = divmod(registers.get(Register.OFM_SCALE, 0), 1 << _SCALE_BITS)
    shift, multiplier = divmod(stored, 1 << 32)
    fraction, exponent = math.frexp(scale)
    full, full_shift = math.floor(fraction * 2**31 + 0.5), 31 - exponent
    is_ours = math.isclose(multiplier / 2**shift, scale, rel_tol=_FLOAT32_ROUNDING)
    if not is_ours or full >> 31 or not 0 <= full_shift < 64:
        return {}
    return {Register.OFM_SCALE: others << _SCALE_BITS | full_shift << 32 | full}
