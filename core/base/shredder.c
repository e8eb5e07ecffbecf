/* Frees trees in slices, and large blocks on a thread. */
#include "base/shredder.h"

#include <malloc.h>
#include <pthread.h>

#include "base/alarm.h"
#include "base/memory.h"

enum {
    ROWS_PER_SLICE = 10000,
    LARGE_BYTES = 16 << 20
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
    pthread_t thread;
    if (size < LARGE_BYTES || pthread_create(&thread, NULL, free_blocks, taken))
        free_blocks(taken);
    else
        pthread_detach(thread);
}

void block_shred(void *block)
{
    if (malloc_usable_size(block) < LARGE_BYTES) {
        free(block);
        return;
    }
    Blocks alone = {0};
    vec_push(&alone, block);
    blocks_shred(&alone);
}
