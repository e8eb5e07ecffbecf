/* A hash table with linear probing, which closes gaps on removal and so needs no tombstones. */
#include "base/data/hash.h"

#include <string.h>

#include "base/data/memory.h"
#include "base/data/random.h"

enum {
    FIRST_CAPACITY = 4,
    /* What a slot has `stored`: the size of the key in its room, with the NUL, or this for a HashKey there. */
    ELSEWHERE = UINT8_MAX
};

HashKey hash_key(const HashSlot *slot)
{
    HashKey key = {slot->room, slot->stored - 1U};
    if (slot->stored == ELSEWHERE)
        memcpy(&key, slot->room, sizeof key);
    return key;
}

static void store_key(HashSlot *slot, const void *key, size_t size)
{
    bool fits = size < sizeof slot->room;
    slot->stored = fits ? (uint8_t)(size + 1) : ELSEWHERE;
    if (!fits)
        memcpy(slot->room, &(HashKey){xmemdup(key, size), size}, sizeof(HashKey));
    else if (size)
        memcpy(slot->room, key, size);
}

static void free_key(const HashSlot *slot)
{
    if (slot->stored == ELSEWHERE)
        free((char *)hash_key(slot).bytes);
}

static bool has_key(const HashSlot *slot, const void *key, size_t size)
{
    HashKey own = hash_key(slot);
    return own.size == size && memcmp(own.bytes, key, size) == 0;
}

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
        if (!slot->stored || (slot->code == code && has_key(slot, key, key_size)))
            return slot;
    }
}

static void grow(Hash *hash)
{
    Hash grown = {.count = hash->count, .capacity = hash->capacity ? hash->capacity * 2 : FIRST_CAPACITY};
    grown.slots = xcalloc(grown.capacity, sizeof(HashSlot));
    HASH_EACH (slot, hash)
        *find(&grown, slot->code, hash_key(slot).bytes, hash_key(slot).size) = *slot;
    free(hash->slots);
    *hash = grown;
}

void *hash_get(const Hash *hash, const void *key, size_t key_size)
{
    return hash->count ? find(hash, (uint32_t)hash_bytes(key, key_size), key, key_size)->value : NULL;
}

void *hash_put(Hash *hash, const void *key, size_t key_size, void *value)
{
    if ((hash->count + 1) * 4 > hash->capacity * 3)
        grow(hash);
    uint32_t code = (uint32_t)hash_bytes(key, key_size);
    HashSlot *slot = find(hash, code, key, key_size);
    if (!slot->stored) {
        slot->code = code;
        store_key(slot, key, key_size);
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
    if (!slot->stored)
        return NULL;
    void *old = slot->value;
    free_key(slot);
    hash->count--;

    size_t mask = hash->capacity - 1, gap = (size_t)(slot - hash->slots);
    for (size_t at = (gap + 1) & mask; hash->slots[at].stored; at = (at + 1) & mask) {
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
        if (hash->slots[at].stored)
            return &hash->slots[at];
    return NULL;
}

void hash_free(Hash *hash)
{
    for (size_t at = 0; at < hash->capacity; at++)
        free_key(&hash->slots[at]);
    free(hash->slots);
    *hash = (Hash){0};
}
