/* Searches a short list, and makes a hash table for a long one when it is first needed. */
#include "model/record/record_index.h"

enum {
    LONGEST_SEARCHED = 16
};

/* `offset` is that of the first field. */
static const char *key_of(const void *record, size_t offset)
{
    return text_or_empty(*(char *const *)((const char *)record + offset));
}

static size_t key_offset(const Records *records)
{
    const Field *first = records->count ? record_type(records->items[0])->fields : NULL;
    assert(!first || first->kind == FIELD_STRING);
    return first ? first->offset : 0;
}

int64_t records_position_near(const void *list, const char *key, size_t near)
{
    const Records *records = list;
    size_t offset = key_offset(records);
    near = MIN(near, records->count);
    for (size_t above = near, below = near; above < records->count || below > 0; above++, below -= below > 0) {
        if (above < records->count && strcmp(key_of(records->items[above], offset), key) == 0)
            return (int64_t)above;
        if (below > 0 && strcmp(key_of(records->items[below - 1], offset), key) == 0)
            return (int64_t)below - 1;
    }
    return -1;
}

int64_t record_index_position(RecordIndex *index, const char *key)
{
    const Records *list = index->list;
    if (!list || list->count <= LONGEST_SEARCHED)
        return list ? records_position_near(list, key, 0) : -1;
    for (size_t at = index->by_key.count ? 0 : list->count; at-- > 0;)
        hash_put_text(&index->by_key, key_of(list->items[at], key_offset(list)), &list->items[at]);
    void **item = hash_get_text(&index->by_key, key);
    return item ? item - list->items : -1;
}

void *record_index_find(RecordIndex *index, const char *key)
{
    int64_t at = record_index_position(index, key);
    return at < 0 ? NULL : ((const Records *)index->list)->items[at];
}

void record_index_free(RecordIndex *index)
{
    hash_free(&index->by_key);
}
