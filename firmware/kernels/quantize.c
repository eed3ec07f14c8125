#include "quantize.h"

#include "armsdk/compiler.h"

#if ARMSDK_HELIUM && ARMSDK_HAS_GNU_ASSEMBLY
#include <arm_mve.h>

/* The loops are assembly because their length is the cost of a float input, and GCC passes the
 * results of vld2q and vld4q through the stack.
 *
 * The zero point is added as a float, so that NaN reaches the conversion, which makes it 0.
 * Converting to fixed point saturates the code into the top bits of its lane. */
#define TO_CODES(q, fraction_bits)                                                                 \
    "vmul.f32 " q ", " q ", %[factor]\n"                                                           \
    "vrintn.f32 " q ", " q "\n"                                                                    \
    "vadd.f32 " q ", " q ", %[zero_point]\n"                                                       \
    "vcvt.s32.f32 " q ", " q ", #" fraction_bits "\n"

#define TO_INTEGERS(q)                                                                             \
    "vmul.f32 " q ", " q ", %[factor]\n"                                                           \
    "vcvtn.s32.f32 " q ", " q "\n"

/* Element 4 * i + j goes to lane i of register j. */
#define LOAD_16                                                                                    \
    "vld40.32 {q0, q1, q2, q3}, [%[in]]\n"                                                         \
    "vld41.32 {q0, q1, q2, q3}, [%[in]]\n"                                                         \
    "vld42.32 {q0, q1, q2, q3}, [%[in]]\n"                                                         \
    "vld43.32 {q0, q1, q2, q3}, [%[in]]!\n"
#endif

void armsdk_quantize_int8(const armsdk_quantization *q, int8_t *out, const float *in,
                          uint32_t count) {
#if ARMSDK_HELIUM && ARMSDK_HAS_GNU_ASSEMBLY
    /* clang-format off */
    __asm__ volatile("wls lr, %[blocks], 2f\n"
                     "1:\n"
                     LOAD_16
                     TO_CODES("q3", "24")
                     TO_CODES("q2", "24")
                     "vsri.32 q3, q2, #8\n"
                     TO_CODES("q1", "24")
                     "vsri.32 q3, q1, #16\n"
                     TO_CODES("q0", "24")
                     "vsri.32 q3, q0, #24\n"
                     "vmax.s8 q3, q3, %q[minimum]\n"
                     "vmin.s8 q3, q3, %q[maximum]\n"
                     "vstrb.8 q3, [%[out]], #16\n"
                     "le lr, 1b\n"
                     "2:\n"
                     : [in] "+&r"(in), [out] "+&r"(out)
                     : [blocks] "r"(count / 16), [factor] "r"(q->factor),
                       [zero_point] "r"((float)q->zero_point),
                       [minimum] "w"(vdupq_n_s8((int8_t)q->minimum)),
                       [maximum] "w"(vdupq_n_s8((int8_t)q->maximum))
                     : "q0", "q1", "q2", "q3", "lr", "memory");
    /* clang-format on */
    count %= 16;
#endif
    for (uint32_t i = 0; i < count; i++) {
        out[i] = (int8_t)armsdk_quantize_one(q, in[i]);
    }
}

/* Here narrowing does the clamping, and the zero point is added to eight integers at once. That
 * would make NaN the zero point. But NaN raises the FPU's invalid flag, as do values beyond 2^31,
 * and such a tensor is converted again. */
void armsdk_quantize_int8_full_range(const armsdk_quantization *q, int8_t *out, const float *in,
                                     uint32_t count) {
    uint32_t done = 0;
#if ARMSDK_HELIUM && ARMSDK_HAS_GNU_ASSEMBLY
    const float *from = in;
    int8_t *to = out;
    uint32_t status, flags;
    /* clang-format off */
    __asm__ volatile("vmrs %[status], fpscr\n"
                     "bic %[flags], %[status], #1\n"
                     "vmsr fpscr, %[flags]\n"
                     "wls lr, %[blocks], 2f\n"
                     "1:\n"
                     LOAD_16
                     TO_INTEGERS("q0")
                     "vqmovnb.s32 q0, q0\n"
                     TO_INTEGERS("q2")
                     "vqmovnt.s32 q0, q2\n"
                     TO_INTEGERS("q1")
                     "vqmovnb.s32 q1, q1\n"
                     TO_INTEGERS("q3")
                     "vqmovnt.s32 q1, q3\n"
                     "vqadd.s16 q0, q0, %[zero_point]\n"
                     "vqmovnb.s16 q0, q0\n"
                     "vqadd.s16 q1, q1, %[zero_point]\n"
                     "vqmovnt.s16 q0, q1\n"
                     "vstrb.8 q0, [%[out]], #16\n"
                     "le lr, 1b\n"
                     "2:\n"
                     "vmrs %[flags], fpscr\n"
                     "vmsr fpscr, %[status]\n"
                     : [in] "+&r"(from), [out] "+&r"(to), [status] "=&r"(status),
                       [flags] "=&r"(flags)
                     : [blocks] "r"(count / 16), [factor] "r"(q->factor),
                       [zero_point] "r"(q->zero_point)
                     : "q0", "q1", "q2", "q3", "lr", "memory");
    /* clang-format on */
    done = flags & 1 ? 0 : count - count % 16;
#endif
    armsdk_quantize_int8(q, out + done, in + done, count - done);
}

void armsdk_quantize_int16(const armsdk_quantization *q, int16_t *out, const float *in,
                           uint32_t count) {
#if ARMSDK_HELIUM && ARMSDK_HAS_GNU_ASSEMBLY
    /* clang-format off */
    __asm__ volatile("wls lr, %[blocks], 2f\n"
                     "1:\n"
                     "vld20.32 {q0, q1}, [%[in]]\n"
                     "vld21.32 {q0, q1}, [%[in]]!\n"
                     TO_CODES("q1", "16")
                     TO_CODES("q0", "16")
                     "vsri.32 q1, q0, #16\n"
                     "vmax.s16 q1, q1, %q[minimum]\n"
                     "vmin.s16 q1, q1, %q[maximum]\n"
                     "vstrh.16 q1, [%[out]], #16\n"
                     "le lr, 1b\n"
                     "2:\n"
                     : [in] "+&r"(in), [out] "+&r"(out)
                     : [blocks] "r"(count / 8), [factor] "r"(q->factor),
                       [zero_point] "r"((float)q->zero_point),
                       [minimum] "w"(vdupq_n_s16((int16_t)q->minimum)),
                       [maximum] "w"(vdupq_n_s16((int16_t)q->maximum))
                     : "q0", "q1", "lr", "memory");
    /* clang-format on */
    count %= 8;
#endif
    for (uint32_t i = 0; i < count; i++) {
        out[i] = (int16_t)armsdk_quantize_one(q, in[i]);
    }
}
