#include "armsdk/answers.h"

uint32_t armsdk_top_k(const armsdk_tensor *scores, armsdk_class *best, uint32_t k) {
    const armsdk_dtype type = scores->dtype;
    if (k == 0 || (type > ARMSDK_INT16 && type != ARMSDK_FLOAT32)) {
        return 0;
    }
    const uint32_t classes = scores->size / (type == ARMSDK_FLOAT32 ? 4
                                             : type == ARMSDK_INT16 ? 2
                                                                    : 1);
    uint32_t count = 0;
    for (uint32_t label = 0; label < classes; label++) {
        float score = type == ARMSDK_UINT8   ? ((const uint8_t *)scores->data)[label]
                      : type == ARMSDK_INT8  ? ((const int8_t *)scores->data)[label]
                      : type == ARMSDK_INT16 ? ((const int16_t *)scores->data)[label]
                                             : ((const float *)scores->data)[label];
        score = scores->scale > 0 ? (score - (float)scores->zero_point) * scores->scale : score;
        if (count == k && !(score > best[k - 1].score)) {
            continue;
        }
        uint32_t place = count == k ? k - 1 : count++;
        for (; place > 0 && score > best[place - 1].score; place--) {
            best[place] = best[place - 1];
        }
        best[place] = (armsdk_class){label, score};
    }
    return count;
}
