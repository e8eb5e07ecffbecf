/* A hash table from runs of bytes to pointers. It copies the keys and borrows the values. A zeroed one
 * is empty. Its order depends only on what was done to it. */
#pragma once

#include "base/data/macros.h"

typedef struct {
    void *value;
    /* The rest is private. Ids and other short keys lie in the slot, so that a look-up reads one line of memory. */
    uint32_t code;
    uint8_t stored; /* 0 in a free slot */
    char room[19];
} HashSlot;

typedef struct {
    const char *bytes; /* followed by a NUL byte */
    size_t size;
} HashKey;

typedef struct {
    HashSlot *slots;
    size_t count, capacity;
} Hash;

uint64_t hash_bytes(const void *data, size_t size);

/* The value, or NULL. */
void *hash_get(const Hash *hash, const void *key, size_t key_size);
/* These two return the value that the key had, or NULL. */
void *hash_put(Hash *hash, const void *key, size_t key_size, void *value);
void *hash_remove(Hash *hash, const void *key, size_t key_size);

void *hash_get_text(const Hash *hash, const char *key);
void *hash_put_text(Hash *hash, const char *key, void *value);
void *hash_remove_text(Hash *hash, const char *key);

/* Frees the table, not the values, and leaves it empty. */
void hash_free(Hash *hash);
#define AUTO_HASH CLEANUP(hash_free)

/* The first slot in use after `slot` (NULL: the first of all), or NULL. */
HashSlot *hash_next(const Hash *hash, const HashSlot *slot);
/* It lasts until the table next changes. */
HashKey hash_key(const HashSlot *slot);
/* The body must not add or remove keys. */
#define HASH_EACH(slot, hash) for (HashSlot *slot = hash_next(hash, NULL); slot; slot = hash_next(hash, slot))
