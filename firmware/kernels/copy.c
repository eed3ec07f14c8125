#include "copy.h"

#include <string.h>

void armsdk_copy(const armsdk_walk *walk, armsdk_operands operands, uint32_t size) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, walk, operands) {
        memcpy((void *)cursor.at[0], cursor.at[1], size);
    }
}

void armsdk_reshape(const armsdk_walk *to, const armsdk_walk *from, armsdk_operands operands) {
    armsdk_cursor destination;
    armsdk_cursor source;
    armsdk_begin(&source, from, &operands[1]);
    ARMSDK_FOR_EACH(destination, to, operands) {
        armsdk_store(&destination, 0, armsdk_load(&source, 0));
        armsdk_next(&source);
    }
}
