/* The blocks that give the NPU's ports the speed of real memory on Arm's FVPs and FPGA images. */
#ifndef ARMSDK_TIMING_ADAPTERS_H
#define ARMSDK_TIMING_ADAPTERS_H

#include <stdbool.h>

void armsdk_set_timing_adapters(void);

/* Whether every adapter is of the known version, and holds its settings. */
bool armsdk_timing_adapters_are_set(void);

#endif
