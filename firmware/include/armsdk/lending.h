/* How generated models take the caller's buffers. Not for applications. */
#ifndef ARMSDK_LENDING_H
#define ARMSDK_LENDING_H

#include "armsdk/job.h"

typedef struct {
    void *own;
    uint32_t size; /* The least that a buffer must have. */
    bool is_output;
    bool is_direct; /* The NPU reads or writes the caller's buffer itself. */
} armsdk_port;

typedef struct {
    const armsdk_port *ports; /* The inputs, then the outputs. */
    uint32_t input_count, count;
    const armsdk_npu_memory *memories;
    bool is_sram_only; /* The driver cannot choose a buffer's port. */
    armsdk_range arenas[2];
} armsdk_lending;

/* Checks the buffers, and gives where each port is to be. Any list or start may be NULL. */
armsdk_status armsdk_place_ports(const armsdk_lending *lending, const armsdk_range *inputs,
                                 const armsdk_range *outputs, uint8_t **places);

/* Makes a port one of a ticket's regions. */
void armsdk_lend(armsdk_npu_ticket *ticket, uint32_t region, const armsdk_lending *lending,
                 const armsdk_port *port, void *place);

#endif
