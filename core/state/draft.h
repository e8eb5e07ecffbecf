/* The use of nodes as it would be after changes that are only being tried out. A zeroed one changes nothing. */
#pragma once

#include "state/state.h"

typedef struct {
    VEC(Usage *) by_slot;
    Ints touched;
} Draft;

static inline const Usage *draft_usage(const Draft *draft, const NodeEntry *node)
{
    const Usage *own = node->slot < draft->by_slot.count ? draft->by_slot.items[node->slot] : NULL;
    return own ? own : &node->usage;
}

Usage *draft_edit(Draft *draft, const NodeEntry *node);
void draft_free(Draft *draft);
#define AUTO_DRAFT CLEANUP(draft_free)
