"""Runs a generated model and the real driver on the host, against recorded registers and a cache.

The simulator has no cache, and its NPU could share a mistake with the driver. This machine shares
nothing with it: the numbers here are those of the hardware's documentation.
"""

import ctypes
import struct

import numpy as np

from armsdk.spec.npu import Family
from tests.generate.programs import delegate_results

READ, WRITE, BARRIER, MASK, RESTORE, HELD, SLEEP, TIME, LOCK, UNLOCK = range(10)

ID, STATUS, CMD, RESET, QBASE, QREAD, QSIZE, PROT, CONFIG = 0, 4, 8, 12, 16, 24, 32, 36, 40
BASEP = 0x80
RUNNING, INTERRUPT, RESETTING, ENDED = 1, 2, 8, 32
HARDWARE_IDS = {Family.U55: 0x10104201, Family.U65: 0x10066001, Family.U85: 0x20007001}

CCR, CCSIDR, CSSELR = 0xE000ED14, 0xE000ED80, 0xE000ED84
DCIMVAC, DCCMVAC, DCCSW, DCCISW = 0xE000EF5C, 0xE000EF68, 0xE000EF6C, 0xE000EF74
NVIC_ISER = range(0xE000E100, 0xE000E140, 4)
LINE = 32

Callback = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_int, ctypes.c_uint32, ctypes.c_uint32)


class Cache:
    """The worst write-back cache: it holds every line for ever, and writes back only when told.

    The CPU's view is the library's own memory. The NPU sees `memory`.
    """

    def __init__(self, views, size):
        self.size = size
        self.operations = []
        self._views = views  # By 32-bit address.
        self._memory = {start: np.full(len(view), 0x55, np.uint8) for start, view in views.items()}
        self._npu_lines = set()  # Those that the latest job wrote.
        self._swept = set()

    def _locate(self, address, size):
        for start, view in self._views.items():
            if start <= address and address + size <= start + len(view):
                where = slice(address - start, address - start + size)
                return view[where], self._memory[start][where]
        raise AssertionError(f"{size} bytes at {address:#x} are not the model's")

    def npu_read(self, address, size):
        view, memory = self._locate(address, size)
        assert view.tobytes() == memory.tobytes(), "the NPU meets a line that was not cleaned"
        return memory.tobytes()

    def npu_write(self, address, data):
        self._locate(address, len(data))[1][:] = np.frombuffer(data, np.uint8)
        self._npu_lines.update(range(address - address % LINE, address + len(data), LINE))

    def begin_job(self):
        self._npu_lines.clear()

    def operate(self, register, value):
        self.operations.append(register)
        if register in (DCCSW, DCCISW):
            self._sweep(register, value)
            return
        assert value % LINE == 0, "maintenance is not on a whole line"
        view, memory = self._locate(value, LINE)
        if register == DCCMVAC:
            memory[:] = view
        else:
            harmless = value in self._npu_lines or view.tobytes() == memory.tobytes()
            assert harmless, "invalidating would lose the CPU's own data"
            view[:] = memory

    def _sweep(self, register, value):
        self._swept.add((register, value))
        sets = range(0, self.size // 4, LINE)
        if self._swept == {(register, way << 30 | index) for way in range(4) for index in sets}:
            self._swept.clear()
            for start, view in self._views.items():
                for line in range(start, start + len(view), LINE):
                    refill = register == DCCISW and line in self._npu_lines
                    cached, memory = self._locate(line, LINE)
                    if refill:
                        cached[:] = memory
                    else:
                        memory[:] = cached


class Machine:
    def __init__(self, library, plan, cache_size=32 << 10):
        self.library, self.plan = ctypes.CDLL(str(library)), plan
        npu = plan.board.npu.name
        self.registers = {CONFIG: npu.config_word, ID: HARDWARE_IDS[npu.family], STATUS: 0}
        self.final_status = ENDED | INTERRUPT  # None for a job that never ends.
        self.reset_polls = 2
        self.grants_access = True
        self.cache_on = True
        self.called_masked = False
        self.accesses = []  # To the NPU: (READ, offset) or (WRITE, offset, value).
        self.now_ms = 0xFFFFFF00  # About to wrap.
        self.enabled_interrupts = set()
        self.addresses, views = {}, {}
        for area in (area for area, size in plan.sizes.items() if size):
            array = (ctypes.c_uint8 * plan.sizes[area]).in_dll(self.library, f"model_{area}")
            self.addresses[area] = ctypes.addressof(array) & 0xFFFFFFFF
            views[self.addresses[area]] = np.frombuffer(array, np.uint8)
        self.cache = Cache(views, cache_size)
        self._polls_left = 0
        self._masked = self._locked = self.pending = self._unfinished_maintenance = False
        self._error = None
        self._callback = Callback(self._guarded)
        pointer = ctypes.c_void_p.in_dll(self.library, "host_machine")
        pointer.value = ctypes.cast(self._callback, ctypes.c_void_p).value

    def call(self, function, *arguments):
        self._masked = self.called_masked
        result = getattr(self.library, function)(*arguments)
        if self._error:
            raise self._error
        assert self._masked == self.called_masked
        assert not any([self._locked, self._unfinished_maintenance])
        return result

    def infer(self, inputs):
        for index, data in enumerate(inputs):
            ctypes.memmove(self.pointer(f"model_input_{index}"), data, len(data))
        assert self.call("model_run") == 0
        return [
            ctypes.string_at(self.pointer(f"model_output_{index}"), port.tensor.size)
            for index, port in enumerate(self.plan.program.outputs)
        ]

    def let_time_pass(self):
        self.now_ms += 1000
        self._let_the_npu_work()

    def report(self):
        """CONFIG, ID, STATUS and QREAD."""
        return struct.unpack("4I", ctypes.string_at(self.pointer("armsdk_npu_last_report"), 16))

    def pointer(self, function):
        return ctypes.CFUNCTYPE(ctypes.c_void_p)((function, self.library))()

    def _guarded(self, event, address, value):
        """No exception can cross the C code, so after one, time flies until that code returns."""
        if self._error is None:
            try:
                return self._handle(event, address, value) or 0
            except Exception as error:
                self._error = error
        self.now_ms += 1 << 20
        return self.now_ms & 0xFFFFFFFF if event == TIME else 0

    def _handle(self, event, address, value):
        offset = address - self.plan.board.npu.base
        if event in (READ, WRITE) and 0 <= offset < 0x2000:
            return self._read_npu(offset) if event == READ else self._write_npu(offset, value)
        if event == READ:
            sets = self.cache.size // (4 * LINE)
            return {CCR: self.cache_on << 16, CCSIDR: (sets - 1) << 13 | 3 << 3 | 1}[address]
        if event == TIME:
            return self.now_ms & 0xFFFFFFFF
        if event == WRITE:
            self._write_system(address, value)
        elif event == BARRIER:
            self._unfinished_maintenance = False
        elif event == SLEEP:
            self._sleep()
        elif event in (LOCK, UNLOCK):
            assert self._locked == (event == UNLOCK)
            self._locked = event == LOCK
        elif event == HELD:
            return self._masked
        elif event == MASK:
            found, self._masked = self._masked, True
            return found
        else:
            self._masked = bool(value)
            assert self._masked or not self.called_masked, "the caller's mask was lifted"
            if self.pending and not self._masked:
                self.pending = False
                self.library.armsdk_npu_irq_handler()
        return None

    def _write_system(self, address, value):
        if address in NVIC_ISER:
            self.enabled_interrupts.add(32 * NVIC_ISER.index(address) + value.bit_length() - 1)
        elif address != CSSELR:
            assert address in (DCIMVAC, DCCMVAC, DCCSW, DCCISW)
            assert not self.registers[STATUS] & RUNNING, "maintenance while the NPU runs"
            self.cache.operate(address, value)
            self._unfinished_maintenance = True

    def _read_npu(self, offset):
        self.accesses.append((READ, offset))
        if offset == STATUS and self._polls_left:
            self._polls_left -= 1
            return RESETTING
        if offset == STATUS and self.called_masked:
            self._let_the_npu_work()
        return self.registers.get(offset, 0)

    def _write_npu(self, offset, value):
        assert self._locked
        assert not self._polls_left, "a write during the reset"
        self.accesses.append((WRITE, offset, value))
        self.registers[offset] = value
        if offset == RESET:
            self._polls_left = self.reset_polls
            self.registers |= {STATUS: 0, QREAD: 0, PROT: value if self.grants_access else 2}
        elif offset == CMD and value & 1:
            assert not self._unfinished_maintenance, "no barrier after cache maintenance"
            self.registers[STATUS] = RUNNING
        elif offset == CMD and value & 2:
            self.registers[STATUS] &= ~INTERRUPT

    def _sleep(self):
        assert self._masked, "an interrupt could be lost before this sleep"
        self.now_ms += 10
        self._let_the_npu_work()

    def _let_the_npu_work(self):
        if self.registers[STATUS] == RUNNING and self.final_status and not self.pending:
            self._run_job()
            self.registers |= {STATUS: self.final_status, QREAD: 4}
            self.pending = self.plan.board.npu.irq in self.enabled_interrupts

    def _run_job(self):
        if not self.cache_on:
            return
        cache = self.cache
        cache.begin_job()
        weights, scratch, fast_scratch = (self.registers[BASEP + 8 * n] for n in range(3))
        assert self.registers[QBASE] % 16 == weights % 16 == scratch % 16 == fast_scratch % 16 == 0
        index, _ = struct.unpack(
            "<2I", cache.npu_read(self.registers[QBASE], self.registers[QSIZE])
        )
        call = self.plan.program.delegates[index]
        stream = call.stream
        inputs = [cache.npu_read(scratch + slot.offset, slot.size) for slot in stream.inputs]
        results = delegate_results(call, cache.npu_read(weights, len(stream.constants)), inputs)
        for base, size in (scratch, stream.scratch_size), (fast_scratch, stream.fast_scratch_size):
            if size:
                cache.npu_read(base, size)  # A dirty line could be evicted onto the results.
                cache.npu_write(base, b"\xee" * size)
        for slot, result in zip(stream.outputs, results, strict=True):
            cache.npu_write(scratch + slot.offset, result)
