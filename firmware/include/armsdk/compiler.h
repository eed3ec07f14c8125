/* What C99 has no word for. Arm Compiler 6 is a Clang. IAR takes these attributes with -e. */
#ifndef ARMSDK_COMPILER_H
#define ARMSDK_COMPILER_H

#ifdef __ICCARM__
#define ARMSDK_INLINE _Pragma("inline=forced") static inline
#define ARMSDK_MAY_ALIAS /* It has no such attribute, and needs --no_tbaa. */
#define ARMSDK_HAS_GNU_ASSEMBLY 0
#else
#define ARMSDK_INLINE __attribute__((always_inline)) static inline
#define ARMSDK_MAY_ALIAS __attribute__((may_alias))
#define ARMSDK_HAS_GNU_ASSEMBLY 1
#endif

#define ARMSDK_WEAK __attribute__((weak))
#define ARMSDK_PACKED __attribute__((packed))

/* The starts of the names of a model's sections. Zephyr's linker script needs others. */
#ifndef ARMSDK_RAM_SECTION
#define ARMSDK_RAM_SECTION ".bss.armsdk"
#define ARMSDK_ROM_SECTION ".rodata.armsdk"
#endif

/* Put a variable or a constant where the NPU reaches it, at the start of a cache line. `name` is
 * "sram." or "external.", and then a word of your own. */
#define ARMSDK_IN_RAM(name) __attribute__((section(ARMSDK_RAM_SECTION "." name), aligned(32)))
#define ARMSDK_IN_ROM(name) __attribute__((section(ARMSDK_ROM_SECTION "." name), aligned(32)))

#endif
