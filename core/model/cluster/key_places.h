/* How variables stand in for Consul's keys. The key a/b/c is the item "c" of the variable a/b, or else the item "value"
 * of a/b/c, or else the item "b/c" of a. Each is looked for at that path first, and then under KEYS_FOLDER. */
#pragma once

#include "base/data/memory.h"
#include "base/data/vec.h"

/* Every task of a namespace may read the variables in this folder. */
#define KEYS_FOLDER "consul"
#define WHOLE_ITEM "value"

typedef struct {
    char *path;
    const char *item; /* borrowed from the key */
} KeyPlace;
typedef VEC(KeyPlace) KeyPlaces;

/* Adds where the key may be, best first. Each path is one that a variable may have. */
void key_places_add(KeyPlaces *places, const char *key);
void key_places_free(KeyPlaces *places);
#define AUTO_KEY_PLACES CLEANUP(key_places_free)
/* Of two items that stand for one key, the one of the lower rank counts. */
int key_item_rank(const char *item);
/* The path without KEYS_FOLDER, or NULL if it is not in that. */
const char *key_path_within_folder(const char *path);
