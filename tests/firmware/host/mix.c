/* A CPU operator whose results depend on every byte that it reads. */
#include "armsdk_kernel.h"

armsdk_status armsdk_kernel_test_mix(const armsdk_call *call) {
    uint32_t state = 1;
    for (uint32_t i = 0; i < call->argument_count; i++) {
        const armsdk_tensor *input = call->arguments[i].as.tensor;
        for (uint32_t j = 0; j < input->size; j++) {
            state = (state * 31 + ((const uint8_t *)input->data)[j]) % 65521;
        }
    }
    for (uint32_t i = 0; i < call->output_count; i++) {
        for (uint32_t j = 0; j < call->outputs[i].size; j++) {
            state = (state * 31 + 7) % 65521;
            ((uint8_t *)call->outputs[i].data)[j] = (uint8_t)state;
        }
    }
    return ARMSDK_OK;
}
