/* What the state knows of a key of the keyring. The key itself is in each server's keyring file. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    Id id;
    int64_t create_time_ns, create_index;
    int64_t publish_time_ns; /* it is not used before then; 0 for at once */
    /* The RSA key that signs identities: its public half, and its private half encrypted with this key. */
    Buf modulus, sealed_signing_key;
} RootKey;
/* Oldest first. There is none until something has asked for one, and until then a keyring's first key encrypts. */
typedef VEC(RootKey *) RootKeys;

extern const Type root_key_type;

const RootKey *root_keys_find(const RootKeys *keys, Id id);
/* The one that encrypts and signs at this time, or NULL. */
const RootKey *root_keys_active(const RootKeys *keys, int64_t now_ns);
/* "active", "inactive" or "prepublished". */
const char *root_key_state(const RootKeys *keys, const RootKey *key, int64_t now_ns);
