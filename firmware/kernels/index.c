#include "index.h"

#include <string.h>

#include "arithmetic.h"

enum { DENSE, TABLE, FIRST_INDEX };

static void add_to(const void *element, uint8_t dtype, armsdk_value value) {
    const armsdk_value old = armsdk_load_at(element, dtype);
    if (armsdk_is_real(dtype)) {
        value.real += old.real;
    } else {
        value.integer = armsdk_add(value.integer, old.integer);
    }
    armsdk_store_at(element, dtype, value);
}

armsdk_status armsdk_index(const armsdk_walk *walk, armsdk_operands operands,
                           const armsdk_indexing *indexing) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, walk, operands) {
        const void *entry = cursor.at[TABLE];
        const int32_t *axis = indexing->axes;
        for (int i = FIRST_INDEX; i < walk->operand_count; i++, axis += 2) {
            int64_t index = armsdk_load(&cursor, i).integer;
            if (index < 0 && indexing->from_end) {
                index += axis[0];
            }
            if (index < 0 || index >= axis[0]) {
                return ARMSDK_ERROR_KERNEL;
            }
            entry = armsdk_offset(entry, (int32_t)index * axis[1]);
        }
        if (indexing->mode == ARMSDK_GATHER) {
            memcpy((void *)cursor.at[DENSE], entry, indexing->size);
        } else if (indexing->mode == ARMSDK_SCATTER) {
            memcpy((void *)entry, cursor.at[DENSE], indexing->size);
        } else {
            add_to(entry, walk->dtypes[TABLE], armsdk_load(&cursor, DENSE));
        }
    }
    return ARMSDK_OK;
}
