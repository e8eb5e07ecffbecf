/* Copies a node's use when it is first changed. */
#include "state/draft.h"

Usage *draft_edit(Draft *draft, const NodeEntry *node)
{
    if (node->slot >= draft->by_slot.count) {
        size_t count = (size_t)node->slot + 1;
        vec_reserve(&draft->by_slot, count);
        memset(draft->by_slot.items + draft->by_slot.count, 0, (count - draft->by_slot.count) * sizeof(Usage *));
        draft->by_slot.count = count;
    }
    Usage **own = &draft->by_slot.items[node->slot];
    if (!*own) {
        *own = xmalloc(sizeof(Usage));
        **own = usage_copy(&node->usage);
        vec_push(&draft->touched, node->slot);
    }
    return *own;
}

void draft_free(Draft *draft)
{
    VEC_EACH (slot, &draft->touched) {
        usage_free(draft->by_slot.items[slot]);
        free(draft->by_slot.items[slot]);
    }
    vec_free(&draft->by_slot);
    vec_free(&draft->touched);
}
