/* The test runner: serves the image's model to a host, one request at a time. */
#include <string.h>

#include "armsdk/board.h"
#include "armsdk/image.h"
#include "armsdk/npu.h"
#include "extras.h"
#include "frame.h"

enum { HELLO = 1, RESET, PREPARE, WRITE, RUN, READ, FACTS, PROFILE, TOTALS };
enum { REPLY = 0x80, REFUSED, FAULT, RESEND };

typedef enum { ACCEPTED, NO_SESSION, MALFORMED, OUT_OF_ORDER, INPUTS_DIFFER } refusal;

typedef enum { UNINITIALIZED, IDLE, TAKING_INPUTS, HOLDING_OUTPUTS } model_phase;

#define POISON 0xA5

static frame_parser parser;
static model_phase phase;
static uint32_t method;
static armsdk_range totals;

/* The answer to the latest request, kept in case that request comes again. Session 0 is none. */
static frame answer;
static uint8_t outcome[36];

static uint32_t crc_of(const armsdk_tensor *tensors, uint32_t count) {
    uint32_t crc = 0;
    for (uint32_t i = 0; i < count; i++) {
        crc = frame_crc(crc, tensors[i].data, tensors[i].size);
    }
    return crc;
}

/* The bytes of the tensor and offset that start a request's body, or NULL if they are not in it. */
static uint8_t *locate(const armsdk_tensor *tensors, uint32_t count, const uint8_t *body,
                       uint32_t size) {
    uint32_t index = frame_load_word(body);
    uint32_t offset = frame_load_word(body + 4);
    if (index >= count || offset > tensors[index].size || size > tensors[index].size - offset) {
        return NULL;
    }
    return (uint8_t *)tensors[index].data + offset;
}

static refusal answer_with(const uint8_t *body, uint32_t size) {
    answer.body = body;
    answer.size = size;
    return ACCEPTED;
}

static refusal answer_outcome(armsdk_status status, uint64_t npu_cycles, uint32_t cpu_cycles,
                              uint32_t outputs_crc) {
    const armsdk_npu_report *npu = armsdk_npu_last_report();
    uint8_t *next = frame_store_word(outcome, status);
    next = frame_store_word(next, npu->config);
    next = frame_store_word(next, npu->id);
    next = frame_store_word(next, npu->status);
    next = frame_store_word(next, npu->qread);
    next = frame_store_word(next, (uint32_t)npu_cycles);
    next = frame_store_word(next, (uint32_t)(npu_cycles >> 32));
    next = frame_store_word(next, cpu_cycles);
    frame_store_word(next, outputs_crc);
    return answer_with(outcome, sizeof outcome);
}

static refusal reset_model(const armsdk_model *model, const frame *request) {
    if (request->size != 4) {
        return MALFORMED;
    }
    armsdk_npu_set_timeout(frame_load_word(request->body));
    armsdk_status status = model->init();
    phase = status == ARMSDK_OK ? IDLE : UNINITIALIZED;
    return answer_outcome(status, 0, 0, 0);
}

/* Nothing that an earlier inference left behind can then pass for the result of this one. */
static refusal prepare(const frame *request) {
    const uint32_t wanted = request->size == 4 ? frame_load_word(request->body) : 0;
    if (wanted >= armsdk_image_method_count) {
        return MALFORMED;
    }
    method = wanted;
    const armsdk_model *model = armsdk_image_methods[method];
    for (uint32_t i = 0; i < sizeof model->arenas / sizeof *model->arenas; i++) {
        if (model->arenas[i].size > 0) {
            memset(model->arenas[i].start, POISON, model->arenas[i].size);
        }
    }
    phase = TAKING_INPUTS;
    return answer_with(NULL, 0);
}

static refusal write_input(const armsdk_model *model, const frame *request) {
    if (phase != TAKING_INPUTS) {
        return OUT_OF_ORDER;
    }
    if (request->size < 8) {
        return MALFORMED;
    }
    uint32_t size = request->size - 8;
    uint8_t *place = locate(model->inputs, model->input_count, request->body, size);
    if (place == NULL) {
        return MALFORMED;
    }
    memcpy(place, request->body + 8, size);
    return answer_with(NULL, 0);
}

static refusal run_model(const armsdk_model *model, const frame *request) {
    if (phase != TAKING_INPUTS) {
        return OUT_OF_ORDER;
    }
    if (request->size != 4) {
        return MALFORMED;
    }
    if (crc_of(model->inputs, model->input_count) != frame_load_word(request->body)) {
        return INPUTS_DIFFER;
    }
    uint64_t npu_start = armsdk_npu_cycles();
    uint32_t cpu_start = armsdk_cpu_cycles();
    armsdk_status status = model->run();
    uint32_t cpu_cycles = armsdk_cpu_cycles() - cpu_start;
    if (status != ARMSDK_OK) {
        phase = IDLE;
        return answer_outcome(status, 0, 0, 0);
    }
    phase = HOLDING_OUTPUTS;
    return answer_outcome(status, armsdk_npu_cycles() - npu_start, cpu_cycles,
                          crc_of(model->outputs, model->output_count));
}

static refusal read_result(const armsdk_tensor *results, uint32_t count, const frame *request) {
    if (phase != HOLDING_OUTPUTS) {
        return OUT_OF_ORDER;
    }
    if (request->size != 12) {
        return MALFORMED;
    }
    uint32_t size = frame_load_word(request->body + 8);
    const uint8_t *place = locate(results, count, request->body, size);
    return place == NULL ? MALFORMED : answer_with(place, size);
}

__attribute__((weak)) armsdk_range runner_facts(void) {
    return (armsdk_range){NULL, 0};
}

__attribute__((weak)) armsdk_range runner_profile(const uint8_t *event_words) {
    (void)event_words;
    return (armsdk_range){NULL, 0};
}

static refusal tell_facts(void) {
    const armsdk_range facts = runner_facts();
    return answer_with(facts.start, facts.size);
}

static refusal start_profile(const frame *request) {
    if (phase != TAKING_INPUTS) {
        return OUT_OF_ORDER;
    }
    if (request->size != 16) {
        return MALFORMED;
    }
    totals = runner_profile(request->body);
    return totals.size == 0 ? MALFORMED : answer_with(NULL, 0);
}

static refusal act_on(const frame *request) {
    const armsdk_model *model = armsdk_image_methods[method];
    if (phase == UNINITIALIZED && request->kind > RESET) {
        return NO_SESSION;
    }
    switch (request->kind) {
    case HELLO:
        phase = UNINITIALIZED;
        return answer_with(armsdk_image_hash, sizeof armsdk_image_hash);
    case RESET:
        return reset_model(model, request);
    case PREPARE:
        return prepare(request);
    case WRITE:
        return write_input(model, request);
    case RUN:
        return run_model(model, request);
    case READ:
        return read_result(model->outputs, model->output_count, request);
    case FACTS:
        return tell_facts();
    case PROFILE:
        return start_profile(request);
    case TOTALS:
        return read_result(&(armsdk_tensor){.data = totals.start, .size = totals.size}, 1, request);
    default:
        return MALFORMED;
    }
}

static void send_to(const frame *request, uint8_t kind, const uint8_t *body, uint32_t size) {
    const frame message = {FRAME_VERSION, kind, request->session, request->sequence, body, size};
    frame_send(&message);
}

static void ask_for_resend(void) {
    const frame nobody = {0};
    send_to(&nobody, RESEND, NULL, 0);
}

static void serve(const frame *request) {
    bool in_session = request->session == answer.session;
    if (request->version != FRAME_VERSION || request->session == 0 ||
        (!in_session && request->kind != HELLO)) {
        const uint8_t reason = request->version == FRAME_VERSION ? NO_SESSION : MALFORMED;
        send_to(request, REFUSED, &reason, 1);
        return;
    }
    if (in_session && request->sequence < answer.sequence) {
        return; /* The host has moved on. */
    }
    if (!in_session || request->sequence > answer.sequence) {
        answer.session = request->session;
        answer.sequence = request->sequence;
        refusal reason = act_on(request);
        answer.kind = reason == ACCEPTED ? REPLY : REFUSED;
        if (reason != ACCEPTED) {
            outcome[0] = (uint8_t)reason;
            answer_with(outcome, 1);
        }
    }
    send_to(request, answer.kind, answer.body, answer.size);
}

static frame next_request(void) {
    for (;;) {
        frame request;
        int byte = armsdk_uart_get(ARMSDK_FOREVER);
        frame_result result = byte < 0 ? FRAME_PENDING : frame_parse(&parser, byte, &request);
        if (result == FRAME_DAMAGED) {
            ask_for_resend();
        } else if (result == FRAME_WHOLE && request.kind < REPLY) { /* Not our own echo. */
            return request;
        }
    }
}

/* The fault may have damaged any variable, so this trusts none. It gives the host no results: it
 * has the open request sent again, and answers that and every later one with the fault. */
void armsdk_on_fault(const armsdk_fault_info *fault) {
    uint8_t body[sizeof armsdk_image_hash + 24];
    memcpy(body, armsdk_image_hash, sizeof armsdk_image_hash);
    uint8_t *next = frame_store_word(body + sizeof armsdk_image_hash, fault->exception);
    next = frame_store_word(next, fault->pc);
    next = frame_store_word(next, fault->lr);
    next = frame_store_word(next, fault->cfsr);
    next = frame_store_word(next, fault->hfsr);
    frame_store_word(next, fault->address);

    memset(&parser, 0, sizeof parser);
    ask_for_resend();
    for (;;) {
        frame request = next_request();
        send_to(&request, FAULT, body, sizeof body);
    }
}

int main(void) {
    ask_for_resend(); /* Whatever the host sent before this start is lost. */
    for (;;) {
        frame request = next_request();
        serve(&request);
    }
}
