/* Frees trees in slices, and large blocks on a thread. */
#include "base/loop/deferred_free.h"

#include <malloc.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/data/memory.h"
#include "base/loop/alarm.h"
#include "base/os/thread.h"

enum {
    ROWS_PER_SLICE = 10000,
    LARGE_BYTES = 16 << 20,
    RELEASE_BYTES = 2 << 20,
    RELEASE_PAUSE_MS = 50,
    MOST_SLOW_RELEASES = 2, /* or blocks that come faster than they go would pile up */
};

typedef struct {
    TreeRemains remains;
    Deferred *next_slice;
} DeferredFree;

static void slice(void *context)
{
    DeferredFree *freeing = context;
    if (!tree_remains_free_some(&freeing->remains, ROWS_PER_SLICE)) {
        deferred_schedule(freeing->next_slice);
        return;
    }
    deferred_free(freeing->next_slice);
    free(freeing);
}

void tree_free_later(uv_loop_t *loop, Tree *tree)
{
    TreeRemains remains = tree_abandon(tree);
    if (tree_remains_free_some(&remains, ROWS_PER_SLICE))
        return;
    DeferredFree *freeing = NEW(DeferredFree);
    *freeing = (DeferredFree){remains, deferred_new(loop, slice, freeing)};
    deferred_schedule(freeing->next_slice);
}

/* A virtual machine may hand freed pages back to its host, and its disk stands still meanwhile: 150 ms for 400 MB. */
static void *free_block_slowly(void *block)
{
    static atomic_uint releases;
    char *piece = block, *end = piece + malloc_usable_size(block);
    bool has_turn = ++releases <= MOST_SLOW_RELEASES;
    piece += -(uintptr_t)piece % RELEASE_BYTES;
    for (; has_turn && end - piece >= RELEASE_BYTES; piece += RELEASE_BYTES) {
        madvise(piece, RELEASE_BYTES, MADV_DONTNEED);
        uv_sleep(RELEASE_PAUSE_MS);
    }
    releases--;
    free(block);
    return NULL;
}

static void *free_blocks(void *context)
{
    AUTO_FREE Blocks *blocks = context;
    VEC_EACH (block, blocks)
        free(block);
    vec_free(blocks);
    return NULL;
}

void blocks_free_later(Blocks *blocks)
{
    size_t size = 0;
    VEC_EACH (block, blocks)
        size += malloc_usable_size(block);
    Blocks *taken = xmemdup(blocks, sizeof *blocks);
    *blocks = (Blocks){0};
    if (size < LARGE_BYTES || !thread_run_detached(free_blocks, taken))
        free_blocks(taken);
}

void block_free_later(void *block)
{
    if (malloc_usable_size(block) < LARGE_BYTES || !thread_run_detached(free_block_slowly, block))
        free(block);
}

void freed_blocks_merge(void)
{
    void *volatile block = xmalloc(16 << 10);
    free(block);
}
