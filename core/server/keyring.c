/* Encrypts variables with AES-256-GCM. */
#include "server/keyring.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

#include "base/file.h"
#include "model/record_wire.h"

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
    VEC(Key *) keys; /* the last one encrypts */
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

static Error *create(const char *path, Keyring **out)
{
    AUTO_RECORD Keyring *keyring = record_new(&keyring_type);
    keyring->format = KEYRING_FORMAT;
    Key *key = records_add_new(&keyring->keys, &key_type);
    key->id = id_new();
    random_bytes(buf_room(&key->secret, KEY_BYTES), KEY_BYTES);
    buf_resize(&key->secret, KEY_BYTES);
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, keyring);
    TRY(file_replace(path, bytes.data, bytes.size, 0600, WRITE_DURABLE));
    *out = TAKE(keyring);
    return NULL;
}

Error *keyring_open(const char *path, Keyring **out)
{
    AUTO_BUF Buf bytes = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_FILE, &bytes);
    if (error)
        return error->code == ERROR_NOT_FOUND ? create(path, out) : TAKE(error);
    AUTO_RECORD Keyring *keyring = NULL;
    TRY_WRAP(record_unpack(&keyring_type, bytes.data, bytes.size, WIRE_MESSAGE, &keyring), "%s is damaged", path);
    if (keyring->format != KEYRING_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "%s has format %" PRId64 ", and orch " ORCH_VERSION " reads format %d",
                         path, keyring->format, KEYRING_FORMAT);
    if (!keyring->keys.count)
        return error_new(ERROR_INVALID, "%s holds no key", path);
    *out = TAKE(keyring);
    return NULL;
}

/* Appends the result to `out`. */
static Error *run_cipher(const Key *key, const Variable *variable, bool encrypt, const char *nonce, const char *data,
                         size_t size, Buf *out)
{
    AUTO_FREE char *owner = xasprintf("%s:%s", variable->namespace_name, variable->path);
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
        return error_new(ERROR_FAILED, "cannot %s variable %s: %s", encrypt ? "encrypt" : "decrypt", variable->path,
                         gnutls_strerror(result));
    buf_resize(out, out->size + room);
    return NULL;
}

Error *keyring_seal(const Keyring *keyring, Variable *variable, const StringMap *items)
{
    AUTO_BUF Buf plain = {0};
    record_pack(&plain, &(Plaintext){RECORD_OF(plaintext_type), *items});
    char nonce[NONCE_BYTES];
    random_bytes(nonce, sizeof nonce);
    const Key *key = vec_last(&keyring->keys);
    variable->key_id = key->id;
    buf_add(&variable->sealed, nonce, sizeof nonce);
    return run_cipher(key, variable, true, nonce, plain.data, plain.size, &variable->sealed);
}

Error *keyring_unseal(const Keyring *keyring, const Variable *variable, StringMap *items)
{
    const Buf *sealed = &variable->sealed;
    VEC_EACH (key, &keyring->keys) {
        if (!id_equal(key->id, variable->key_id) || sealed->size < NONCE_BYTES)
            continue;
        AUTO_BUF Buf plain = {0};
        AUTO_RECORD Plaintext *read = NULL;
        TRY(run_cipher(key, variable, false, sealed->data, sealed->data + NONCE_BYTES, sealed->size - NONCE_BYTES,
                       &plain));
        TRY(record_unpack(&plaintext_type, plain.data, plain.size, WIRE_STORED, &read));
        string_map_merge(items, &read->items);
        return NULL;
    }
    return error_new(ERROR_FAILED,
                     "variable %s needs key %s, which the server's keyring file lacks; restore that file from a backup",
                     variable->path, ID_TEXT(variable->key_id));
}
