#include "kws.h"

ARMSDK_IN_RAM("sram.mine") uint8_t my_arena[KWS_SRAM_ARENA_SIZE];
