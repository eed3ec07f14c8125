#include "walk.h"

#include <math.h>
#include <string.h>

bool armsdk_begin(armsdk_cursor *cursor, const armsdk_walk *walk, armsdk_operands operands) {
    cursor->walk = walk;
    for (int i = 0; i < walk->operand_count; i++) {
        cursor->at[i] = operands[i];
    }
    for (int axis = 0; axis < walk->axis_count; axis++) {
        cursor->index[axis] = 0;
        if (walk->axes[axis * (walk->operand_count + 1)] == 0) {
            return false;
        }
    }
    return true;
}

bool armsdk_next(armsdk_cursor *cursor) {
    const int operand_count = cursor->walk->operand_count;
    for (int axis = cursor->walk->axis_count - 1; axis >= 0; axis--) {
        const int32_t *entry = &cursor->walk->axes[axis * (operand_count + 1)];
        const bool advances = cursor->index[axis] + 1 < entry[0];
        const int32_t steps = advances ? 1 : -cursor->index[axis];
        cursor->index[axis] += steps;
        for (int i = 0; i < operand_count; i++) {
            cursor->at[i] = armsdk_offset(cursor->at[i], steps * entry[i + 1]);
        }
        if (advances) {
            return true;
        }
    }
    return false;
}

/* C99 has no half-precision type. */
static float from_half(uint16_t half) {
    const uint32_t magnitude = half & 0x7FFFu;
    const uint32_t bits = (magnitude << 13) + (magnitude >= 0x7C00u ? 0x70000000u : 0x38000000u);
    float real = (float)magnitude * 0x1p-24f;
    if (magnitude >= 0x0400u) {
        memcpy(&real, &bits, sizeof real);
    }
    return half & 0x8000u ? -real : real;
}

static uint16_t to_half(float real) {
    const float magnitude = fabsf(real);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    if (!(magnitude < 65520.0f)) {
        bits = isnan(real) ? 0x7E00u : 0x7C00u;
    } else if (magnitude < 0x1p-14f) {
        bits = (uint32_t)nearbyintf(magnitude * 0x1p24f);
    } else {
        bits = (bits - 0x38000000u + 0x0FFFu + (bits >> 13 & 1u)) >> 13; /* Ties go to even. */
    }
    return (uint16_t)(signbit(real) ? bits | 0x8000u : bits);
}

armsdk_value armsdk_load_at(const void *element, uint8_t dtype) {
    switch (dtype) {
    case ARMSDK_FLOAT32:
        return (armsdk_value){.real = *(const float *)element};
    case ARMSDK_FLOAT16:
        return (armsdk_value){.real = from_half(*(const uint16_t *)element)};
    case ARMSDK_FLOAT64:
        return (armsdk_value){.real = *(const double *)element};
    case ARMSDK_INT8:
        return (armsdk_value){.integer = *(const int8_t *)element};
    case ARMSDK_INT16:
        return (armsdk_value){.integer = *(const int16_t *)element};
    case ARMSDK_UINT16:
        return (armsdk_value){.integer = *(const uint16_t *)element};
    case ARMSDK_INT32:
        return (armsdk_value){.integer = *(const int32_t *)element};
    case ARMSDK_INT64:
        return (armsdk_value){.integer = *(const int64_t *)element};
    case ARMSDK_BOOL:
        return (armsdk_value){.integer = *(const uint8_t *)element != 0};
    default:
        return (armsdk_value){.integer = *(const uint8_t *)element};
    }
}

void armsdk_store_at(const void *element, uint8_t dtype, armsdk_value value) {
    switch (dtype) {
    case ARMSDK_FLOAT32:
        *(float *)element = (float)value.real;
        break;
    case ARMSDK_FLOAT16:
        *(uint16_t *)element = to_half((float)value.real);
        break;
    case ARMSDK_FLOAT64:
        *(double *)element = value.real;
        break;
    case ARMSDK_INT16:
    case ARMSDK_UINT16:
        *(uint16_t *)element = (uint16_t)value.integer;
        break;
    case ARMSDK_INT32:
        *(uint32_t *)element = (uint32_t)value.integer;
        break;
    case ARMSDK_INT64:
        *(int64_t *)element = value.integer;
        break;
    case ARMSDK_BOOL:
        *(uint8_t *)element = value.integer != 0;
        break;
    default:
        *(uint8_t *)element = (uint8_t)value.integer;
        break;
    }
}

bool armsdk_greater(armsdk_value a, armsdk_value b, uint8_t dtype) {
    if (armsdk_is_real(dtype)) {
        return a.real > b.real || (isnan(a.real) && !isnan(b.real));
    }
    return a.integer > b.integer;
}
