/* Which root key is in use follows from their order and the time. */
#include "model/cluster/root_key.h"

/* clang-format off */
const Type root_key_type = TYPE(RootKey,
    FIELD(RootKey, id, ID, 1, "KeyID", .flags = FIELD_REQUIRED),
    FIELD(RootKey, create_time_ns, INT, 2, "CreateTime"),
    FIELD(RootKey, create_index, INT, 3, "CreateIndex"),
    FIELD(RootKey, publish_time_ns, INT, 4, "PublishTime"),
    FIELD(RootKey, modulus, BYTES, 5, NULL),
    FIELD(RootKey, sealed_signing_key, BYTES, 6, NULL));
/* clang-format on */

const RootKey *root_keys_find(const RootKeys *keys, Id id)
{
    VEC_EACH (key, keys)
        if (id_equal(key->id, id))
            return key;
    return NULL;
}

const RootKey *root_keys_active(const RootKeys *keys, int64_t now_ns)
{
    for (size_t at = keys->count; at-- > 0;)
        if (keys->items[at]->publish_time_ns <= now_ns || at == 0)
            return keys->items[at];
    return NULL;
}

const char *root_key_state(const RootKeys *keys, const RootKey *key, int64_t now_ns)
{
    const RootKey *active = root_keys_active(keys, now_ns);
    return key == active ? "active" : key->create_index < active->create_index ? "inactive" : "prepublished";
}
