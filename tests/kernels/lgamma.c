#include "armsdk_kernel.h"

armsdk_status armsdk_kernel_aten_lgamma(const armsdk_call *call) {
    const armsdk_tensor *input = call->arguments[0].as.tensor;
    if (input->dtype != ARMSDK_FLOAT32) {
        return ARMSDK_ERROR_KERNEL;
    }
    const float *in = input->data;
    float *out = call->outputs[0].data;
    for (uint32_t i = 0; i < input->size / sizeof(float); i++) {
        out[i] = (float)lgamma(in[i]);
    }
    return ARMSDK_OK;
}
