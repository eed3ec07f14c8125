#include "frame.h"

#include "armsdk/board.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

uint32_t frame_crc(uint32_t crc, const uint8_t *data, uint32_t size) {
    static const uint32_t by_nibble[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc;
    for (uint32_t i = 0; i < size; i++) {
        crc ^= data[i];
        crc = by_nibble[crc & 15] ^ (crc >> 4);
        crc = by_nibble[crc & 15] ^ (crc >> 4);
    }
    return ~crc;
}

uint32_t frame_load_word(const uint8_t *place) {
    return place[0] | (uint32_t)place[1] << 8 | (uint32_t)place[2] << 16 | (uint32_t)place[3] << 24;
}

uint8_t *frame_store_word(uint8_t *place, uint32_t word) {
    for (int shift = 0; shift < 32; shift += 8) {
        *place++ = (uint8_t)(word >> shift);
    }
    return place;
}

static frame_result finish(const frame_parser *parser, frame *received) {
    const uint8_t *bytes = parser->bytes;
    if (parser->count == 0) {
        return FRAME_PENDING; /* Frames start with END as well, to cut off noise. */
    }
    if (parser->overflowed || parser->escaped ||
        parser->count < FRAME_HEADER_SIZE + FRAME_CRC_SIZE) {
        return FRAME_DAMAGED;
    }
    uint32_t checked = parser->count - FRAME_CRC_SIZE;
    if (frame_crc(0, bytes, checked) != frame_load_word(bytes + checked)) {
        return FRAME_DAMAGED;
    }
    received->version = bytes[0];
    received->kind = bytes[1];
    received->session = frame_load_word(bytes + 2);
    received->sequence = frame_load_word(bytes + 6);
    received->body = bytes + FRAME_HEADER_SIZE;
    received->size = checked - FRAME_HEADER_SIZE;
    return FRAME_WHOLE;
}

frame_result frame_parse(frame_parser *parser, uint8_t byte, frame *received) {
    if (byte == END) {
        frame_result result = finish(parser, received);
        parser->count = 0;
        parser->escaped = parser->overflowed = false;
        return result;
    }
    if (parser->escaped) {
        parser->escaped = false;
        byte = byte == ESCAPED_END ? END : byte == ESCAPED_ESCAPE ? ESCAPE : byte;
    } else if (byte == ESCAPE) {
        parser->escaped = true;
        return FRAME_PENDING;
    }
    if (parser->count < sizeof parser->bytes) {
        parser->bytes[parser->count++] = byte;
    } else {
        parser->overflowed = true;
    }
    return FRAME_PENDING;
}

static void send_escaped(const uint8_t *data, uint32_t size) {
    for (uint32_t i = 0; i < size; i++) {
        if (data[i] == END || data[i] == ESCAPE) {
            armsdk_uart_put(ESCAPE);
            armsdk_uart_put(data[i] == END ? ESCAPED_END : ESCAPED_ESCAPE);
        } else {
            armsdk_uart_put(data[i]);
        }
    }
}

void frame_send(const frame *message) {
    uint8_t header[FRAME_HEADER_SIZE] = {message->version, message->kind};
    frame_store_word(frame_store_word(header + 2, message->session), message->sequence);
    uint8_t crc[FRAME_CRC_SIZE];
    uint32_t header_crc = frame_crc(0, header, sizeof header);
    frame_store_word(crc, frame_crc(header_crc, message->body, message->size));

    armsdk_uart_put(END);
    send_escaped(header, sizeof header);
    send_escaped(message->body, message->size);
    send_escaped(crc, sizeof crc);
    armsdk_uart_put(END);
}
