"""The bodies of the firmware's replies, and what its failures mean."""

import struct
from enum import IntEnum
from typing import NamedTuple, Self

from armsdk.errors import DeviceError
from armsdk.sim.image import Image
from armsdk.spec.npu import Npu

HASH_SIZE = 32


class Refusal(IntEnum):
    NO_SESSION = 1
    MALFORMED = 2
    OUT_OF_ORDER = 3
    INPUTS_DIFFER = 4


class Status(IntEnum):
    """armsdk_status."""

    OK = 0
    NOT_INITIALIZED = 1
    NPU_MISMATCH = 2
    NPU_RESET = 3
    NPU_FAULT = 4
    NPU_TIMEOUT = 5
    KERNEL = 6
    BUFFER = 9
    FILE_DAMAGED = 10
    MISSING_KERNEL = 12


_NPU_ERRORS = {
    2: "a bus error",
    4: "a parse error",
    7: "a weight decoder fault",
    8: "an ECC fault",
    9: "a branch fault",
}
_EXCEPTIONS = {
    2: "NMI",
    3: "HardFault",
    4: "MemManage fault",
    5: "BusFault",
    6: "UsageFault",
    7: "SecureFault",
}
_FAULT_CAUSES = {  # By bit of CFSR.
    0: "code in memory that is not executable",
    1: "an access that the MPU forbids",
    8: "a bus error on fetching code",
    9: "a bus error on a data access",
    10: "a bus error on an earlier write",
    12: "a bus error on the stack",
    16: "an undefined instruction",
    17: "a jump to an address without the Thumb bit",
    19: "an FPU or Helium instruction that the CPU lacks or has off",
    20: "a stack overflow",
    24: "an unaligned access",
    25: "a division by zero",
}


def _unpack(layout: str, body: bytes) -> tuple[int, ...]:
    if len(body) != struct.calcsize(layout):
        raise DeviceError(f"The firmware sent a reply of {len(body)} bytes, which makes no sense.")
    return struct.unpack(layout, body)


def _named_bits(names: dict[int, str], word: int) -> str:
    return " and ".join(name for bit, name in names.items() if word >> bit & 1)


class RunReply(NamedTuple):
    """The reply to RESET and to RUN."""

    status: int
    npu_config: int
    npu_id: int
    npu_status: int
    npu_offset: int
    npu_cycles: int
    cpu_cycles: int
    outputs_crc: int

    @classmethod
    def unpack(cls, body: bytes) -> Self:
        return cls(*_unpack("<5IQ2I", body))

    def describe_failure(self, expected: Npu) -> str:
        registers = f"STATUS {self.npu_status:#x}, at byte {self.npu_offset} of the command stream"
        # Arm's driver refuses a stream for another NPU like any other failure.
        if (
            self.status == Status.NPU_FAULT
            and Npu.from_config_word(self.npu_config) is not expected
        ):
            return self._describe_mismatch(expected)
        match self.status:
            case Status.NPU_MISMATCH:
                return self._describe_mismatch(expected)
            case Status.NPU_RESET:
                return (
                    "The NPU did not come out of reset with the access that was asked for. "
                    "Check npu.secure and npu.privileged in the board file."
                )
            case Status.NPU_FAULT:
                errors = _named_bits(_NPU_ERRORS, self.npu_status) or "an error"
                return f"The NPU stopped with {errors} ({registers})."
            case Status.NPU_TIMEOUT:
                return (
                    f"The NPU hung, or its interrupt never came ({registers}). "
                    "Check npu.irq in the board file, or raise --timeout."
                )
            case Status.BUFFER:
                return "The loader refused the packed model: the NPU does not reach its memory."
            case Status.FILE_DAMAGED | Status.MISSING_KERNEL:
                return "The loader refused the packed model: it is not as `armsdk pack` writes it."
            case Status.KERNEL:
                return (
                    "The model refused its data with ARMSDK_ERROR_KERNEL. An index is out of "
                    "range, or negative on the NPU, or a CPU operator has no result for its input."
                )
        return f"The model failed with status {self.status}."

    def _describe_mismatch(self, expected: Npu) -> str:
        found = Npu.from_config_word(self.npu_config)
        problem = f"The firmware was compiled for {expected}, but the device has"
        registers = f"CONFIG {self.npu_config:#010x}, ID {self.npu_id:#010x}"
        if found is None:
            return f"{problem} no known NPU ({registers}). Check npu.base in the board file."
        if found is expected:
            return f"{problem} another variant of it ({registers})."
        return f"{problem} {found} ({registers}). Build it with --npu {found}."


class Facts(NamedTuple):
    """The reply to FACTS from armsdk's own board support."""

    cpuid: int
    ccr: int
    clidr: int
    time_ms: int
    timing_adapters_are_set: int

    @classmethod
    def unpack(cls, body: bytes) -> Self:
        return cls(*_unpack("<5I", body))


def describe_fault(body: bytes, image: Image, build_hash: bytes) -> str:
    exception, pc, lr, cfsr, hfsr, address = _unpack("<6I", body[HASH_SIZE:])
    if body[:HASH_SIZE] != build_hash:  # Our symbols would name the wrong functions.
        return "The device runs another build, which has faulted. Reset it and load this one."
    other = f"interrupt {exception - 16}" if exception >= 16 else f"exception {exception}"
    text = f"The firmware faulted: {_EXCEPTIONS.get(exception, f'unexpected {other}')}"
    if pc or lr:
        text += f" in {image.locate(pc)}"
    if causes := _named_bits(_FAULT_CAUSES, cfsr):
        text += f", from {causes}"
    if address:
        text += f" at {address:#010x}"
    return f"{text}. LR is in {image.locate(lr)}; CFSR {cfsr:#x}, HFSR {hfsr:#x}."
