/* Turns a fault, or an interrupt that nothing handles, into a call of armsdk_on_fault. */
#include "armsdk/board.h"
#include "armsdk/cortex_m.h"

#define FAULT_EXIT_STATUS 255

#define CFSR_MMFAR_VALID (1u << 7)
#define CFSR_BFAR_VALID (1u << 15)

static void print_field(const char *label, uint32_t value) {
    armsdk_print(label);
    for (int shift = 28; shift >= 0; shift -= 4) {
        armsdk_uart_put((uint8_t)"0123456789abcdef"[value >> shift & 15]);
    }
}

__attribute__((weak)) void armsdk_on_fault(const armsdk_fault_info *fault) {
    print_field("\nfault: exception 0x", fault->exception);
    print_field(" pc 0x", fault->pc);
    print_field(" lr 0x", fault->lr);
    print_field(" cfsr 0x", fault->cfsr);
    print_field(" address 0x", fault->address);
    armsdk_print("\n");
}

void armsdk_report_fault(uint32_t pc, uint32_t lr);

__attribute__((used)) void armsdk_report_fault(uint32_t pc, uint32_t lr) {
    armsdk_fault_info fault;
    fault.exception = active_exception();
    fault.pc = pc;
    fault.lr = lr;
    fault.cfsr = read_register(SCB_CFSR);
    fault.hfsr = read_register(SCB_HFSR);
    fault.address = 0;
    if (fault.cfsr & CFSR_BFAR_VALID) {
        fault.address = read_register(SCB_BFAR);
    } else if (fault.cfsr & CFSR_MMFAR_VALID) {
        fault.address = read_register(SCB_MMFAR);
    }
    armsdk_on_fault(&fault);
    _exit(FAULT_EXIT_STATUS);
}

/* The old stack may be the cause, so this reads it only if CFSR vouches for it, and leaves it. */
__attribute__((naked)) void armsdk_fault_handler(void) {
    __asm__("tst lr, #4\n" /* Which stack holds the frame? */
            "ite eq\n"
            "mrseq r2, msp\n"
            "mrsne r2, psp\n"
            "movs r0, #0\n"
            "movs r1, #0\n"
            "ldr r3, =0xE000ED28\n" /* CFSR */
            "ldr r3, [r3]\n"
            "ldr r12, =0x00101818\n" /* Stack overflow, and errors in stacking or unstacking. */
            "tst r3, r12\n"
            "itt eq\n"
            "ldreq r0, [r2, #24]\n" /* pc */
            "ldreq r1, [r2, #20]\n" /* lr */
            "ldr r3, =0xE000EF34\n" /* FPCCR: cancel any lazy save into the old frame. */
            "movs r2, #0\n"
            "str r2, [r3]\n"
            "ldr r2, =__StackTop\n"
            "mov sp, r2\n"
            "b armsdk_report_fault\n"
            ".ltorg");
}
