/* Allocation that never returns NULL: running out of memory aborts, here and nowhere else. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/data/macros.h"

_Noreturn void out_of_memory(void);

void *xmalloc(size_t size) __attribute__((returns_nonnull, malloc));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *xreallocarray(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* A copy with a NUL byte after it. */
void *xmemdup(const void *memory, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0) __attribute__((returns_nonnull));

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

static inline void free_pointee(void *variable)
{
    free(*(void **)variable);
}
#define AUTO_FREE CLEANUP(free_pointee)
