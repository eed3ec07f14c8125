#include <stddef.h>

#include "armsdk/hooks.h"
#include "armsdk/job.h"

const armsdk_npu_memory *armsdk_npu_memory_of(const armsdk_npu_memory *memories, const void *start,
                                              uint32_t size) {
    const uint32_t address = armsdk_npu_address(start);
    for (; memories->size != 0; memories++) {
        if (size <= memories->size && address - memories->start <= memories->size - size) {
            return memories;
        }
    }
    return NULL;
}
