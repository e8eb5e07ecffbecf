/* Frees trees in slices, and large blocks on a thread. */
#include "base/shredder.h"

#include <malloc.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/alarm.h"
#include "base/memory.h"
#include "base/thread.h"

enum {
    ROWS_PER_SLICE = 10000,
    LARGE_BYTES = 16 << 20,
    RELEASE_BYTES = 2 << 20,
    RELEASE_PAUSE_MS = 50,
    MOST_SLOW_RELEASES = 2, /* or blocks that come faster than they go would pile up */
};

typedef struct {
    TreeRemains remains;
    Soon *next_slice;
} Shredder;

static void slice(void *context)
{
    Shredder *shredder = context;
    if (!tree_remains_free_some(&shredder->remains, ROWS_PER_SLICE)) {
        soon_ask(shredder->next_slice);
        return;
    }
    soon_free(shredder->next_slice);
    free(shredder);
}

void tree_shred(uv_loop_t *loop, Tree *tree)
{
    TreeRemains remains = tree_abandon(tree);
    if (tree_remains_free_some(&remains, ROWS_PER_SLICE))
        return;
    Shredder *shredder = NEW(Shredder);
    *shredder = (Shredder){remains, soon_new(loop, slice, shredder)};
    soon_ask(shredder->next_slice);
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

void blocks_shred(Blocks *blocks)
{
    size_t size = 0;
    VEC_EACH (block, blocks)
        size += malloc_usable_size(block);
    Blocks *taken = xmemdup(blocks, sizeof *blocks);
    *blocks = (Blocks){0};
    if (size < LARGE_BYTES || !thread_run_detached(free_blocks, taken))
        free_blocks(taken);
}

void block_shred(void *block)
{
    if (malloc_usable_size(block) < LARGE_BYTES || !thread_run_detached(free_block_slowly, block))
        free(block);
}
