/* Frees trees in slices. */
#include "base/shredder.h"

#include "base/alarm.h"
#include "base/memory.h"

enum {
    ROWS_PER_SLICE = 10000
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
