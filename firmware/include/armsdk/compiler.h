/* What C99 has no word for, as GCC, Clang, Arm Compiler 6 and IAR spell it. */
#ifndef ARMSDK_COMPILER_H
#define ARMSDK_COMPILER_H

#ifdef __ICCARM__
#define ARMSDK_INLINE _Pragma("inline=forced") static inline
#else
#define ARMSDK_INLINE __attribute__((always_inline)) static inline
#endif

#endif
