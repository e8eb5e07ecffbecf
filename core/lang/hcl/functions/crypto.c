/* Functions for hashes, UUIDs and decryption. */
#include <crypt.h>
#include <gnutls/abstract.h>
#include <gnutls/crypto.h>

#include "base/data/id.h"
#include "base/data/text.h"
#include "lang/hcl/functions.h"

enum {
    LONGEST_DIGEST_BYTES = 64,
    DECRYPTION_STEPS = 200000
};

static bool digest(Call *call, gnutls_digest_algorithm_t algorithm, const char *data, size_t size, uint8_t *out)
{
    int problem = gnutls_hash_fast(algorithm, data, size, out);
    return !problem || call_fail(call, "%s", gnutls_strerror(problem));
}

/* The functions are named as the library names the algorithms. */
static const HclValue *run_hash(Call *call)
{
    gnutls_digest_algorithm_t algorithm = gnutls_digest_get_id(call->expression->call.name);
    uint8_t bytes[LONGEST_DIGEST_BYTES];
    if (!hcl_spend(call->hcl, 50) || !digest(call, algorithm, call_text(call, 0), call->arguments[0]->size, bytes))
        return NULL;
    AUTO_BUF Buf text = {0};
    hex_encode(&text, bytes, gnutls_hash_get_len(algorithm));
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_bcrypt(Call *call)
{
    int64_t cost = call->count > 1 && call_int(call, 1) >= 4 ? call_int(call, 1) : 10;
    if (call->count > 2 || cost > 31 || call->arguments[0]->size > 72)
        return call_fail(call, "takes a password of at most 72 bytes, and a cost of at most 31");
    if (!hcl_spend(call->hcl, (size_t)500 << MIN(cost, 20)))
        return NULL;
    char salt[CRYPT_GENSALT_OUTPUT_SIZE];
    AUTO_FREE struct crypt_data *work = NEW(struct crypt_data);
    const char *hash = crypt_gensalt_rn("$2a$", (unsigned long)cost, NULL, 0, salt, sizeof salt)
                           ? crypt_rn(call_text(call, 0), salt, work, sizeof *work)
                           : NULL;
    return hash ? hcl_text(call->hcl, hash) : call_fail(call, "the system's crypt library does not offer bcrypt");
}

static const HclValue *run_rsadecrypt(Call *call)
{
    AUTO_BUF Buf secret = {0};
    if (!call_decode_base64(call, 0, &secret) || !hcl_spend(call->hcl, DECRYPTION_STEPS))
        return NULL;
    gnutls_datum_t pem = {(uint8_t *)call_text(call, 1), (unsigned)call->arguments[1]->size}, plain = {0};
    gnutls_privkey_t key;
    if (gnutls_privkey_init(&key))
        out_of_memory();
    int problem = gnutls_privkey_import_x509_raw(key, &pem, GNUTLS_X509_FMT_PEM, NULL, GNUTLS_PKCS_PLAIN);
    if (!problem)
        problem = gnutls_privkey_decrypt_data(
            key, 0, &(gnutls_datum_t){(uint8_t *)buf_text(&secret), (unsigned)secret.size}, &plain);
    const HclValue *text = problem ? call_fail(call, "cannot decrypt with this key: %s", gnutls_strerror(problem))
                                   : call_checked_string(call, plain.size ? (char *)plain.data : "", plain.size);
    gnutls_free(plain.data);
    gnutls_privkey_deinit(key);
    return text;
}

static const HclValue *uuid_of_version(Call *call, Id id, unsigned version)
{
    id.bytes[6] = (uint8_t)((id.bytes[6] & 0x0f) | version << 4);
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
    return hcl_spend(call->hcl, 50) ? hcl_text(call->hcl, ID_TEXT(id)) : NULL;
}

static const HclValue *run_uuidv4(Call *call)
{
    return uuid_of_version(call, id_new(), 4);
}

static const HclValue *run_uuidv5(Call *call)
{
    static const char *const spaces[][2] = {{"dns", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"},
                                            {"url", "6ba7b811-9dad-11d1-80b4-00c04fd430c8"},
                                            {"oid", "6ba7b812-9dad-11d1-80b4-00c04fd430c8"},
                                            {"x500", "6ba7b814-9dad-11d1-80b4-00c04fd430c8"}};
    const char *space = call_text(call, 0);
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        space = text_equal(space, spaces[i][0]) ? spaces[i][1] : space;
    Id id;
    if (!id_parse(space, &id))
        return call_fail(call, "the namespace must be dns, url, oid, x500 or a UUID, not \"%s\"", space);
    AUTO_BUF Buf named = {0};
    buf_add(&named, id.bytes, sizeof id.bytes);
    buf_add_text(&named, call_text(call, 1));
    uint8_t bytes[LONGEST_DIGEST_BYTES];
    if (!digest(call, GNUTLS_DIG_SHA1, named.data, named.size, bytes))
        return NULL;
    memcpy(id.bytes, bytes, sizeof id.bytes);
    return uuid_of_version(call, id, 5);
}

const Function crypto_functions[] = {
    {"bcrypt", "si*", run_bcrypt}, {"md5", "s", run_hash},       {"rsadecrypt", "ss", run_rsadecrypt},
    {"sha1", "s", run_hash},       {"sha256", "s", run_hash},    {"sha512", "s", run_hash},
    {"uuidv4", "", run_uuidv4},    {"uuidv5", "ss", run_uuidv5}, {0},
};
