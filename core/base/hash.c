/* A hash table with linear probing, which closes gaps on removal and so needs no tombstones. */
#include "base/hash.h"

#include <string.h>

#include "base/memory.h"
#include "base/random.h"

enum {
    FIRST_CAPACITY = 4
};

uint64_t hash_bytes(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t code = size;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        code = random_mix(code ^ word);
    }
    if (!size)
        return code;
    word = 0;
    memcpy(&word, bytes, size);
    return random_mix(code ^ word);
}

/* The key's slot, or the free one where it would go. */
static HashSlot *find(const Hash *hash, uint32_t code, const void *key, size_t key_size)
{
    size_t mask = hash->capacity - 1;
    for (size_t at = code & mask;; at = (at + 1) & mask) {
        HashSlot *slot = &hash->slots[at];
        if (!slot->key || (slot->code == code && slot->key_size == key_size && memcmp(slot->key, key, key_size) == 0))
            return slot;
    }
}

static void grow(Hash *hash)
{
    Hash grown = {.count = hash->count, .capacity = hash->capacity ? hash->capacity * 2 : FIRST_CAPACITY};
    grown.slots = xcalloc(grown.capacity, sizeof(HashSlot));
    HASH_EACH (slot, hash)
        *find(&grown, slot->code, slot->key, slot->key_size) = *slot;
    free(hash->slots);
    *hash = grown;
}

void *hash_get(const Hash *hash, const void *key, size_t key_size)
{
    return hash->count ? find(hash, (uint32_t)hash_bytes(key, key_size), key, key_size)->value : NULL;
}

void *hash_put(Hash *hash, const void *key, size_t key_size, void *value)
{
    assert(key_size <= UINT32_MAX);
    if ((hash->count + 1) * 4 > hash->capacity * 3)
        grow(hash);
    uint32_t code = (uint32_t)hash_bytes(key, key_size);
    HashSlot *slot = find(hash, code, key, key_size);
    if (!slot->key) {
        *slot = (HashSlot){code, (uint32_t)key_size, xmemdup(key, key_size), NULL};
        hash->count++;
    }
    void *old = slot->value;
    slot->value = value;
    return old;
}

void *hash_remove(Hash *hash, const void *key, size_t key_size)
{
    if (!hash->count)
        return NULL;
    HashSlot *slot = find(hash, (uint32_t)hash_bytes(key, key_size), key, key_size);
    if (!slot->key)
        return NULL;
    void *old = slot->value;
    free(slot->key);
    hash->count--;

    size_t mask = hash->capacity - 1, gap = (size_t)(slot - hash->slots);
    for (size_t at = (gap + 1) & mask; hash->slots[at].key; at = (at + 1) & mask) {
        size_t from_home = (at - hash->slots[at].code) & mask;
        if (from_home >= ((at - gap) & mask)) {
            hash->slots[gap] = hash->slots[at];
            gap = at;
        }
    }
    hash->slots[gap] = (HashSlot){0};
    return old;
}

void *hash_get_text(const Hash *hash, const char *key)
{
    return hash_get(hash, key, strlen(key));
}

void *hash_put_text(Hash *hash, const char *key, void *value)
{
    return hash_put(hash, key, strlen(key), value);
}

void *hash_remove_text(Hash *hash, const char *key)
{
    return hash_remove(hash, key, strlen(key));
}

HashSlot *hash_next(const Hash *hash, const HashSlot *slot)
{
    for (size_t at = slot ? (size_t)(slot - hash->slots) + 1 : 0; at < hash->capacity; at++)
        if (hash->slots[at].key)
            return &hash->slots[at];
    return NULL;
}

void hash_free(Hash *hash)
{
    for (size_t at = 0; at < hash->capacity; at++)
        free(hash->slots[at].key);
    free(hash->slots);
    *hash = (Hash){0};
}
