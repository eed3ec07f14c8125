/* The test runner as a coroutine in a library, so that a test can step it in simulated time. */
#include <ucontext.h>

#define main runner_main
#include "runner.c" /* Its source, to reach the variables that a restart clears. */
#undef main

static ucontext_t test, device;
static char stack[1 << 16];
static const uint8_t *incoming;
static uint32_t incoming_count;
static uint32_t sent_count;
uint8_t sent[1 << 20];

void armsdk_uart_put(uint8_t byte) {
    sent[sent_count++] = byte;
}

int armsdk_uart_get(uint32_t timeout_ms) {
    (void)timeout_ms;
    while (incoming_count == 0) {
        swapcontext(&device, &test);
    }
    incoming_count--;
    return *incoming++;
}

static void boot(void) {
    runner_main();
}

void restart(void) {
    memset(&parser, 0, sizeof parser);
    memset(&answer, 0, sizeof answer);
    phase = UNINITIALIZED;
    getcontext(&device);
    device.uc_stack.ss_sp = stack;
    device.uc_stack.ss_size = sizeof stack;
    makecontext(&device, boot, 0);
}

/* Runs until these bytes are used up, and returns how many it put into `sent`. */
uint32_t feed(const uint8_t *data, uint32_t count) {
    incoming = data;
    incoming_count = count;
    sent_count = 0;
    swapcontext(&test, &device);
    return sent_count;
}
