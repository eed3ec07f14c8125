"""Made-up programs that need no lowering, and a plain evaluation of them to compare with."""

import hashlib
import itertools
import random
import struct

import numpy as np

from armsdk.boards import load_board
from armsdk.program.plan import Buffer, DelegateCall, KernelCall, Port, Program, Storage, Tensor
from armsdk.program.stream import SCRATCH_REGION, Stream, StreamTensor
from armsdk.spec.npu import Family, MemoryMode, Npu

_indices = itertools.count()


def board_for(npu):
    return load_board("corstone-320" if npu.family is Family.U85 else "corstone-300").with_npu(npu)


def tensor(size, storage=Storage.TEMPORARY, data=None):
    buffer = Buffer(next(_indices), size, storage, data)
    return Tensor(buffer, np.dtype("uint8"), (size,), (0,))


def payload(npu, commands):
    id_word = 0x20007000 if npu.family is Family.U85 else 0x10066001
    words = (1, npu.config_word, id_word, 5, 5, 5, 2 | len(commands) // 4 << 16)
    return b"COP1" + struct.pack("<7I", *words) + commands


def delegate(
    index, inputs, outputs, scratch, *, npu=Npu.U55_128, weights=b"weights", fast_scratch=0
):
    """`inputs` and `outputs` pair tensors with offsets. The commands only hold the index."""

    def slots(pairs):
        return tuple(StreamTensor(SCRATCH_REGION, at, t.shape, 1) for t, at in pairs)

    commands = struct.pack("<2I", index, 0)
    stream = Stream(
        payload(npu, commands), weights, scratch, fast_scratch, slots(inputs), slots(outputs)
    )
    return DelegateCall(index, stream, tuple(t for t, _ in inputs), tuple(t for t, _ in outputs))


def kernel(inputs, *outputs):
    return KernelCall("test::mix", "out", tuple(inputs), outputs)


def program(inputs, steps, outputs, npu=Npu.U55_128, mode=MemoryMode.SHARED_SRAM):
    target = (npu, mode) if any(isinstance(s, DelegateCall) for s in steps) else (None, None)
    return Program(tuple(map(Port, inputs)), tuple(map(Port, outputs)), tuple(steps), *target)


def one_delegate(npu=Npu.U55_128, mode=MemoryMode.SHARED_SRAM, scratch=1000, weights=b"weights"):
    x, y = tensor(100), tensor(40)
    fast_scratch = 500 if mode is MemoryMode.DEDICATED_SRAM else 0
    call = delegate(
        0, [(x, 208)], [(y, 16)], scratch, npu=npu, weights=weights, fast_scratch=fast_scratch
    )
    return program([x], [call], [y], npu, mode)


def random_program(rng, npu, mode, max_steps=8):
    """Any tensor may be read again, passed twice, changed in place or returned."""

    def size():
        return rng.choice([1, 16, 32, 48, 64, rng.randint(1, 300)])

    def some(count):
        return [rng.choice(known[-2:] if rng.random() < 0.6 else known) for _ in range(count)]

    def spread(tensors):
        placed, end = [], 0
        for item in rng.sample(tensors, len(tensors)):
            end += rng.choice([0, 0, 16, 32, 160])
            placed.append((item, end))
            end += -(-item.size // 16) * 16
        return placed

    inputs = [tensor(size()) for _ in range(rng.randint(1, 3))]
    constant = tensor(40, Storage.CONSTANT, rng.randbytes(40))
    state = [tensor(32, Storage.STATE, rng.randbytes(32)), tensor(20, Storage.STATE)]
    known, steps, delegates = [constant, *state, *inputs], [], 0
    for _ in range(rng.randint(1, max_steps)):
        read = some(rng.randint(1, 3))
        written = [tensor(size()) for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.25:
            written.append(rng.choice([t for t in known if t is not constant]))
        if rng.random() < 0.6:
            slots_in, slots_out = spread(read), spread(written)
            if rng.random() < 0.2:  # Vela gives equal outputs one address.
                twin, offset = slots_out[0]
                slots_out.append((tensor(twin.size), offset))
                written.append(slots_out[-1][0])
            scratch = max(at + t.size for t, at in slots_in + slots_out) + rng.choice([0, 700])
            fast_scratch = rng.randint(1, 200) if mode is MemoryMode.DEDICATED_SRAM else 0
            settings = {"npu": npu, "weights": rng.randbytes(size()), "fast_scratch": fast_scratch}
            steps.append(delegate(delegates, slots_in, slots_out, scratch, **settings))
            delegates += 1
        else:
            steps.append(kernel(read, *written))
        known += written
    return program(inputs, steps, some(rng.randint(1, 3)), npu, mode)


def random_inputs(program, seed):
    rng = random.Random(seed)
    return [rng.randbytes(port.tensor.size) for port in program.inputs]


def delegate_results(call, weights, inputs):
    """What the made-up NPU computes: something that depends on every byte that it reads."""
    data = b"".join([weights, *inputs])
    return [
        hashlib.shake_128(b"%d" % slot.offset + data).digest(slot.size)
        for slot in call.stream.outputs
    ]


def kernel_results(call, inputs):
    """What test::mix computes, as tests/firmware/host/mix.c does."""
    state, results = 1, []
    for byte in b"".join(inputs):
        state = (state * 31 + byte) % 65521
    for output in call.outputs:
        results.append(bytearray())
        for _ in range(output.size):
            state = (state * 31 + 7) % 65521
            results[-1].append(state & 255)
    return list(map(bytes, results))


class Evaluation:
    """Runs a program with every buffer in a place of its own."""

    def __init__(self, program):
        self._program = program
        self._values = {}

    def run(self, inputs):
        self._write([port.tensor for port in self._program.inputs], inputs)
        for step in self._program.steps:
            read = self._read(step.inputs)
            if isinstance(step, DelegateCall):
                self._write(step.outputs, delegate_results(step, step.stream.constants, read))
            else:
                self._write(step.outputs, kernel_results(step, read))
        return self._read(port.tensor for port in self._program.outputs)

    def _read(self, tensors):
        return [self._values.get(t.buffer, t.buffer.data or bytes(t.size)) for t in tensors]

    def _write(self, tensors, values):
        self._values.update(zip((t.buffer for t in tensors), values, strict=True))
