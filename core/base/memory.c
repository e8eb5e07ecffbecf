/* Allocation that never returns NULL. */
#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"

void out_of_memory(void)
{
    fputs("orch: out of memory\n", stderr);
    abort();
}

static void *checked(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *memory, size_t size)
{
    char *copy = xmalloc(size + 1);
    if (size)
        memcpy(copy, memory, size);
    copy[size] = '\0';
    return copy;
}

char *xstrdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    return text;
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    LARGE_BYTES = 64 << 20,
    STEP_BYTES = 32 << 20,
};

/* A page at a time, since other threads cannot map memory meanwhile. The heap may have shrunk, which is harmless. */
static void *populate_last_step(void *end)
{
    char *page = (char *)end - STEP_BYTES;
    page += -(uintptr_t)page % HUGE_PAGE_BYTES;
    while (page + HUGE_PAGE_BYTES <= (char *)end && madvise(page, HUGE_PAGE_BYTES, MADV_POPULATE_WRITE) == 0)
        page += HUGE_PAGE_BYTES;
    return NULL;
}

void memory_follow_growth(bool clear_ahead)
{
    static _Atomic(char *) first_end, advised_end;
    char *end = sbrk(0), *start = NULL;
    if (atomic_compare_exchange_strong(&first_end, &start, end) || end - start < LARGE_BYTES)
        return;
    char *former_end = atomic_exchange(&advised_end, end);
    if (former_end == end)
        return;
    /* It grows in large steps from now on, so that the advice comes before most of a step is used. */
    mallopt(M_TOP_PAD, STEP_BYTES);
    mallopt(M_MMAP_THRESHOLD, HUGE_PAGE_BYTES);
    start += -(uintptr_t)start % HUGE_PAGE_BYTES;
    madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
    if (clear_ahead && former_end && former_end < end)
        thread_run_detached(populate_last_step, end);
}
