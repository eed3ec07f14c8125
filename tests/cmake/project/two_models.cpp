#include <cstdio>

#include "add.h"
#include "armsdk/board.h"
#include "armsdk/npu.h"
#include "check.h"
#include "second_add.h"

static const struct Greeter {
    Greeter() {
        armsdk_print("constructed\n");
    }
} greeter;

int main() {
    CHECK(add_init() == ARMSDK_OK)
    CHECK(second_add_run() == ARMSDK_ERROR_NOT_INITIALIZED)
    CHECK(second_add_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    CHECK_SUM(second_add, 0.75f, 0.5f)
    CHECK(add_descriptor.arenas[0].start == second_add_descriptor.arenas[0].start)
    CHECK(armsdk_npu_last_report()->config == 0x1807)

    const armsdk_tensor &input = add_descriptor.inputs[1];
    CHECK(input.data == add_input_1() && input.dtype == ARMSDK_FLOAT32)
    CHECK(input.size == ADD_INPUT_1_COUNT * sizeof(float) && input.shape[input.rank - 1] == 1)
    std::printf("%s is %s\n", second_add_descriptor.name, armsdk_status_text(ARMSDK_OK));
}
