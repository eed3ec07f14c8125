/* What the test runner needs of its board and of the NPU's driver, from Zephyr. */
#include <zephyr/drivers/uart.h>
#include <zephyr/fatal.h>
#include <zephyr/init.h>
#include <zephyr/kernel.h>

#include "armsdk/board.h"
#include "armsdk/ethos_u.h"
#include "armsdk/npu.h"
#include "armsdk/vendor.h"

static const struct device *const uart = DEVICE_DT_GET(DT_CHOSEN(zephyr_console));

static armsdk_npu_report report;
static uint64_t npu_cycles;

void armsdk_uart_put(uint8_t byte) {
    uart_poll_out(uart, byte);
}

/* The host repeats its request during a long inference. Some UARTs stop receiving after an
 * overrun, so every byte is read at once, and those that find no room are dropped. */
static uint8_t received[256];
static volatile uint8_t oldest, newest;

static void receive(const struct device *device, void *unused) {
    uint8_t byte;
    ARG_UNUSED(unused);
    (void)uart_irq_update(device); /* This and each read clear the UART's errors. */
    while (uart_fifo_read(device, &byte, 1) == 1) {
        if ((uint8_t)(newest + 1) != oldest) {
            received[newest++] = byte;
        }
    }
}

static int start_receiving(void) {
    const int status = uart_irq_callback_user_data_set(uart, receive, NULL);
    uart_irq_rx_enable(uart);
    return status;
}

SYS_INIT(start_receiving, APPLICATION, 0);

/* The runner asks again, so this need not wait. It also works in a fault handler. */
int armsdk_uart_get(uint32_t timeout_ms) {
    const unsigned int key = irq_lock();
    ARG_UNUSED(timeout_ms);
    receive(uart, NULL);
    const int byte = oldest == newest ? -1 : received[oldest++];
    irq_unlock(key);
    return byte;
}

uint32_t armsdk_cpu_cycles(void) {
    return k_cycle_get_32();
}

static uint32_t base_of(const struct ethosu_driver *driver) {
    return (uint32_t)(uintptr_t)driver->dev.reg;
}

/* The driver gives no NPU of another kind than it was built for, so then the board file tells. */
const armsdk_npu_report *armsdk_npu_last_report(void) {
    struct ethosu_driver *driver = armsdk_reserve_driver(ARMSDK_NPU_CONFIG);
    const uint32_t base = driver != NULL ? base_of(driver) : ARMSDK_NPU_BASE;
    report.config = read_register(base + NPU_CONFIG);
    report.id = read_register(base + NPU_ID);
    if (driver != NULL) {
        ethosu_release_driver(driver);
    }
    return &report;
}

/* Zephyr's driver has its limit compiled in: CONFIG_ARMSDK_NPU_TIMEOUT_MS. */
void armsdk_npu_set_timeout(uint32_t milliseconds) {
    ARG_UNUSED(milliseconds);
}

uint64_t armsdk_npu_cycles(void) {
    return npu_cycles;
}

#ifdef ARMSDK_PROFILE
#include "profile.h"

static volatile bool driver_was_told;

void __real_ethosu_irq_handler(struct ethosu_driver *driver);
void __wrap_ethosu_irq_handler(struct ethosu_driver *driver);

/* Arm's handler takes any interrupt for the end of the job, so it must see only one. */
void __wrap_ethosu_irq_handler(struct ethosu_driver *driver) {
    if (!profile_is_running()) {
        __real_ethosu_irq_handler(driver);
        return;
    }
    write_register(base_of(driver) + NPU_CMD, CMD_CLEAR_INTERRUPT);
    if (!is_at_work(profile_sample()) && !driver_was_told) {
        driver_was_told = true;
        __real_ethosu_irq_handler(driver);
    }
}

/* The RA8P1's handler clears a flag of its own after ours, which can swallow the next mark. The
 * NPU's line then stays up, and no interrupt follows. */
static void catch_up(struct k_timer *timer) {
    struct ethosu_driver *driver = k_timer_user_data_get(timer);
    const unsigned int key = irq_lock();
    if (read_register(base_of(driver) + NPU_STATUS) & STATUS_INTERRUPT) {
        __wrap_ethosu_irq_handler(driver);
    }
    irq_unlock(key);
}

static K_TIMER_DEFINE(watch, catch_up, NULL);
#endif

/* The driver resets the NPU, and with it the counters, before each job. */
void ethosu_inference_begin(struct ethosu_driver *driver, void *user_data) {
    ARG_UNUSED(user_data);
    start_cycle_counter(base_of(driver) + pmu_offset(report.config));
#ifdef ARMSDK_PROFILE
    driver_was_told = false;
    profile_arm(base_of(driver), report.config);
    if (profile_is_running()) {
        k_timer_user_data_set(&watch, driver);
        k_timer_start(&watch, K_MSEC(1), K_MSEC(1));
    }
#endif
}

void ethosu_inference_end(struct ethosu_driver *driver, void *user_data) {
    ARG_UNUSED(user_data);
#ifdef ARMSDK_PROFILE
    k_timer_stop(&watch);
#endif
    npu_cycles += read_cycle_counter(base_of(driver) + pmu_offset(report.config));
    report.status = read_register(base_of(driver) + NPU_STATUS);
    report.qread = read_register(base_of(driver) + NPU_QREAD);
}

/* Zephyr has cleared the fault's status registers by now. */
void k_sys_fatal_error_handler(unsigned int reason, const struct arch_esf *frame) {
    const armsdk_fault_info fault = {
        .exception = active_exception(),
        .pc = frame ? frame->basic.pc : 0,
        .lr = frame ? frame->basic.lr : 0,
    };
    ARG_UNUSED(reason);
    armsdk_on_fault(&fault);
}
