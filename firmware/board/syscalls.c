/* What newlib needs for printf and malloc in an application. Models use neither, and the linker
 * drops what is not used. Every file is the UART. */
#include <errno.h>
#include <stddef.h>

#include "armsdk/board.h"
#include "armsdk/compiler.h"

extern char __heap_start[], __heap_end[];

/* Stands for the C run-time files, which are not linked. C++ destructors refer to it. */
ARMSDK_WEAK void *__dso_handle;

ARMSDK_WEAK void _fini(void) {}

ARMSDK_WEAK int _write(int file, const char *data, int size) {
    (void)file;
    for (int i = 0; i < size; i++) {
        armsdk_uart_put((uint8_t)data[i]);
    }
    return size;
}

ARMSDK_WEAK int _read(int file, char *data, int size) {
    (void)file;
    if (size == 0) {
        return 0;
    }
    *data = (char)armsdk_uart_get(ARMSDK_FOREVER);
    return 1;
}

ARMSDK_WEAK void *_sbrk(ptrdiff_t change) {
    static size_t used;
    if (used + (size_t)change > (size_t)(__heap_end - __heap_start)) {
        errno = ENOMEM;
        return (void *)-1;
    }
    char *const previous = __heap_start + used;
    used += (size_t)change;
    return previous;
}

ARMSDK_WEAK int _isatty(int file) {
    (void)file;
    return 1;
}

/* Their arguments do not matter, since they only fail. */
#define UNSUPPORTED(function)                                                                      \
    ARMSDK_WEAK int function(void) {                                                               \
        errno = ENOSYS;                                                                            \
        return -1;                                                                                 \
    }

UNSUPPORTED(_close)
UNSUPPORTED(_fstat)
UNSUPPORTED(_getpid)
UNSUPPORTED(_kill)
UNSUPPORTED(_lseek)
