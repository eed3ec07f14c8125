/* Checks and runs packed models, whose format is in docs/updates.md. Not for applications, which
 * call what armsdk_add_loader() generates. */
#ifndef ARMSDK_LOADER_H
#define ARMSDK_LOADER_H

#include "armsdk/job.h"
#include "walk.h"

#define ARMSDK_PACK_MAGIC 0x4B505341u /* "ASPK" */
#define ARMSDK_PACK_VERSION 1u
#define ARMSDK_MOST_PORTS 32
#define ARMSDK_MOST_RANK 8

/* What the top four bits of a place name. The others are an offset. */
enum {
    ARMSDK_IN_FILE,
    ARMSDK_SRAM_WEIGHTS,
    ARMSDK_SRAM_ARENA, /* The first that is writable. */
    ARMSDK_SRAM_STATE,
    ARMSDK_EXTERNAL_ARENA,
    ARMSDK_EXTERNAL_STATE,
    ARMSDK_AREA_COUNT
};

typedef struct {
    uint32_t magic, version, size, checksum;
    uint32_t config, id; /* Of the NPU, or 0 without one. */
    uint32_t area_sizes[ARMSDK_AREA_COUNT - 1];
    uint32_t sram_weights; /* The offset of what is copied there. */
    uint32_t input_count, output_count;
    uint32_t reset_step_count, step_count;
    uint32_t class_names, class_names_size;
    uint32_t for_host, for_host_size;
} armsdk_pack_header;

typedef struct {
    uint32_t place, dtype, rank;
    float scale;
    int32_t zero_point;
    uint32_t shape[ARMSDK_MOST_RANK];
    uint8_t dim_order[ARMSDK_MOST_RANK];
} armsdk_pack_port;

/* A step whose operands are known to lie inside their areas, at every point of its walk. */
typedef struct {
    armsdk_rows rows;
    const void *at[ARMSDK_MAX_OPERANDS];
    uint32_t units[ARMSDK_MAX_OPERANDS]; /* The bytes at each point. */
    const uint32_t *numbers;
} armsdk_step;

typedef struct {
    uint8_t written; /* How many operands, from the first. */
    uint8_t number_count;
    bool (*accepts)(const armsdk_step *step);
    armsdk_status (*run)(const armsdk_step *step);
} armsdk_step_kernel;

/* By its number in the format, or NULL if this firmware lacks it. Number 0 is a job of the NPU. */
typedef const armsdk_step_kernel *(*armsdk_kernel_finder)(uint32_t number);

typedef struct {
    const armsdk_npu_target *npu;
    const armsdk_npu_memory *memories;
    armsdk_kernel_finder find_kernel;
    armsdk_range sram, external;
    armsdk_model *model; /* Is given the ports and arenas of each file. */
} armsdk_loader_setup;

typedef struct {
    const armsdk_loader_setup *setup;
    armsdk_range areas[ARMSDK_AREA_COUNT];
    const uint32_t *next; /* The step to read. */
} armsdk_layout;

typedef struct {
    armsdk_layout layout;
    const uint32_t *reset_steps, *steps;
    uint32_t steps_left;
    bool is_started, has_ticket;
    armsdk_status outcome;
    armsdk_npu_ticket ticket;
    armsdk_tensor ports[ARMSDK_MOST_PORTS];
} armsdk_loader;

/* Unless the file passes every check, nothing changes. */
armsdk_status armsdk_load_file(armsdk_loader *loader, const armsdk_loader_setup *setup,
                               const void *file, uint32_t size);
armsdk_status armsdk_loader_init(armsdk_loader *loader);
armsdk_status armsdk_loader_reset(armsdk_loader *loader);
armsdk_status armsdk_loader_start(armsdk_loader *loader);
armsdk_status armsdk_loader_poll(armsdk_loader *loader, bool waits);
const char *armsdk_loader_class_name(const armsdk_loader *loader, uint32_t label);

/* The groups of kernels. */
const armsdk_step_kernel *armsdk_basic_kernel(uint32_t number);
const armsdk_step_kernel *armsdk_arithmetic_kernel(uint32_t number);
const armsdk_step_kernel *armsdk_curve_kernel(uint32_t number);

/* For kernels that set a real result from up to three operands of any type. */
typedef double (*armsdk_real_formula)(double a, double b, double c, uint32_t which);
bool armsdk_accepts_formula(const armsdk_step *step);
armsdk_status armsdk_apply_formula(const armsdk_step *step, armsdk_real_formula formula);

static inline bool armsdk_has_operands(const armsdk_step *step, uint32_t count) {
    return step->rows.outer.operand_count == count;
}

static inline uint8_t armsdk_dtype_of(const armsdk_step *step, int operand) {
    return step->rows.outer.dtypes[operand];
}

#endif
