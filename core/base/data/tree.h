/* An ordered set of rows that can be pinned in constant time: a B+ tree that copies a node before
 * changing it if a pinned view shares it. One thread changes, pins and frees; any may read a view. */
#pragma once

#include "base/data/vec.h"

typedef struct {
    /* A number that sorts as the row does, ties allowed: it spares most calls of `compare`. May be NULL. */
    uint64_t (*prefix)(const void *row);
    int (*compare)(const void *a, const void *b);
    /* Both NULL if the tree only borrows its rows. */
    void (*retain)(void *row);
    void (*release)(void *row);
} TreeOrder;

typedef struct TreeNode TreeNode;

/* Empty when only `order` is set. */
typedef struct {
    const TreeOrder *order;
    TreeNode *root;
    size_t count;
} Tree;

/* A `probe` is a row with just its key filled in. */
void *tree_find(const Tree *tree, const void *probe);
/* Changes nothing, but speeds up a loop that finds or puts a row for each item of `list`, a vector of pointers: call it
 * at each position, and it fetches the places of the next few rows into the cache. */
void tree_warm(const Tree *tree, const void *list, size_t position, uint64_t (*prefix_of)(const void *item));
/* Takes over the caller's reference to the row, and releases the row that it replaces. */
void tree_put(Tree *tree, void *row);
/* The same, but gives that row, or NULL, with the tree's reference to it. */
void *tree_exchange(Tree *tree, void *row);
bool tree_remove(Tree *tree, const void *probe);
/* A view that later changes do not touch. Free it as any tree. */
Tree tree_pin(const Tree *tree);
/* Leaves the tree empty. */
void tree_free(Tree *tree);

/* What is left of a tree that is freed a part at a time. */
typedef struct {
    const TreeOrder *order;
    VEC(TreeNode *) nodes;
} TreeRemains;

/* Leaves the tree empty. */
TreeRemains tree_abandon(Tree *tree);
/* Releases about this many rows. Returns true once nothing is left. */
bool tree_remains_free_some(TreeRemains *remains, size_t rows);

enum {
    TREE_MAX_DEPTH = 12
};

/* Valid until its tree changes. */
typedef struct {
    const TreeNode *nodes[TREE_MAX_DEPTH];
    int positions[TREE_MAX_DEPTH];
    int depth;
} TreeCursor;

/* The first row that is not before the probe (NULL: the first of all), or NULL. */
void *tree_seek(const Tree *tree, const void *probe, TreeCursor *cursor);
void *tree_next(TreeCursor *cursor);
void *tree_first(const Tree *tree);

/* Declares `type *row` as each row in order. The body must not change the tree. */
#define TREE_EACH(type, row, tree)                                                                                     \
    for (TreeCursor row##_cursor, *row##_on = &row##_cursor; row##_on; row##_on = NULL)                                \
        for (type *row = tree_seek(tree, NULL, &row##_cursor); row; row = tree_next(&row##_cursor))
