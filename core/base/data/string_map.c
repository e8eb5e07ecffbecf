/* A sorted map from strings to strings. */
#include "base/data/string_map.h"

#include "base/data/text.h"

bool sorted_keys_find(const void *items, size_t count, size_t item_size, const char *key, size_t *at)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(*(char *const *)((const char *)items + middle * item_size), key);
        if (order == 0) {
            *at = middle;
            return true;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return false;
}

static StringPair *find(const StringMap *map, const char *key, size_t *at)
{
    return sorted_keys_find(map->items, map->count, sizeof(StringPair), key, at) ? map->items + *at : NULL;
}

const char *string_map_get(const StringMap *map, const char *key)
{
    size_t at;
    const StringPair *pair = find(map, key, &at);
    return pair ? pair->value : NULL;
}

void string_map_set(StringMap *map, const char *key, const char *value)
{
    size_t at;
    StringPair *pair = find(map, key, &at);
    if (pair)
        text_set(&pair->value, text_or_empty(value));
    else
        vec_insert(map, at, (StringPair){xstrdup(key), xstrdup(text_or_empty(value))});
}

void string_map_assign(StringMap *map, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    AUTO_FREE char *key = xmemdup(assignment, length);
    string_map_set(map, key, assignment + length + (assignment[length] == '='));
}

void string_map_remove(StringMap *map, const char *key)
{
    size_t at;
    StringPair *pair = find(map, key, &at);
    if (!pair)
        return;
    free(pair->key);
    free(pair->value);
    vec_remove(map, at);
}

void string_map_merge(StringMap *map, const StringMap *from)
{
    VEC_EACH (pair, from)
        string_map_set(map, pair.key, pair.value);
}

bool string_map_equal(const StringMap *a, const StringMap *b)
{
    if (a->count != b->count)
        return false;
    for (size_t at = 0; at < a->count; at++)
        if (!text_equal(a->items[at].key, b->items[at].key) || !text_equal(a->items[at].value, b->items[at].value))
            return false;
    return true;
}

void string_map_free(StringMap *map)
{
    VEC_EACH (pair, map) {
        free(pair.key);
        free(pair.value);
    }
    vec_free(map);
}
