#include "armsdk_loader.h"

#include <stddef.h>
#include <string.h>

#include "armsdk/hooks.h"

#define LINE 32u
#define OFFSET_BITS 28
#define MOST_BYTES (1u << OFFSET_BITS)
#define SAME_KIND_OF_NPU 0xF00000FFu

/* The operands of a job. */
enum { SCRATCH, FAST_SCRATCH, WEIGHTS, RESIDENT, PAYLOAD, JOB_OPERANDS };

static const armsdk_pack_header *header_of(const armsdk_layout *layout) {
    return layout->areas[ARMSDK_IN_FILE].start;
}

/* zlib's CRC-32, four bits at a time. */
static uint32_t checksum(const uint8_t *data, uint32_t size) {
    static const uint32_t table[16] = {0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC,
                                       0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
                                       0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
                                       0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
    uint32_t crc = ~0u;
    while (size-- > 0) {
        crc ^= *data++;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

/* Zero for a type that kernels do not know. */
static uint32_t size_of(uint32_t dtype) {
    static const uint8_t sizes[] = {1, 1, 2, 4, 8, 2, 4, 8, 0, 0, 0, 1};
    return dtype < sizeof sizes ? sizes[dtype] : dtype == ARMSDK_UINT16 ? 2 : 0;
}

/* NULL unless the bytes from `low` to `high` around a place lie inside its area. */
static uint8_t *locate(const armsdk_layout *layout, uint32_t place, int64_t low, int64_t high) {
    const uint32_t area = place >> OFFSET_BITS, offset = place % MOST_BYTES;
    if (area >= ARMSDK_AREA_COUNT || offset + low < 0 || offset + high > layout->areas[area].size) {
        return NULL;
    }
    return (uint8_t *)layout->areas[area].start + offset;
}

static bool is_writable(uint32_t place) {
    return place >> OFFSET_BITS >= ARMSDK_SRAM_ARENA;
}

/* The next words of the file, or NULL past its end. */
static const uint32_t *take(armsdk_layout *layout, uint32_t count) {
    const uint32_t *words = layout->next;
    const size_t used = (size_t)((const uint8_t *)words - (const uint8_t *)header_of(layout));
    if (count > (layout->areas[ARMSDK_IN_FILE].size - used) / 4) {
        return NULL;
    }
    layout->next += count;
    return words;
}

static armsdk_status read_job(const armsdk_layout *layout, const armsdk_step *step,
                              armsdk_npu_job *job) {
    static const uint8_t regions[] = {ARMSDK_SCRATCH, ARMSDK_FAST_SCRATCH, ARMSDK_WEIGHTS,
                                      ARMSDK_RESIDENT, ARMSDK_REGION_COUNT};
    const uint32_t header_size = step->numbers[0];
    uint32_t selectors = step->numbers[1] & 0x155u; /* The ports are for the board to say. */
    if (!armsdk_has_operands(step, JOB_OPERANDS) || header_size > step->units[PAYLOAD] ||
        header_of(layout)->config == 0) {
        return ARMSDK_ERROR_FILE_DAMAGED;
    }
    for (int i = 0; i < JOB_OPERANDS; i++) {
        const uint32_t size = step->units[i];
        const uintptr_t at = (uintptr_t)step->at[i];
        if (i <= FAST_SCRATCH ? (at | size) % LINE : (at + (i == PAYLOAD) * header_size) % 16) {
            return ARMSDK_ERROR_FILE_DAMAGED;
        }
        if (i != PAYLOAD) {
            job->regions[regions[i]] = (armsdk_range){size ? (void *)at : NULL, size};
        }
        if (size != 0) {
            const armsdk_npu_memory *in =
                armsdk_npu_memory_of(layout->setup->memories, step->at[i], size);
            if (in == NULL || (i <= FAST_SCRATCH && !in->is_writable)) {
                return ARMSDK_ERROR_BUFFER;
            }
            selectors |= in->is_external * ARMSDK_EXTERNAL_PORT << 2 * regions[i];
        }
    }
    job->npu = layout->setup->npu;
    job->payload = step->at[PAYLOAD];
    job->header_size = header_size;
    job->commands_size = step->units[PAYLOAD] - header_size;
    job->results = &job->regions[ARMSDK_SCRATCH];
    job->result_count = 1 + (step->units[FAST_SCRATCH] != 0);
    job->regioncfg = (uint8_t)selectors;
    job->qconfig = (uint8_t)(selectors >> 8);
    return ARMSDK_OK;
}

/* Checks the next step. Gives its kernel, or NULL and its job. */
static armsdk_status read_step(armsdk_layout *layout, armsdk_step *step,
                               const armsdk_step_kernel **found, armsdk_npu_job *job) {
    static const armsdk_step_kernel for_npu = {.written = 2, .number_count = 2};
    const uint8_t *head = (const uint8_t *)take(layout, 1);
    if (head == NULL) {
        return ARMSDK_ERROR_FILE_DAMAGED;
    }
    const uint32_t count = head[1], outer = head[2], rank = outer + head[3];
    const armsdk_step_kernel *kernel = head[0] ? layout->setup->find_kernel(head[0]) : &for_npu;
    if (kernel == NULL) {
        return ARMSDK_ERROR_MISSING_KERNEL;
    }
    const uint32_t *operand = take(layout, 3 * count + rank * (count + 1) + kernel->number_count);
    if (operand == NULL || count > ARMSDK_MAX_OPERANDS || rank > ARMSDK_MAX_AXES) {
        return ARMSDK_ERROR_FILE_DAMAGED;
    }
    const int32_t *axes = (const int32_t *)operand + 3 * count;
    armsdk_rows *rows = &step->rows;
    *rows = (armsdk_rows){.outer = {(uint8_t)outer, (uint8_t)count, {0}, axes}, .length = 1};
    for (uint32_t axis = 0, points = 1; axis < rank; axis++) {
        const uint32_t length = (uint32_t)axes[axis * (count + 1)];
        if (length == 0 || length > MOST_BYTES / points) {
            return ARMSDK_ERROR_FILE_DAMAGED;
        }
        points *= length;
        rows->length *= axis < outer ? 1 : (int32_t)length;
    }
    for (uint32_t i = 0; i < count; i++, operand += 3) {
        const uint32_t place = operand[0], item = size_of(operand[1]), unit = operand[2];
        int64_t reach[2] = {unit, 0};
        uint32_t low_bits = place;
        for (const int32_t *axis = axes; axis < axes + rank * (count + 1); axis += count + 1) {
            reach[axis[1 + i] < 0] += (int64_t)(axis[0] - 1) * axis[1 + i];
            low_bits |= (uint32_t)axis[1 + i];
        }
        step->at[i] = locate(layout, place, reach[1], reach[0]);
        step->units[i] = unit;
        rows->outer.dtypes[i] = (uint8_t)operand[1];
        if (step->at[i] == NULL || item == 0 || low_bits % item || (unit < item && head[0]) ||
            (i < kernel->written && unit != 0 && !is_writable(place))) {
            return ARMSDK_ERROR_FILE_DAMAGED;
        }
    }
    rows->inner = rows->outer;
    rows->inner.axis_count = head[3];
    rows->inner.axes += outer * (count + 1);
    step->numbers = (const uint32_t *)axes + rank * (count + 1);
    *found = head[0] ? kernel : NULL;
    if (head[0] == 0) {
        return read_job(layout, step, job);
    }
    return kernel->accepts(step) ? ARMSDK_OK : ARMSDK_ERROR_FILE_DAMAGED;
}

static bool read_port(armsdk_layout *layout, bool is_input, armsdk_tensor *tensor) {
    const armsdk_pack_port *port = (const void *)take(layout, sizeof *port / 4);
    if (port == NULL || port->rank > ARMSDK_MOST_RANK) {
        return false;
    }
    const uint32_t item = size_of(port->dtype);
    uint32_t size = item, axes = 0;
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        const uint64_t longer = (uint64_t)size * port->shape[axis];
        size = longer > MOST_BYTES ? MOST_BYTES + 1 : (uint32_t)longer;
        axes |= port->dim_order[axis] < ARMSDK_MOST_RANK ? 1u << port->dim_order[axis] : 0;
    }
    *tensor = (armsdk_tensor){locate(layout, port->place, 0, size),
                              size,
                              (armsdk_dtype)port->dtype,
                              port->rank,
                              port->shape,
                              port->dim_order,
                              port->scale,
                              port->zero_point};
    return tensor->data != NULL && item != 0 && port->place % item == 0 &&
           axes + 1 == 1u << port->rank && (is_writable(port->place) || !is_input);
}

static armsdk_status lay_out(armsdk_layout *layout, const void *file, uint32_t size) {
    const armsdk_pack_header *header = file;
    const uint32_t covered = offsetof(armsdk_pack_header, config);
    if (file == NULL || (uintptr_t)file % LINE != 0) {
        return ARMSDK_ERROR_BUFFER;
    }
    if (size < sizeof *header || header->magic != ARMSDK_PACK_MAGIC || header->size > size ||
        header->size < sizeof *header || header->size % LINE != 0 ||
        checksum((const uint8_t *)file + covered, header->size - covered) != header->checksum) {
        return ARMSDK_ERROR_FILE_DAMAGED;
    }
    if (header->version != ARMSDK_PACK_VERSION) {
        return ARMSDK_ERROR_FILE_VERSION;
    }
    if (header->config && (header->config ^ layout->setup->npu->config) & SAME_KIND_OF_NPU) {
        return ARMSDK_ERROR_NPU_MISMATCH;
    }
    layout->areas[ARMSDK_IN_FILE] = (armsdk_range){(void *)file, header->size};
    layout->next = (const uint32_t *)(header + 1);
    armsdk_range room = layout->setup->sram;
    for (int area = ARMSDK_SRAM_WEIGHTS; area < ARMSDK_AREA_COUNT; area++) {
        const uint32_t needed = header->area_sizes[area - 1];
        room = area == ARMSDK_EXTERNAL_ARENA ? layout->setup->external : room;
        if (needed > room.size || needed % LINE != 0) {
            return needed % LINE != 0 ? ARMSDK_ERROR_FILE_DAMAGED : ARMSDK_ERROR_NO_ROOM;
        }
        layout->areas[area] = (armsdk_range){room.start, needed};
        room = (armsdk_range){(uint8_t *)room.start + needed, room.size - needed};
    }
    const uint8_t *names = locate(layout, header->class_names, 0, header->class_names_size);
    const bool is_sound =
        (header->sram_weights | header->class_names) < MOST_BYTES && names != NULL &&
        (header->class_names_size == 0 || names[header->class_names_size - 1] == 0) &&
        locate(layout, header->sram_weights, 0, header->area_sizes[0]) != NULL &&
        header->input_count <= ARMSDK_MOST_PORTS &&
        header->output_count <= ARMSDK_MOST_PORTS - header->input_count;
    return is_sound ? ARMSDK_OK : ARMSDK_ERROR_FILE_DAMAGED;
}

/* Without `ports`, it only checks them. */
static bool read_ports(armsdk_layout *layout, armsdk_tensor *ports) {
    const armsdk_pack_header *header = header_of(layout);
    armsdk_tensor unused;
    for (uint32_t i = 0; i < header->input_count + header->output_count; i++) {
        if (!read_port(layout, i < header->input_count, ports ? &ports[i] : &unused)) {
            return false;
        }
    }
    return true;
}

/* The steps of a reset are for the CPU alone. */
static armsdk_status go_through(armsdk_layout *layout, uint32_t count, bool resets, bool runs) {
    armsdk_status status = ARMSDK_OK;
    while (count-- > 0 && status == ARMSDK_OK) {
        const armsdk_step_kernel *kernel;
        armsdk_step step;
        armsdk_npu_job job;
        status = read_step(layout, &step, &kernel, &job);
        if (status == ARMSDK_OK && resets) {
            status = !kernel ? ARMSDK_ERROR_FILE_DAMAGED : runs ? kernel->run(&step) : ARMSDK_OK;
        }
    }
    return status;
}

static armsdk_status init_npu(const armsdk_layout *layout) {
    const armsdk_pack_header *header = header_of(layout);
    return header->config ? armsdk_npu_init(layout->setup->npu, header->config, header->id)
                          : ARMSDK_OK;
}

static armsdk_status readiness(const armsdk_loader *loader) {
    return !loader->steps       ? ARMSDK_ERROR_NOT_INITIALIZED
           : loader->is_started ? ARMSDK_BUSY
                                : ARMSDK_OK;
}

armsdk_status armsdk_load_file(armsdk_loader *loader, const armsdk_loader_setup *setup,
                               const void *file, uint32_t size) {
    const armsdk_pack_header *header = file;
    armsdk_layout layout = {.setup = setup};
    armsdk_status status = loader->is_started ? ARMSDK_BUSY : lay_out(&layout, file, size);
    if (status != ARMSDK_OK || !read_ports(&layout, NULL)) {
        return status != ARMSDK_OK ? status : ARMSDK_ERROR_FILE_DAMAGED;
    }
    const uint32_t *reset_steps = layout.next;
    status = go_through(&layout, header->reset_step_count, true, false);
    const uint32_t *steps = layout.next;
    status = status ? status : go_through(&layout, header->step_count, false, false);
    status = status ? status : init_npu(&layout);
    if (status != ARMSDK_OK) {
        return status;
    }

    layout.next = (const uint32_t *)(header + 1);
    (void)read_ports(&layout, loader->ports);
    loader->layout = layout;
    loader->reset_steps = reset_steps;
    loader->steps = steps;
    loader->outcome = ARMSDK_ERROR_NOT_STARTED;
    armsdk_model *model = setup->model;
    model->input_count = header->input_count;
    model->output_count = header->output_count;
    model->inputs = loader->ports;
    model->outputs = loader->ports + header->input_count;
    model->arenas[0] = layout.areas[ARMSDK_SRAM_ARENA];
    model->arenas[1] = layout.areas[ARMSDK_EXTERNAL_ARENA];
    const armsdk_range copy = layout.areas[ARMSDK_SRAM_WEIGHTS];
    memcpy(copy.start, (const uint8_t *)file + header->sram_weights, copy.size);
    armsdk_cache_clean(copy.start, copy.size);
    armsdk_cache_clean(file, header->size); /* The CPU may have put it there. */
    return armsdk_loader_reset(loader);
}

armsdk_status armsdk_loader_init(armsdk_loader *loader) {
    const armsdk_status status = armsdk_loader_reset(loader);
    return status ? status : init_npu(&loader->layout);
}

armsdk_status armsdk_loader_reset(armsdk_loader *loader) {
    armsdk_layout *layout = &loader->layout;
    const armsdk_status status = readiness(loader);
    if (status != ARMSDK_OK) {
        return status;
    }
    for (int area = ARMSDK_SRAM_STATE; area < ARMSDK_AREA_COUNT; area += 2) {
        memset(layout->areas[area].start, 0, layout->areas[area].size);
    }
    layout->next = loader->reset_steps;
    return go_through(layout, header_of(layout)->reset_step_count, true, true);
}

static armsdk_status advance(armsdk_loader *loader, bool waits) {
    armsdk_status status = ARMSDK_OK;
    while (status == ARMSDK_OK && (loader->has_ticket || loader->steps_left > 0)) {
        if (loader->has_ticket) {
            status = armsdk_npu_poll(&loader->ticket, waits);
            loader->has_ticket = status == ARMSDK_BUSY;
            continue;
        }
        const armsdk_step_kernel *kernel;
        armsdk_step step;
        loader->steps_left--;
        memset(&loader->ticket, 0, sizeof loader->ticket);
        status = read_step(&loader->layout, &step, &kernel, &loader->ticket.job);
        if (status == ARMSDK_OK) {
            loader->has_ticket = kernel == NULL;
            status = kernel ? kernel->run(&step) : ARMSDK_OK;
        }
    }
    return status;
}

armsdk_status armsdk_loader_start(armsdk_loader *loader) {
    armsdk_status status = readiness(loader);
    if (status == ARMSDK_OK) {
        loader->layout.next = loader->steps;
        loader->steps_left = header_of(&loader->layout)->step_count;
        loader->outcome = advance(loader, false);
        status = loader->outcome == ARMSDK_BUSY ? ARMSDK_OK : loader->outcome;
        loader->is_started = status == ARMSDK_OK;
    }
    return status;
}

armsdk_status armsdk_loader_poll(armsdk_loader *loader, bool waits) {
    if (loader->is_started) {
        loader->outcome = advance(loader, waits);
        loader->is_started = loader->outcome == ARMSDK_BUSY;
    }
    return loader->steps ? loader->outcome : ARMSDK_ERROR_NOT_INITIALIZED;
}

const char *armsdk_loader_class_name(const armsdk_loader *loader, uint32_t label) {
    const armsdk_pack_header *header = header_of(&loader->layout);
    const char *text = (const char *)header;
    for (uint32_t i = 0; header != NULL && i < header->class_names_size; i++) {
        if (label == 0) {
            return text + header->class_names + i;
        }
        label -= text[header->class_names + i] == 0;
    }
    return NULL;
}
