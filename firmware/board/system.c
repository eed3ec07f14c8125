/* From the reset handler to main, and the board's clocks. */
#include "armsdk/board.h"
#include "armsdk/cortex_m.h"
#include "board_config.h"
#ifdef BOARD_TIMING_ADAPTERS
#include "armsdk/timing_adapters.h"
#endif

#if defined(__ARM_FEATURE_MVE) && !BOARD_HAS_HELIUM
#error "This is being compiled for a CPU with Helium, which the board lacks. Set ARMSDK_CPU."
#endif

#define TICK_MS 10u
#define SYSTICK_ON 5u /* Enabled, on the CPU's clock. */
#define SYSTICK_INTERRUPT 2u
#define SYSTICK_WRAPPED_BIT 16
#define ICSR_CLEAR_SYSTICK (1u << 25)

#define CPACR_FPU_AND_HELIUM (0xFu << 20)
#define CPDLPSTATE_STOP_ONLY_THE_VECTOR_CLOCK (1u << 4)
#define CLIDR_INSTRUCTION_CACHE 1u
#define CLIDR_DATA_CACHE 2u
#define DEMCR_TRACE (1u << 24)
#define DWT_UNLOCK 0xC5ACCE55u
#define DWT_COUNT_CYCLES 1u

/* From the linker script. */
extern uint32_t __vectors_start[], __StackLimit[], __bss_start__[], __bss_end__[];
extern uint32_t __data_start__[], __data_end__[], __data_load[];
extern uint32_t __sram_weights_start[], __sram_weights_end[], __sram_weights_load[];
extern void (*const __init_array_start[])(void);
extern void (*const __init_array_end[])(void);

int main(void);

static uint32_t now_ms;

static void set_up_cpu(void) {
    write_register(SCB_VTOR, address_of(__vectors_start));
    set_register_bits(SCB_CPACR, CPACR_FPU_AND_HELIUM);
#if __ARM_ARCH >= 8
    __asm__ volatile("msr msplim, %0" ::"r"(__StackLimit));
#endif
#if BOARD_HAS_HELIUM
    /* From reset, an idle vector unit is powered off, and is slow to come back. */
    write_register(PWRMODCTL_CPDLPSTATE, CPDLPSTATE_STOP_ONLY_THE_VECTOR_CLOCK);
    set_register_bits(SCB_CCR, CCR_LOW_OVERHEAD_BRANCHES | CCR_BRANCH_PREDICTION);
#endif
    barrier();
}

static void enable_caches(void) {
    const uint32_t present = read_register(SCB_CLIDR);
    if (present & CLIDR_INSTRUCTION_CACHE) {
        write_register(SCB_ICIALLU, 0);
        barrier();
        set_register_bits(SCB_CCR, CCR_INSTRUCTION_CACHE);
    }
    /* A cache that is on already may hold the stack, which invalidating would lose. */
    if ((present & CLIDR_DATA_CACHE) && !(read_register(SCB_CCR) & CCR_DATA_CACHE)) {
        armsdk_cache_sweep(SCB_DCISW);
        barrier();
        set_register_bits(SCB_CCR, CCR_DATA_CACHE);
    }
    barrier();
}

/* Volatile, so that the compiler does not call the C library before memory is ready. */
static void copy_words(volatile uint32_t *to, const uint32_t *end, const uint32_t *from) {
    while (to < end) {
        *to++ = *from++;
    }
}

/* Arenas and state are left as they are: nothing reads them before writing them. */
static void set_up_memory(void) {
    copy_words(__data_start__, __data_end__, __data_load);
    copy_words(__sram_weights_start, __sram_weights_end, __sram_weights_load);
    for (volatile uint32_t *word = __bss_start__; word < __bss_end__; word++) {
        *word = 0;
    }
    barrier();
}

static void start_clocks(void) {
    write_register(SYST_RVR, BOARD_CPU_HZ / (1000 / TICK_MS) - 1);
    write_register(SYST_CVR, 0);
    write_register(SYST_CSR, SYSTICK_ON);
    set_register_bits(SCB_DEMCR, DEMCR_TRACE);
#if BOARD_HAS_DWT_LOCK
    write_register(DWT_LAR, DWT_UNLOCK);
#endif
    set_register_bits(DWT_CTRL, DWT_COUNT_CYCLES);
}

/* Apart from armsdk_start, so that no FPU instruction can come before the FPU is on. */
__attribute__((noinline)) static int run_application(void) {
    enable_caches();
    set_up_memory();
    start_clocks();
#ifdef BOARD_TIMING_ADAPTERS
    armsdk_set_timing_adapters();
#endif
    armsdk_uart_init();
    restore_interrupts(0);
    for (void (*const *constructor)(void) = __init_array_start; constructor < __init_array_end;
         constructor++) {
        (*constructor)();
    }
    return main();
}

void armsdk_start(void) {
    set_up_cpu();
    _exit(run_application());
}

__attribute__((noinline, used)) void _exit(int status) {
    armsdk_print("\004exit");
    armsdk_uart_put((uint8_t)status);
    for (;;) {
        wait_for_interrupt();
    }
}

uint32_t armsdk_time_ms(void) {
    now_ms += (read_register(SYST_CSR) >> SYSTICK_WRAPPED_BIT & 1u) * TICK_MS;
    return now_ms;
}

/* SysTick only ends the sleep. Its interrupt is withdrawn while still masked, and never taken. */
void armsdk_idle(void) {
    write_register(SYST_CSR, SYSTICK_ON | SYSTICK_INTERRUPT);
    wait_for_interrupt();
    write_register(SYST_CSR, SYSTICK_ON);
    barrier();
    write_register(SCB_ICSR, ICSR_CLEAR_SYSTICK);
    barrier();
}

uint32_t armsdk_cpu_cycles(void) {
    set_register_bits(SCB_DEMCR, DEMCR_TRACE); /* A debugger clears it as it disconnects. */
    return read_register(DWT_CYCCNT);
}

void armsdk_print(const char *text) {
    while (*text) {
        armsdk_uart_put((uint8_t)*text++);
    }
}
