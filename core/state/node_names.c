/* The order of nodes by name, and the choice among namesakes. */
#include "state/node_names.h"

#include <strings.h>

static int compare_names(const void *a, const void *b)
{
    const Node *left = a, *right = b;
    int order = strcasecmp(text_or_empty(left->name), text_or_empty(right->name));
    order = order ?: COMPARE(left->status == NODE_DOWN, right->status == NODE_DOWN);
    order = order ?: COMPARE(right->create_index, left->create_index);
    return order ?: id_compare(left->id, right->id);
}

static void retain(void *node)
{
    record_ref(node);
}

static void release(void *node)
{
    record_unref(node);
}

const TreeOrder node_name_order = {NULL, compare_names, retain, release};

Node *node_called(const Tree *nodes_by_name, const char *name)
{
    TreeCursor cursor;
    Node *node = tree_seek(nodes_by_name, &(Node){.name = (char *)name, .create_index = INT64_MAX}, &cursor);
    return node && !strcasecmp(text_or_empty(node->name), name) ? node : NULL;
}
