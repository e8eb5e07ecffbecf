/* A copy-on-write B+ tree. Leaves own the rows; an inner entry borrows the first row of its child. */
#include "base/data/tree.h"

#include <string.h>

#include "base/data/memory.h"
#include "base/data/prefetch.h"

enum {
    FANOUT = 48,
    ROWS_AHEAD = 8,
    ROW_BYTES = 160, /* about what is read of one */
    WARMED_TOGETHER = 16,
    CACHED_ROWS = 1 << 14, /* a smaller tree stays in the cache by itself */
};

typedef struct {
    uint64_t prefix;
    void *row;
} Entry;

struct TreeNode {
    uint32_t references;
    int count;
    bool inner;
    Entry entries[FANOUT];
    TreeNode *children[]; /* FANOUT of them in an inner node */
};

static TreeNode *node_new(bool inner)
{
    TreeNode *node = xcalloc(1, sizeof(TreeNode) + (inner ? FANOUT * sizeof(TreeNode *) : 0));
    node->references = 1;
    node->inner = inner;
    return node;
}

static void move_entries(TreeNode *to, int to_at, const TreeNode *from, int from_at, int count)
{
    memmove(to->entries + to_at, from->entries + from_at, (size_t)count * sizeof(Entry));
    if (from->inner)
        memmove(to->children + to_at, from->children + from_at, (size_t)count * sizeof(TreeNode *));
}

/* Before a change of each row's count of references. */
static void prefetch_rows(const TreeNode *node)
{
    for (int at = 0; !node->inner && at < node->count; at++)
        prefetch(node->entries[at].row, 1);
}

/* The node in `slot`, replaced by a copy first if a view shares it. */
static TreeNode *writable(const TreeOrder *order, TreeNode **slot)
{
    TreeNode *shared = *slot;
    if (shared->references == 1)
        return shared;
    prefetch_rows(shared);
    TreeNode *copy = node_new(shared->inner);
    copy->count = shared->count;
    move_entries(copy, 0, shared, 0, shared->count);
    for (int at = 0; at < copy->count; at++) {
        if (copy->inner)
            copy->children[at]->references++;
        else if (order->retain)
            order->retain(copy->entries[at].row);
    }
    shared->references--;
    return *slot = copy;
}

static Entry entry_for(const TreeOrder *order, const void *row)
{
    return (Entry){order->prefix ? order->prefix(row) : 0, (void *)row};
}

/* In a leaf, where the key is or would go. In an inner node, the child that covers it. */
static int locate(const TreeOrder *order, const TreeNode *node, Entry key, bool *found)
{
    int low = 0, high = node->count;
    *found = false;
    while (low < high) {
        int middle = (low + high) / 2;
        const Entry *entry = &node->entries[middle];
        int side =
            entry->prefix == key.prefix ? order->compare(entry->row, key.row) : COMPARE(entry->prefix, key.prefix);
        if (side == 0) {
            *found = true;
            return middle;
        }
        if (side < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return node->inner && low > 0 ? low - 1 : low;
}

/* In a large tree the child is in no cache, and a search would wait for its lines one after the other. */
static TreeNode *descend(const TreeNode *node, int at)
{
    prefetch(node->children[at], sizeof(TreeNode));
    return node->children[at];
}

void *tree_find(const Tree *tree, const void *probe)
{
    Entry key = entry_for(tree->order, probe);
    for (const TreeNode *node = tree->root; node;) {
        bool found;
        int at = locate(tree->order, node, key, &found);
        if (found)
            return node->entries[at].row;
        node = node->inner ? descend(node, at) : NULL;
    }
    return NULL;
}

/* By prefixes alone, so no row is read: the last entry that is not after it, or else the first. */
static int locate_roughly(const TreeNode *node, uint64_t prefix)
{
    int at = 0;
    for (int span = node->count; span > 1; span -= span / 2)
        at += node->entries[at + span / 2].prefix <= prefix ? span / 2 : 0;
    return at;
}

void tree_warm(const Tree *tree, const void *list, size_t position, uint64_t (*prefix_of)(const void *item))
{
    if (position % WARMED_TOGETHER || tree->count < CACHED_ROWS)
        return;
    const VEC(const void *) *items = list;
    size_t count = MIN(items->count - position, (size_t)WARMED_TOGETHER);
    uint64_t prefixes[WARMED_TOGETHER];
    const TreeNode *nodes[WARMED_TOGETHER];
    for (size_t at = 0; at < count; at++) {
        prefixes[at] = prefix_of(items->items[position + at]);
        nodes[at] = tree->root;
    }
    /* A level at a time, so that the waits overlap. */
    for (const TreeNode *level = tree->root; level->inner; level = level->children[0])
        for (size_t at = 0; at < count; at++)
            nodes[at] = descend(nodes[at], locate_roughly(nodes[at], prefixes[at]));
    for (size_t at = 0; at < count; at++) {
        const Entry *entry = &nodes[at]->entries[locate_roughly(nodes[at], prefixes[at])];
        if (entry->prefix == prefixes[at])
            prefetch(entry->row, ROW_BYTES);
    }
}

/* Returns the node's new right neighbour if it had to split. */
static TreeNode *insert_entry(TreeNode *node, int at, Entry entry, TreeNode *child)
{
    TreeNode *right = NULL;
    if (node->count == FANOUT) {
        /* Rows that come in order, as from a snapshot, would leave every node half empty. */
        int kept = at == FANOUT ? FANOUT * 5 / 6 : FANOUT / 2;
        right = node_new(node->inner);
        node->count = kept;
        right->count = FANOUT - kept;
        move_entries(right, 0, node, kept, right->count);
        if (at > kept) {
            node = right;
            at -= kept;
        }
    }
    move_entries(node, at + 1, node, at, node->count++ - at);
    node->entries[at] = entry;
    if (child)
        node->children[at] = child;
    return right;
}

static TreeNode *put_below(Tree *tree, TreeNode *node, Entry key, void **replaced)
{
    bool found;
    int at = locate(tree->order, node, key, &found);
    if (node->inner) {
        descend(node, at);
        TreeNode *child = writable(tree->order, &node->children[at]);
        TreeNode *split = put_below(tree, child, key, replaced);
        node->entries[at] = child->entries[0];
        return split ? insert_entry(node, at + 1, split->entries[0], split) : NULL;
    }
    if (found) {
        *replaced = node->entries[at].row;
        node->entries[at] = key;
        return NULL;
    }
    tree->count++;
    return insert_entry(node, at, key, NULL);
}

void *tree_exchange(Tree *tree, void *row)
{
    if (!tree->root)
        tree->root = node_new(false);
    void *replaced = NULL;
    TreeNode *left = writable(tree->order, &tree->root);
    TreeNode *right = put_below(tree, left, entry_for(tree->order, row), &replaced);
    if (right) {
        tree->root = node_new(true);
        insert_entry(tree->root, 0, left->entries[0], left);
        insert_entry(tree->root, 1, right->entries[0], right);
    }
    return replaced;
}

void tree_put(Tree *tree, void *row)
{
    void *replaced = tree_exchange(tree, row);
    if (replaced && tree->order->release)
        tree->order->release(replaced);
}

static void remove_entry(TreeNode *node, int at)
{
    node->count--;
    move_entries(node, at, node, at + 1, node->count - at);
}

/* Joins children `at` and `at + 1` if together they leave room to spare. */
static void join_if_sparse(const TreeOrder *order, TreeNode *node, int at)
{
    if (at < 0 || at + 1 >= node->count || node->children[at]->count + node->children[at + 1]->count > FANOUT * 2 / 3)
        return;
    TreeNode *left = writable(order, &node->children[at]), *right = writable(order, &node->children[at + 1]);
    move_entries(left, left->count, right, 0, right->count);
    left->count += right->count;
    free(right);
    remove_entry(node, at + 1);
}

/* Returns the row, which must be there. */
static void *remove_below(const TreeOrder *order, TreeNode *node, Entry key)
{
    bool found;
    int at = locate(order, node, key, &found);
    if (!node->inner) {
        void *row = node->entries[at].row;
        remove_entry(node, at);
        return row;
    }
    TreeNode *child = writable(order, &node->children[at]);
    void *row = remove_below(order, child, key);
    if (child->count == 0) {
        free(child);
        remove_entry(node, at);
    } else {
        node->entries[at] = child->entries[0];
        join_if_sparse(order, node, at);
        join_if_sparse(order, node, at - 1);
    }
    return row;
}

bool tree_remove(Tree *tree, const void *probe)
{
    if (!tree_find(tree, probe))
        return false;
    void *row = remove_below(tree->order, writable(tree->order, &tree->root), entry_for(tree->order, probe));
    tree->count--;
    while (tree->root && tree->root->count <= (tree->root->inner ? 1 : 0)) {
        TreeNode *root = writable(tree->order, &tree->root);
        tree->root = root->count ? root->children[0] : NULL;
        free(root);
    }
    if (tree->order->release)
        tree->order->release(row);
    return true;
}

Tree tree_pin(const Tree *tree)
{
    if (tree->root)
        tree->root->references++;
    return *tree;
}

TreeRemains tree_abandon(Tree *tree)
{
    TreeRemains remains = {.order = tree->order};
    if (tree->root)
        vec_push(&remains.nodes, TAKE(tree->root));
    tree->count = 0;
    return remains;
}

bool tree_remains_free_some(TreeRemains *remains, size_t rows)
{
    for (size_t done = 0; remains->nodes.count; done++) {
        if (done >= rows)
            return false;
        TreeNode *node = vec_pop(&remains->nodes);
        if (--node->references)
            continue;
        prefetch_rows(node);
        for (int at = 0; at < node->count; at++) {
            if (node->inner)
                vec_push(&remains->nodes, node->children[at]);
            else if (remains->order->release)
                remains->order->release(node->entries[at].row);
        }
        done += node->inner ? 0 : (size_t)node->count;
        free(node);
    }
    vec_free(&remains->nodes);
    return true;
}

void tree_free(Tree *tree)
{
    TreeRemains remains = tree_abandon(tree);
    tree_remains_free_some(&remains, SIZE_MAX);
}

/* A walk reads each row, and they lie anywhere in memory. The one to ask for may be in the next leaf. */
static void look_ahead(const TreeCursor *cursor)
{
    const TreeNode *leaf = cursor->nodes[cursor->depth];
    int at = cursor->positions[cursor->depth] + ROWS_AHEAD;
    if (at >= leaf->count && cursor->depth > 0) {
        const TreeNode *parent = cursor->nodes[cursor->depth - 1];
        int next = cursor->positions[cursor->depth - 1] + 1;
        if (next >= parent->count)
            return;
        at -= leaf->count;
        leaf = parent->children[next];
    }
    if (at < leaf->count)
        prefetch(leaf->entries[at].row, ROW_BYTES);
}

/* Moves from the cursor's position to the nearest row at or after it. */
static void *settle(TreeCursor *cursor)
{
    while (cursor->depth >= 0) {
        const TreeNode *node = cursor->nodes[cursor->depth];
        int at = cursor->positions[cursor->depth];
        if (at >= node->count) {
            if (--cursor->depth >= 0)
                cursor->positions[cursor->depth]++;
        } else if (node->inner) {
            assert(cursor->depth + 1 < TREE_MAX_DEPTH);
            if (at + 1 < node->count)
                descend(node, at + 1);
            cursor->nodes[++cursor->depth] = node->children[at];
            cursor->positions[cursor->depth] = 0;
        } else {
            look_ahead(cursor);
            return node->entries[at].row;
        }
    }
    return NULL;
}

void *tree_seek(const Tree *tree, const void *probe, TreeCursor *cursor)
{
    cursor->depth = -1;
    Entry key = probe ? entry_for(tree->order, probe) : (Entry){0};
    for (const TreeNode *node = tree->root; node;) {
        bool found;
        int at = probe ? locate(tree->order, node, key, &found) : 0;
        assert(cursor->depth + 1 < TREE_MAX_DEPTH);
        cursor->nodes[++cursor->depth] = node;
        cursor->positions[cursor->depth] = at;
        node = node->inner ? node->children[at] : NULL;
    }
    return settle(cursor);
}

void *tree_next(TreeCursor *cursor)
{
    if (cursor->depth >= 0)
        cursor->positions[cursor->depth]++;
    return settle(cursor);
}

void *tree_first(const Tree *tree)
{
    return tree->root ? tree->root->entries[0].row : NULL;
}
