#include <stdio.h>

#include "check.h"
#include "on_alif.h"

int main(void) {
    CHECK(on_alif_init() == ARMSDK_OK)
    CHECK_SUM(on_alif, 0.25f, 0.5f)
    printf("%.2f\n", (double)*on_alif_output_0());
    return 0;
}
