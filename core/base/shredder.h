/* Frees a tree over several turns of the loop. A pinned view may by now be the last holder of millions of rows. */
#pragma once

#include <uv.h>

#include "base/tree.h"

/* Leaves the tree empty. A small one is freed before this returns. */
void tree_shred(uv_loop_t *loop, Tree *tree);
