/* Frees what is too large to free in one turn of the loop. */
#pragma once

#include <uv.h>

#include "base/data/tree.h"

/* Over several turns: a pinned view may by now be the last holder of millions of rows. Leaves the tree empty. A small
 * one is freed before this returns. */
void tree_free_later(uv_loop_t *loop, Tree *tree);

/* As free, but hundreds of megabytes go back to the kernel from another thread, and one large block over some
 * seconds. Any thread may call these. */
void block_free_later(void *block);
typedef VEC(void *) Blocks;
/* Leaves the list empty. */
void blocks_free_later(Blocks *blocks);

/* glibc merges the small blocks that were freed only when it next handles a large one, which could be in any turn of
 * the loop. This has it done now. */
void freed_blocks_merge(void);
