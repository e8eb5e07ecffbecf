/* A map from strings to strings, sorted by key. It owns both. A zeroed one is empty. */
#pragma once

#include "base/data/vec.h"

typedef struct {
    char *key, *value;
} StringPair;
typedef VEC(StringPair) StringMap;

/* The value, or NULL if the key is absent. */
const char *string_map_get(const StringMap *map, const char *key);
void string_map_set(StringMap *map, const char *key, const char *value);
/* Sets what a text of the form NAME=value says. */
void string_map_assign(StringMap *map, const char *assignment);
void string_map_remove(StringMap *map, const char *key);
/* Sets every pair of `from` in `map`. */
void string_map_merge(StringMap *map, const StringMap *from);
bool string_map_equal(const StringMap *a, const StringMap *b);
void string_map_free(StringMap *map);
#define AUTO_STRING_MAP CLEANUP(string_map_free)

/* Binary search in an array of structs that start with a string key and are sorted by it. Sets `at` to
 * where the key is, or would go. */
bool sorted_keys_find(const void *items, size_t count, size_t item_size, const char *key, size_t *at);
