#include "hardware.h"
#include "armsdk/hooks.h"

uint32_t (*host_machine)(host_event event, uint32_t address, uint32_t value);

uint32_t armsdk_time_ms(void) {
    return host_machine(TIME, 0, 0);
}

void armsdk_npu_lock(void) {
    host_machine(LOCK, 0, 0);
}

void armsdk_npu_unlock(void) {
    host_machine(UNLOCK, 0, 0);
}
