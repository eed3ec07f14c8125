#include "armsdk/model.h"

const char *armsdk_status_text(armsdk_status status) {
    switch (status) {
    case ARMSDK_OK:
        return "ok";
    case ARMSDK_ERROR_NOT_INITIALIZED:
        return "the model is not initialized";
    case ARMSDK_ERROR_NPU_MISMATCH:
        return "the model was compiled for another NPU";
    case ARMSDK_ERROR_NPU_RESET:
        return "the NPU did not reset";
    case ARMSDK_ERROR_NPU_FAULT:
        return "the NPU reported an error";
    case ARMSDK_ERROR_NPU_TIMEOUT:
        return "the NPU timed out";
    case ARMSDK_ERROR_KERNEL:
        return "a CPU operator refused its data";
    }
    return "unknown status";
}
