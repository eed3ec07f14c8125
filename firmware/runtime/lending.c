#include "armsdk/lending.h"

#include <stddef.h>

#define LINE 32u

static bool overlap(const void *first, uint32_t size, const void *second, uint32_t other_size) {
    const uintptr_t a = (uintptr_t)first, b = (uintptr_t)second;
    return a < b + other_size && b < a + size;
}

static bool is_usable(const armsdk_lending *lending, const armsdk_port *port, armsdk_range buffer) {
    if ((uintptr_t)buffer.start % LINE != 0 || buffer.size < port->size) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        if (overlap(buffer.start, port->size, lending->arenas[i].start, lending->arenas[i].size)) {
            return false;
        }
    }
    if (!port->is_direct) {
        return true;
    }
    const armsdk_npu_memory *in = armsdk_npu_memory_of(lending->memories, buffer.start, port->size);
    return in != NULL && (in->is_writable || !port->is_output) &&
           !(in->is_external && lending->is_sram_only);
}

armsdk_status armsdk_place_ports(const armsdk_lending *lending, const armsdk_range *inputs,
                                 const armsdk_range *outputs, uint8_t **places) {
    const armsdk_port *ports = lending->ports;
    for (uint32_t i = 0; i < lending->count; i++) {
        const armsdk_range *list = ports[i].is_output ? outputs : inputs;
        const uint32_t index = ports[i].is_output ? i - lending->input_count : i;
        places[i] = list != NULL && list[index].start != NULL ? list[index].start : ports[i].own;
        if (places[i] == ports[i].own) {
            continue;
        }
        if (!is_usable(lending, &ports[i], list[index])) {
            return ARMSDK_ERROR_BUFFER;
        }
        for (uint32_t k = 0; k < i && ports[i].is_output; k++) {
            if (overlap(places[i], ports[i].size, places[k], ports[k].size)) {
                return ARMSDK_ERROR_BUFFER;
            }
        }
    }
    return ARMSDK_OK;
}

void armsdk_lend(armsdk_npu_ticket *ticket, uint32_t region, const armsdk_lending *lending,
                 const armsdk_port *port, void *place) {
    const armsdk_npu_memory *in = armsdk_npu_memory_of(lending->memories, place, port->size);
    const uint32_t selector = in != NULL && in->is_external ? 1 | ARMSDK_EXTERNAL_PORT : 1;
    const uint32_t lead = (uint32_t)((uintptr_t)place % LINE);
    /* The model's own place is in its scratch, whose cache lines the job looks after. */
    ticket->lent[region] = (armsdk_range){place, lead ? 0 : (port->size + LINE - 1) / LINE * LINE};
    ticket->lent_selectors |= (uint8_t)(selector << 2 * region);
    ticket->lent_outputs |= (uint8_t)((port->is_output && !lead) << region);
}
