/* How many there are of each name, such as the connections from each address. A zeroed one is empty, and one that is
 * back at none holds no memory. */
#pragma once

#include "base/data/hash.h"
#include "base/data/memory.h"

typedef struct {
    Hash counts;
} Tally;

static inline int64_t tally_of(const Tally *tally, const char *name)
{
    const int64_t *count = hash_get_text(&tally->counts, name);
    return count ? *count : 0;
}

/* Returns the new count. */
static inline int64_t tally_change(Tally *tally, const char *name, int64_t by)
{
    int64_t *count = hash_get_text(&tally->counts, name);
    if (!count)
        hash_put_text(&tally->counts, name, count = NEW(int64_t));
    int64_t now = *count += by;
    if (!now)
        free(hash_remove_text(&tally->counts, name));
    if (!tally->counts.count)
        hash_free(&tally->counts);
    return now;
}

static inline int64_t tally_add(Tally *tally, const char *name)
{
    return tally_change(tally, name, 1);
}

static inline void tally_remove(Tally *tally, const char *name)
{
    tally_change(tally, name, -1);
}

static inline void tally_free(Tally *tally)
{
    HASH_EACH (slot, &tally->counts)
        free(slot->value);
    hash_free(&tally->counts);
}
