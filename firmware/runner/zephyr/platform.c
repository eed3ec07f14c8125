/* What the test runner needs of its board and of the NPU's driver, from Zephyr. */
#include <zephyr/drivers/uart.h>
#include <zephyr/fatal.h>
#include <zephyr/kernel.h>

#include <ethosu_driver.h>

#include "armsdk/board.h"
#include "armsdk/ethos_u.h"
#include "armsdk/npu.h"

static const struct device *const uart = DEVICE_DT_GET(DT_CHOSEN(zephyr_console));

static armsdk_npu_report report;
static uint64_t npu_cycles;

void armsdk_uart_put(uint8_t byte) {
    uart_poll_out(uart, byte);
}

/* The runner asks again, so this need not wait. It also works in a fault handler. */
int armsdk_uart_get(uint32_t timeout_ms) {
    unsigned char byte;
    ARG_UNUSED(timeout_ms);
    return uart_poll_in(uart, &byte) == 0 ? byte : -1;
}

uint32_t armsdk_cpu_cycles(void) {
    return k_cycle_get_32();
}

static uint32_t base_of(const struct ethosu_driver *driver) {
    return (uint32_t)(uintptr_t)driver->dev.reg;
}

const armsdk_npu_report *armsdk_npu_last_report(void) {
    struct ethosu_driver *driver = ethosu_reserve_driver();
    report.config = read_register(base_of(driver) + NPU_CONFIG);
    report.id = read_register(base_of(driver) + NPU_ID);
    ethosu_release_driver(driver);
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
#endif

/* The driver resets the NPU, and with it the counters, before each job. */
void ethosu_inference_begin(struct ethosu_driver *driver, void *user_data) {
    ARG_UNUSED(user_data);
    start_cycle_counter(base_of(driver) + pmu_offset(report.config));
#ifdef ARMSDK_PROFILE
    driver_was_told = false;
    profile_arm(base_of(driver), report.config);
#endif
}

void ethosu_inference_end(struct ethosu_driver *driver, void *user_data) {
    ARG_UNUSED(user_data);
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
