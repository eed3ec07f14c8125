"""Instructions that the host runs for the guest, with QEMU on plain RAM as the oracle."""

import struct
from functools import partial

import pytest

from armsdk.errors import DeviceError
from armsdk.sim import simulate
from tests.sim.helpers import BOARD, compile_program, run_program

RAM = 0x3100_0000
REGISTERS = 0x5810_4000  # Nothing of QEMU's is here.

# Each starts with r0 at the middle of 16 known words, r3 = 4, and the Z flag set.
FORMS = """
    str r1, [r0]               | str r1, [r0, #8]           | str r1, [r0, r3]
    str.w r1, [r0, r3, lsl #2] | str r1, [r0, #-8]          | str r1, [r0, #8]!
    str r1, [r0], #-4          | str.w r8, [r0, #12]        | ldr r1, [r0, #4]
    ldr r1, [r0, r3]           | ldr.w r8, [r0, #8]         | ldr.w r1, [r0, r3, lsl #1]
    ldr r1, [r0, #-4]!         | ldr r1, [r0], #8           | ldr r0, [r0]
    ldrb r1, [r0, #4]          | ldrh r1, [r0, #8]          | ldrb r1, [r0, r3]
    ldrh r1, [r0, r3]          | ldrsb r1, [r0, r3]         | ldrsh r1, [r0, r3]
    ldrsb.w r1, [r0, #8]       | ldrsh r1, [r0, #-8]        | ldrh r8, [r0], #4
    strd r1, r2, [r0]          | strd r2, r1, [r0, #-8]!    | ldrd r1, r8, [r0, #8]
    ldrd r2, r1, [r0], #-16    | stm r0!, {r1, r2}          | stm.w r0, {r1, r8}
    stmdb r0!, {r1, r2}        | ldm r0!, {r1, r2}          | ldm r0, {r0, r2}
    ldm.w r0!, {r1, r8}        | ldmdb r0, {r1, r2}         | vstr d1, [r0, #8]
    vstr s3, [r0, #-4]         | vldr d1, [r0, #-8]         | vldr s2, [r0]
    vldr s3, [r0, #4]
    itete eq; ldreq r1, [r0]; ldrne r1, [r0, #4]; streq r3, [r0]; addne r1, #1
    itee ne; addne r1, #9; ldreq r2, [r0]; streq r1, [r0, #4]; adds r1, #1
    ittt eq; streq r1, [r0]; ldreq r2, [r0, #8]; ldreq r1, [r0, #12]; it ne; movne r1, #0
"""
FORM_LIST = [form.strip() for line in FORMS.strip().splitlines() for form in line.split("|")]
REPORTED_WORDS = 6 + 16

CHECK = """{{
    for (int i = 0; i < 16; i++) REG(base + 4 * i) = 0x01010101u * i ^ 0x9182A3F4u;
    uint32_t seen[6];
    __asm__ volatile(
        "add r0, %0, #32; ldr r1, =0xF4838281; mvn r2, r1; movs r3, #4; mov r8, #77\\n"
        "vmov d1, r2, r1; cmp r3, #4; {}\\n"
        "vmov r3, r4, d1; stm %1, {{r0-r4, r8}}; b 1f; .ltorg; 1:"
        : : "r"(base), "r"(seen) : "r0", "r1", "r2", "r3", "r4", "r8", "d1", "cc", "memory");
    put_word(seen[0] - base < 128 ? seen[0] - base : seen[0]);
    for (int i = 1; i < 6; i++) put_word(seen[i]);
    for (int i = 0; i < 16; i++) put_word(REG(base + 4 * i));
}}"""


class PlainRegisters(dict):
    window = range(REGISTERS, REGISTERS + 64)
    read, write = dict.__getitem__, dict.__setitem__

    def __bool__(self):
        return True


def test_each_form_of_load_and_store_acts_as_on_ram(tmp_path, monkeypatch):
    registers = PlainRegisters()
    monkeypatch.setattr(
        "armsdk.sim.user_program.simulate", partial(simulate, devices=lambda _: [registers])
    )
    source = f"""
        __attribute__((noinline)) static void forms(uint32_t base) {{
            {"".join(map(CHECK.format, FORM_LIST))}
        }}
        int main(void) {{ forms({RAM}); forms({REGISTERS}); return 0; }}"""
    _, output = run_program(compile_program(tmp_path, source))
    results = list(struct.iter_unpack(f"<{REPORTED_WORDS}I", output))
    on_ram, trapped = results[: len(FORM_LIST)], results[len(FORM_LIST) :]
    assert dict(zip(FORM_LIST, trapped, strict=True)) == dict(zip(FORM_LIST, on_ram, strict=True))
    assert len(registers) == 16


@pytest.mark.parametrize(
    ("instruction", "problem"),
    [
        ("vldrw.u32 q0, [%0]", r"cannot run the instruction .* in main \(0x1000"),
        ("strb %0, [%0]", "1-byte access at 0x58102000 is not to one register"),
        ("ldr r0, [%0, #0x800]", "ethos-u55-128 has no register at offset 0x800"),
    ],
)
def test_refuses_what_it_does_not_model(tmp_path, instruction, problem):
    access = f'__asm__ volatile("{instruction}" : : "r"({BOARD.npu.base}) : "r0");'
    source = f"__attribute__((noinline)) int main(void) {{ {access} return 0; }}"
    with pytest.raises(DeviceError, match=problem):
        run_program(compile_program(tmp_path, source))


def test_the_cycle_counter_counts_instructions_exactly(tmp_path):
    source = """
        static uint32_t count(uint32_t loops) {
            uint32_t before, after;
            __asm__ volatile("ldr %0, [%3]; 1: subs %2, #1; bne 1b; ldr %1, [%3]"
                             : "=&r"(before), "=&r"(after), "+r"(loops) : "r"(0xE0001004) : "cc");
            return after - before;
        }
        int main(void) { put_word(count(1)); put_word(count(1)); put_word(count(1000001)); }"""
    _, output = run_program(compile_program(tmp_path, source))
    first, again, longer = struct.unpack("<3I", output)
    assert (again, longer) == (first, first + 2_000_000)
    assert 2 <= first <= 3
