#include "model.h"

int main(void) {
    return model_init() != ARMSDK_OK || model_run() != ARMSDK_OK;
}
