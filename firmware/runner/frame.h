/* Frames on the UART: SLIP around a header, a body and a CRC-32. */
#ifndef ARMSDK_FRAME_H
#define ARMSDK_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define FRAME_VERSION 1
#define FRAME_HEADER_SIZE 10u
#define FRAME_CRC_SIZE 4u
#define FRAME_MAX_BODY 520u /* Of a request. Replies are sent from where their bytes lie. */

typedef struct {
    uint8_t version;
    uint8_t kind;
    uint32_t session;
    uint32_t sequence;
    const uint8_t *body;
    uint32_t size;
} frame;

/* All zeros is its starting state. */
typedef struct {
    uint8_t bytes[FRAME_HEADER_SIZE + FRAME_MAX_BODY + FRAME_CRC_SIZE];
    uint32_t count;
    bool escaped;
    bool overflowed;
} frame_parser;

typedef enum { FRAME_PENDING, FRAME_WHOLE, FRAME_DAMAGED } frame_result;

/* After FRAME_WHOLE, `received` points into the parser until the next call. */
frame_result frame_parse(frame_parser *parser, uint8_t byte, frame *received);

void frame_send(const frame *message);

/* zlib's CRC-32: start with zero, and pass the result in to continue. */
uint32_t frame_crc(uint32_t crc, const uint8_t *data, uint32_t size);

/* Little-endian, at any alignment. Storing returns the place after the word. */
uint32_t frame_load_word(const uint8_t *place);
uint8_t *frame_store_word(uint8_t *place, uint32_t word);

#endif
