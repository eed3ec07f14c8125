/* Every register access and special instruction that armsdk uses. Not for applications. */
#ifndef ARMSDK_CORTEX_M_H
#define ARMSDK_CORTEX_M_H

#include <stdint.h>

#include "armsdk/compiler.h"

#define PWRMODCTL_CPDLPSTATE 0xE001E300u
#define DWT_CTRL 0xE0001000u
#define DWT_CYCCNT 0xE0001004u
#define DWT_LAR 0xE0001FB0u
#define SYST_CSR 0xE000E010u
#define SYST_RVR 0xE000E014u
#define SYST_CVR 0xE000E018u
#define NVIC_ISER 0xE000E100u
#define SCB_CPUID 0xE000ED00u
#define SCB_ICSR 0xE000ED04u
#define SCB_VTOR 0xE000ED08u
#define SCB_CCR 0xE000ED14u
#define SCB_CFSR 0xE000ED28u
#define SCB_HFSR 0xE000ED2Cu
#define SCB_MMFAR 0xE000ED34u
#define SCB_BFAR 0xE000ED38u
#define SCB_CLIDR 0xE000ED78u
#define SCB_CCSIDR 0xE000ED80u
#define SCB_CSSELR 0xE000ED84u
#define SCB_CPACR 0xE000ED88u
#define SCB_DEMCR 0xE000EDFCu
#define SCB_ICIALLU 0xE000EF50u
#define SCB_DCIMVAC 0xE000EF5Cu
#define SCB_DCISW 0xE000EF60u
#define SCB_DCCMVAC 0xE000EF68u
#define SCB_DCCSW 0xE000EF6Cu
#define SCB_DCCISW 0xE000EF74u

#define CCR_DATA_CACHE (1u << 16)
#define CCR_INSTRUCTION_CACHE (1u << 17)
#define CCR_BRANCH_PREDICTION (1u << 18)
#define CCR_LOW_OVERHEAD_BRANCHES (1u << 19)
#define CACHE_LINE 32u

#ifdef ARMSDK_HARDWARE_HEADER
#include ARMSDK_HARDWARE_HEADER /* Lets the driver run on a host, against a model of the hardware. */
#else
ARMSDK_INLINE uint32_t read_register(uint32_t address) {
    return *(volatile uint32_t *)address;
}

ARMSDK_INLINE void write_register(uint32_t address, uint32_t value) {
    *(volatile uint32_t *)address = value;
}

/* Lets all earlier memory accesses take effect. */
ARMSDK_INLINE void barrier(void) {
    __asm volatile("dsb\n isb" ::: "memory");
}

/* Returns the mask that it found, for restore_interrupts. */
ARMSDK_INLINE uint32_t mask_interrupts(void) {
    uint32_t found;
    __asm volatile("mrs %0, primask\n cpsid i" : "=r"(found)::"memory");
    return found;
}

ARMSDK_INLINE void restore_interrupts(uint32_t mask) {
    __asm volatile("msr primask, %0\n isb" ::"r"(mask) : "memory");
}

/* Zero only outside handlers and with no mask of any kind, where any interrupt can be taken. */
ARMSDK_INLINE uint32_t interrupts_held_back(void) {
    uint32_t primask, faultmask, basepri, exception;
    __asm volatile("mrs %0, primask\n mrs %1, faultmask\n mrs %2, basepri\n mrs %3, ipsr"
                   : "=l"(primask), "=l"(faultmask), "=l"(basepri), "=l"(exception));
    return primask | faultmask | basepri | exception;
}

/* A pending interrupt ends the wait even while interrupts are masked. */
ARMSDK_INLINE void wait_for_interrupt(void) {
    __asm volatile("dsb\n wfi" ::: "memory");
}

/* Zero outside handlers. */
ARMSDK_INLINE uint32_t active_exception(void) {
    uint32_t number;
    __asm volatile("mrs %0, ipsr" : "=r"(number));
    return number;
}
#endif

ARMSDK_INLINE uint32_t address_of(const void *pointer) {
    return (uint32_t)(uintptr_t)pointer;
}

ARMSDK_INLINE void set_register_bits(uint32_t address, uint32_t bits) {
    write_register(address, read_register(address) | bits);
}

ARMSDK_INLINE void enable_interrupt(uint32_t irq) {
    write_register(NVIC_ISER + irq / 32 * 4, 1u << irq % 32);
}

/* Writes each set and way of the data cache to one of the SCB_DC*SW registers. */
void armsdk_cache_sweep(uint32_t operation);

#endif
