/* Has a large heap use huge pages. */
#include "base/os/huge_pages.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/thread.h"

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
