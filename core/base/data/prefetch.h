/* Asks for memory that will soon be read. In a large state, waiting for memory is much of the work. */
#pragma once

#include <stddef.h>

enum {
    CACHE_LINE_BYTES = 64
};

/* Takes NULL too. */
static inline void prefetch(const void *memory, size_t size)
{
    if (!memory || !size)
        return;
    for (size_t offset = 0; offset < size; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)memory + offset);
    __builtin_prefetch((const char *)memory + size - 1);
    /* Or GCC finds that a function that only prefetches has no effect, and drops the calls to it. */
    __asm__ volatile("");
}
