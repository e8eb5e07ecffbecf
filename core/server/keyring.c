/* Encrypts variables and signing keys with AES-256-GCM. */
#include "server/keyring.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

#include "base/os/file.h"
#include "model/record/record_wire.h"

enum {
    KEYRING_FORMAT = 1,
    LARGEST_FILE = 1 << 20,
    KEY_BYTES = 32,
    NONCE_BYTES = 12,
    TAG_BYTES = 16
};

typedef struct {
    Record record;
    Id id;
    Buf secret;
} Key;

struct Keyring {
    Record record;
    int64_t format;
    VEC(Key *) keys;
};

typedef struct {
    Record record;
    StringMap items;
} Plaintext;

/* clang-format off */
static const Type key_type = TYPE(Key,
    FIELD(Key, id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(Key, secret, BYTES, 2, NULL, .flags = FIELD_REQUIRED));

static const Type keyring_type = TYPE(Keyring,
    FIELD(Keyring, format, INT, 1, NULL),
    FIELD(Keyring, keys, LIST, 2, NULL, .type = &key_type));

static const Type plaintext_type = TYPE(Plaintext,
    FIELD(Plaintext, items, STRING_MAP, 1, NULL));
/* clang-format on */

/* The format is read first, leniently, so that a newer one is refused by its number. Keys that were sent are read as
 * strictly as the file, since they are saved in it. */
static Error *decode(const void *data, size_t size, Keyring **out)
{
    AUTO_RECORD Keyring *keyring = NULL;
    TRY(record_unpack(&keyring_type, data, size, WIRE_MESSAGE, &keyring));
    if (keyring->format != KEYRING_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "it has format %" PRId64 ", and orch " ORCH_VERSION " reads format %d",
                         keyring->format, KEYRING_FORMAT);
    return record_unpack(&keyring_type, data, size, WIRE_STORED, out);
}

Keyring *keyring_new(void)
{
    return record_clone(&(Keyring){RECORD_OF(keyring_type), .format = KEYRING_FORMAT});
}

Error *keyring_open(const char *path, Keyring **keyring)
{
    AUTO_BUF Buf bytes = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_FILE, &bytes);
    if (!error)
        return error_wrap(decode(bytes.data, bytes.size, keyring), "cannot use %s", path);
    if (error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    *keyring = keyring_new();
    return NULL;
}

int64_t keyring_count(const Keyring *keyring)
{
    return (int64_t)keyring->keys.count;
}

Ids keyring_ids(const Keyring *keyring)
{
    Ids ids = {0};
    VEC_EACH (key, &keyring->keys)
        vec_push(&ids, key->id);
    return ids;
}

Id keyring_first_id(const Keyring *keyring)
{
    return keyring->keys.count ? keyring->keys.items[0]->id : (Id){0};
}

static Error *save(const char *path, const Keyring *grown, Keyring **keyring)
{
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, grown);
    TRY(file_replace(path, bytes.data, bytes.size, 0600, WRITE_DURABLE));
    record_replace(keyring, record_ref(grown));
    return NULL;
}

Error *keyring_add_new(const char *path, Keyring **keyring, Id id)
{
    AUTO_RECORD Keyring *grown = record_clone(*keyring);
    Key *key = records_add_new(&grown->keys, &key_type);
    key->id = id;
    random_bytes(buf_room(&key->secret, KEY_BYTES), KEY_BYTES);
    buf_resize(&key->secret, KEY_BYTES);
    return save(path, grown, keyring);
}

static const Key *find_key(const Keyring *keyring, Id id)
{
    VEC_EACH (key, &keyring->keys)
        if (id_equal(key->id, id))
            return key;
    return NULL;
}

bool keyring_has(const Keyring *keyring, Id id)
{
    return find_key(keyring, id);
}

Error *keyring_merge(const char *path, Keyring **keyring, const void *data, size_t size)
{
    AUTO_RECORD Keyring *other = NULL;
    TRY_WRAP(decode(data, size, &other), "cannot use the keys that were sent");
    AUTO_RECORD Keyring *grown = record_clone(*keyring);
    VEC_EACH (key, &other->keys)
        if (!find_key(grown, key->id))
            vec_push(&grown->keys, record_ref(key));
    return grown->keys.count > (*keyring)->keys.count ? save(path, grown, keyring) : NULL;
}

Error *keyring_remove(const char *path, Keyring **keyring, const Ids *ids)
{
    VEC_EACH (id, ids) {
        if (!find_key(*keyring, id))
            continue;
        AUTO_RECORD Keyring *rest = keyring_new();
        VEC_EACH (key, &(*keyring)->keys)
            if (!id_equal(key->id, id))
                vec_push(&rest->keys, record_ref(key));
        TRY(save(path, rest, keyring));
    }
    return NULL;
}

/* Appends the result to `out`. */
static Error *run_cipher(const Key *key, const char *owner, bool encrypt, const char *nonce, const char *data,
                         size_t size, Buf *out)
{
    gnutls_aead_cipher_hd_t cipher;
    gnutls_datum_t secret = {(unsigned char *)key->secret.data, (unsigned)key->secret.size};
    int result = gnutls_aead_cipher_init(&cipher, GNUTLS_CIPHER_AES_256_GCM, &secret);
    size_t room = size + TAG_BYTES;
    if (result == 0) {
        result = (encrypt ? gnutls_aead_cipher_encrypt : gnutls_aead_cipher_decrypt)(
            cipher, nonce, NONCE_BYTES, owner, strlen(owner), TAG_BYTES, data, size, buf_room(out, room), &room);
        gnutls_aead_cipher_deinit(cipher);
    }
    if (result < 0)
        return error_new(ERROR_FAILED, "cannot %s it: %s", encrypt ? "encrypt" : "decrypt", gnutls_strerror(result));
    buf_resize(out, out->size + room);
    return NULL;
}

static Error *error_no_key(ErrorCode code, Id id)
{
    return error_new(code, "it needs key %s, which the server's keyring file lacks; restore that file from a backup",
                     ID_TEXT(id));
}

Error *keyring_seal(const Keyring *keyring, Id key_id, const char *owner, const Buf *plain, Buf *sealed)
{
    const Key *key = find_key(keyring, key_id);
    if (!key)
        return error_no_key(ERROR_UNAVAILABLE, key_id);
    char nonce[NONCE_BYTES];
    random_bytes(nonce, sizeof nonce);
    buf_add(sealed, nonce, sizeof nonce);
    return run_cipher(key, owner, true, nonce, plain->data, plain->size, sealed);
}

Error *keyring_unseal(const Keyring *keyring, Id key_id, const char *owner, const Buf *sealed, Buf *plain)
{
    const Key *key = find_key(keyring, key_id);
    if (!key || sealed->size < NONCE_BYTES)
        return error_no_key(ERROR_FAILED, key_id);
    return run_cipher(key, owner, false, sealed->data, sealed->data + NONCE_BYTES, sealed->size - NONCE_BYTES, plain);
}

static char *owner_of(const Variable *variable)
{
    return xasprintf("%s:%s", variable->namespace_name, variable->path);
}

Error *keyring_seal_variable(const Keyring *keyring, Id key_id, Variable *variable, const StringMap *items)
{
    AUTO_BUF Buf plain = {0};
    AUTO_FREE char *owner = owner_of(variable);
    record_pack(&plain, &(Plaintext){RECORD_OF(plaintext_type), *items});
    variable->key_id = key_id;
    buf_free(&variable->sealed);
    return error_wrap(keyring_seal(keyring, key_id, owner, &plain, &variable->sealed), "variable %s", variable->path);
}

Error *keyring_unseal_variable(const Keyring *keyring, const Variable *variable, StringMap *items)
{
    if (!variable->sealed.size)
        return NULL;
    AUTO_BUF Buf plain = {0};
    AUTO_FREE char *owner = owner_of(variable);
    AUTO_RECORD Plaintext *read = NULL;
    TRY_WRAP(keyring_unseal(keyring, variable->key_id, owner, &variable->sealed, &plain), "variable %s",
             variable->path);
    TRY(record_unpack(&plaintext_type, plain.data, plain.size, WIRE_STORED, &read));
    string_map_merge(items, &read->items);
    return NULL;
}
