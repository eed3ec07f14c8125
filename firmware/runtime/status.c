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
    case ARMSDK_BUSY:
        return "an inference is under way";
    case ARMSDK_ERROR_NOT_STARTED:
        return "no inference was started";
    case ARMSDK_ERROR_BUFFER:
        return "a buffer is misaligned, too small, overlapping or out of the NPU's reach";
    case ARMSDK_ERROR_FILE_DAMAGED:
        return "the file is damaged, or is no packed model";
    case ARMSDK_ERROR_FILE_VERSION:
        return "the packed model is in a later format";
    case ARMSDK_ERROR_MISSING_KERNEL:
        return "the packed model needs a kernel that this firmware lacks";
    case ARMSDK_ERROR_NO_ROOM:
        return "the packed model needs more memory";
    }
    return "unknown status";
}
