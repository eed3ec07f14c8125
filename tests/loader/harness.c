/* Runs the loader on the host. Each memory is an allocation of its exact size.
 *
 * harness run FILE...           loads and runs each, and prints its status and outputs
 * harness fuzz SEED COUNT FILE  damages the file, mends its checksum, and loads and runs that */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "armsdk/hooks.h"
#include "armsdk_loader.h"

#define ROOM (64u << 10)

static const armsdk_npu_target npu = {.config = 0x1807};
static const armsdk_npu_memory memories[] = {{0, UINT32_MAX, true, true}, {0, 0, false, false}};
static armsdk_model model;
static armsdk_loader loader;

uint32_t armsdk_npu_address(const void *memory) {
    (void)memory;
    return 0;
}

static void touch(const void *start, uint32_t size) {
    for (uint32_t i = 0; i < size; i += size - i > 64 ? 61 : 1) {
        (void)((const volatile uint8_t *)start)[i];
    }
}

void armsdk_cache_clean(const void *start, uint32_t size) {
    touch(start, size);
}

armsdk_status armsdk_npu_init(const armsdk_npu_target *target, uint32_t config, uint32_t id) {
    (void)target, (void)config;
    return id >> 28 == 1 ? ARMSDK_OK : ARMSDK_ERROR_NPU_MISMATCH;
}

/* It reaches all that an NPU may. */
armsdk_status armsdk_npu_poll(armsdk_npu_ticket *ticket, bool waits) {
    const armsdk_npu_job *job = &ticket->job;
    (void)waits;
    touch(job->payload, job->header_size + job->commands_size);
    for (int i = 0; i < ARMSDK_REGION_COUNT; i++) {
        touch(job->regions[i].start, job->regions[i].size);
        if ((i == ARMSDK_SCRATCH || i == ARMSDK_FAST_SCRATCH) && job->regions[i].size) {
            memset(job->regions[i].start, 3, job->regions[i].size);
        }
    }
    return ARMSDK_OK;
}

static const armsdk_step_kernel *find_kernel(uint32_t number) {
    const armsdk_step_kernel *kernel = armsdk_basic_kernel(number);
    kernel = kernel ? kernel : armsdk_arithmetic_kernel(number);
    return kernel ? kernel : armsdk_curve_kernel(number);
}

static armsdk_loader_setup setup = {&npu, memories, find_kernel, {0}, {0}, &model};

static void *allocate(size_t size) {
    void *memory;
    return posix_memalign(&memory, 32, size) == 0 ? memset(memory, 0, size) : NULL;
}

static armsdk_range read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    fseek(file, 0, SEEK_END);
    const uint32_t size = (uint32_t)ftell(file);
    void *data = allocate(size);
    rewind(file);
    if (fread(data, 1, size, file) != size || fclose(file) != 0) {
        abort();
    }
    return (armsdk_range){data, size};
}

static uint32_t crc(uint32_t sum, const uint8_t *data, uint32_t size) {
    static uint32_t table[256];
    for (uint32_t i = 0; table[255] == 0; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) {
            table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320u;
        }
    }
    for (sum = ~sum; size > 0; size--) {
        sum = sum >> 8 ^ table[(sum ^ *data++) & 255];
    }
    return ~sum;
}

/* Gives a checksum of the status, the outputs and the names. */
static uint32_t infer(void) {
    (void)armsdk_loader_reset(&loader);
    for (uint32_t i = 0; i < model.input_count; i++) {
        memset(model.inputs[i].data, 0, model.inputs[i].size);
    }
    uint32_t sum = armsdk_loader_start(&loader);
    sum = sum ? sum : (uint32_t)armsdk_loader_poll(&loader, true);
    for (uint32_t i = 0; i < model.output_count; i++) {
        sum = crc(sum, model.outputs[i].data, model.outputs[i].size);
    }
    const char *name = armsdk_loader_class_name(&loader, 1);
    return name ? sum + (uint32_t)strlen(name) : sum;
}

static uint32_t draw(void) {
    return (uint32_t)random();
}

static void damage(uint32_t *words, uint32_t count) {
    static const uint32_t edges[] = {0, 1, 4, 32, ROOM, 1u << 28, 2u << 28, 1u << 31, ~0u, ~3u};
    for (uint32_t changes = 1 + draw() % 3; changes > 0; changes--) {
        uint32_t *word = &words[draw() % count];
        const uint32_t choices[] = {*word ^ 1u << draw() % 32, *word + draw() % 65 - 32,
                                    *word + (draw() % 5 - 2) * 32, edges[draw() % 10],
                                    words[draw() % count]};
        *word = choices[draw() % 5];
    }
}

static int fuzz(armsdk_range good, uint32_t count) {
    uint32_t by_status[16] = {0};
    const uint32_t described = ((const armsdk_pack_header *)good.start)->sram_weights / 4;
    if (armsdk_load_file(&loader, &setup, good.start, good.size) != ARMSDK_OK) {
        return 2;
    }
    const uint32_t wanted = infer();
    while (count-- > 0) {
        const uint32_t size = draw() % 16 ? good.size : draw() % good.size;
        uint32_t *words = memcpy(allocate(size), good.start, size);
        if (size >= 16) {
            damage(words, size / 4 < described ? size / 4 : described);
            words[2] = size == good.size ? words[2] : size / 32 * 32;
            words[3] = words[2] >= 16 && words[2] <= size
                           ? crc(0, (uint8_t *)(words + 4), words[2] - 16)
                           : 0;
        }
        const armsdk_status status = armsdk_load_file(&loader, &setup, words, size);
        by_status[status]++;
        if (status == ARMSDK_OK || loader.layout.areas[0].start != good.start) {
            (void)infer();
            (void)armsdk_load_file(&loader, &setup, good.start, good.size);
        }
        free(words);
        if (infer() != wanted) {
            return 3;
        }
    }
    for (int i = 0; i < 16; i++) {
        printf("%u ", (unsigned)by_status[i]);
    }
    return 0;
}

int main(int count, char **arguments) {
    const bool fuzzes = strcmp(arguments[1], "fuzz") == 0;
    const uint32_t room = fuzzes ? ROOM : 4u << 20;
    setup.sram = (armsdk_range){allocate(room), room};
    setup.external = (armsdk_range){allocate(room), room};
    if (fuzzes) {
        srandom((unsigned)atoi(arguments[2]));
        return fuzz(read_file(arguments[4]), (uint32_t)atoi(arguments[3]));
    }
    for (int i = 2; i < count; i++) {
        const armsdk_range file = read_file(arguments[i]);
        if (armsdk_load_file(&loader, &setup, file.start, file.size) != ARMSDK_OK) {
            fprintf(stderr, "%s is refused\n", arguments[i]);
            return 1;
        }
        const armsdk_status status = armsdk_loader_start(&loader);
        putchar((int)(status ? status : armsdk_loader_poll(&loader, true)));
        for (uint32_t k = 0; k < model.output_count; k++) {
            fwrite(model.outputs[k].data, 1, model.outputs[k].size, stdout);
        }
    }
    return 0;
}
