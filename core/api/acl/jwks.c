/* Reads public keys and discovery documents, and verifies signatures, with GnuTLS. */
#include "api/acl/jwks.h"

#include <gnutls/abstract.h>
#include <gnutls/crypto.h>

#include "base/data/text.h"

enum {
    MOST_KEYS = 100,
    FEWEST_RSA_BITS = 2048,
    MOST_RSA_BITS = 8192,
};

typedef struct {
    const char *name;
    gnutls_sign_algorithm_t sign;
    gnutls_pk_algorithm_t key_kind;
    const char *curve_name;
    gnutls_ecc_curve_t curve;
} Algorithm;

static const Algorithm known_algorithms[] = {
    {"RS256", GNUTLS_SIGN_RSA_SHA256, .key_kind = GNUTLS_PK_RSA},
    {"RS384", GNUTLS_SIGN_RSA_SHA384, .key_kind = GNUTLS_PK_RSA},
    {"RS512", GNUTLS_SIGN_RSA_SHA512, .key_kind = GNUTLS_PK_RSA},
    {"PS256", GNUTLS_SIGN_RSA_PSS_RSAE_SHA256, .key_kind = GNUTLS_PK_RSA},
    {"PS384", GNUTLS_SIGN_RSA_PSS_RSAE_SHA384, .key_kind = GNUTLS_PK_RSA},
    {"PS512", GNUTLS_SIGN_RSA_PSS_RSAE_SHA512, .key_kind = GNUTLS_PK_RSA},
    {"ES256", GNUTLS_SIGN_ECDSA_SHA256, GNUTLS_PK_ECDSA, "P-256", GNUTLS_ECC_CURVE_SECP256R1},
    {"ES384", GNUTLS_SIGN_ECDSA_SHA384, GNUTLS_PK_ECDSA, "P-384", GNUTLS_ECC_CURVE_SECP384R1},
    {"ES512", GNUTLS_SIGN_ECDSA_SHA512, GNUTLS_PK_ECDSA, "P-521", GNUTLS_ECC_CURVE_SECP521R1},
    {"EdDSA", GNUTLS_SIGN_EDDSA_ED25519, GNUTLS_PK_EDDSA_ED25519, "Ed25519", GNUTLS_ECC_CURVE_ED25519},
};

static const Algorithm *find_algorithm(const char *name)
{
    for (size_t at = 0; at < COUNT_OF(known_algorithms); at++)
        if (text_equal(known_algorithms[at].name, name))
            return &known_algorithms[at];
    return NULL;
}

Error *jwt_check_algorithm(const char *name)
{
    return find_algorithm(name)
               ? NULL
               : error_new(ERROR_INVALID, "\"%s\" is not RS, PS or ES with 256, 384 or 512, nor EdDSA", name);
}

static gnutls_pubkey_t key_new(void)
{
    gnutls_pubkey_t key;
    if (gnutls_pubkey_init(&key) < 0)
        out_of_memory();
    return key;
}

/* Takes the key, whose import gave `result`. */
static bool keep_if_usable(PublicKeys *keys, const char *id, gnutls_pubkey_t key, int result)
{
    unsigned bits = 0;
    bool usable = result >= 0 && (gnutls_pubkey_get_pk_algorithm(key, &bits) != GNUTLS_PK_RSA ||
                                  (bits >= FEWEST_RSA_BITS && bits <= MOST_RSA_BITS));
    PublicKey kept = {usable && id ? xstrdup(id) : NULL, key};
    if (usable)
        vec_push(keys, kept);
    else
        gnutls_pubkey_deinit(key);
    return usable;
}

Error *public_keys_add_pem(PublicKeys *keys, const char *pem)
{
    gnutls_pubkey_t key = key_new();
    gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    int result = strstr(pem, "BEGIN CERTIFICATE") ? gnutls_pubkey_import_x509_raw(key, &text, GNUTLS_X509_FMT_PEM, 0)
                                                  : gnutls_pubkey_import(key, &text, GNUTLS_X509_FMT_PEM);
    if (keep_if_usable(keys, NULL, key, result))
        return NULL;
    return error_new(ERROR_INVALID, "it is not a public key or a certificate in PEM, or is RSA outside %d to %d bits",
                     FEWEST_RSA_BITS, MOST_RSA_BITS);
}

/* Empty if the member is absent or malformed. */
static gnutls_datum_t decode_member(const json_t *object, const char *name, Buf *bytes)
{
    const char *text = text_or_empty(json_member_text(object, name));
    AUTO_ERROR Error *error = base64url_decode(bytes, text, strcspn(text, "="));
    return (gnutls_datum_t){(unsigned char *)buf_text(bytes), error ? 0 : (unsigned)bytes->size};
}

static int import_jwk(gnutls_pubkey_t key, const json_t *jwk)
{
    bool is_rsa = text_equal(json_member_text(jwk, "kty"), "RSA");
    AUTO_BUF Buf first_bytes = {0};
    AUTO_BUF Buf second_bytes = {0};
    gnutls_datum_t first = decode_member(jwk, is_rsa ? "n" : "x", &first_bytes);
    gnutls_datum_t second = decode_member(jwk, is_rsa ? "e" : "y", &second_bytes);
    if (is_rsa)
        return first.size && second.size && second.size <= sizeof(uint64_t)
                   ? gnutls_pubkey_import_rsa_raw(key, &first, &second)
                   : GNUTLS_E_INVALID_REQUEST;
    for (const Algorithm *each = known_algorithms; each < known_algorithms + COUNT_OF(known_algorithms); each++) {
        bool has_y = each->key_kind == GNUTLS_PK_ECDSA;
        if (each->curve_name && text_equal(json_member_text(jwk, "crv"), each->curve_name) && first.size &&
            has_y == (second.size > 0))
            return gnutls_pubkey_import_ecc_raw(key, each->curve, &first, has_y ? &second : NULL);
    }
    return GNUTLS_E_INVALID_REQUEST;
}

Error *public_keys_add_jwks(PublicKeys *keys, const json_t *set)
{
    const json_t *list = json_object_get(set, "keys");
    if (json_array_size(list) > MOST_KEYS)
        return error_new(ERROR_INVALID, "the key set has more than %d keys", MOST_KEYS);
    for (size_t at = 0; at < json_array_size(list); at++) {
        const json_t *jwk = json_array_get(list, at);
        if (!text_equal(text_or(json_member_text(jwk, "use"), "sig"), "sig"))
            continue;
        gnutls_pubkey_t key = key_new();
        keep_if_usable(keys, json_member_text(jwk, "kid"), key, import_jwk(key, jwk));
    }
    return keys->count ? NULL : error_new(ERROR_INVALID, "the key set has no key that can verify a signature");
}

void public_keys_free(PublicKeys *keys)
{
    VEC_EACH (each, keys) {
        free(each.id);
        gnutls_pubkey_deinit(each.key);
    }
    vec_free(keys);
}

static bool has_signed(gnutls_pubkey_t key, const Algorithm *algorithm, const Jwt *jwt)
{
    if (gnutls_pubkey_get_pk_algorithm(key, NULL) != (int)algorithm->key_kind)
        return false;
    gnutls_datum_t input = {(unsigned char *)jwt->signed_text.data, (unsigned)jwt->signed_text.size};
    gnutls_datum_t signature = {(unsigned char *)jwt->signature.data, (unsigned)jwt->signature.size};
    if (algorithm->key_kind != GNUTLS_PK_ECDSA)
        return signature.size && gnutls_pubkey_verify_data2(key, algorithm->sign, 0, &input, &signature) >= 0;

    /* A JWT has the two numbers side by side, and GnuTLS wants them in DER. */
    unsigned half = (unsigned)gnutls_ecc_curve_get_size(algorithm->curve);
    gnutls_datum_t der = {0};
    bool good = signature.size == 2 * half &&
                gnutls_encode_rs_value(&der, &(gnutls_datum_t){signature.data, half},
                                       &(gnutls_datum_t){signature.data + half, half}) >= 0 &&
                gnutls_pubkey_verify_data2(key, algorithm->sign, 0, &input, &der) >= 0;
    gnutls_free(der.data);
    return good;
}

Error *jwt_check_signature(const Jwt *jwt, const PublicKeys *keys, const Strings *algorithms)
{
    const char *name = text_or_empty(json_member_text(jwt->header, "alg")), *id = json_member_text(jwt->header, "kid");
    const Algorithm *algorithm = find_algorithm(name);
    if (!algorithm || !(algorithms->count ? strings_contain(algorithms, name) : text_equal(name, "RS256")))
        return error_new(ERROR_DENIED, "the JWT's algorithm is not among the auth method's SigningAlgs");
    if (json_object_get(jwt->header, "crit"))
        return error_new(ERROR_DENIED, "the JWT's header demands extensions, of which orch has none");
    VEC_EACH (each, keys)
        if ((!id || !each.id || text_equal(id, each.id)) && has_signed(each.key, algorithm, jwt))
            return NULL;
    return error_new(ERROR_NOT_FOUND, "the JWT is signed by none of the auth method's keys");
}

bool url_is_http(const char *url)
{
    return url && (text_after(url, "https://") || text_after(url, "http://"));
}

static bool lists(const json_t *document, const char *name, const char *word)
{
    return json_is_or_has_text(json_object_get(document, name), word);
}

Error *discovery_read(const json_t *document, const char *issuer, Discovery *discovery)
{
    static const char methods[] = "token_endpoint_auth_methods_supported";
    *discovery = (Discovery){
        json_member_text(document, "issuer"),
        json_member_text(document, "jwks_uri"),
        json_member_text(document, "authorization_endpoint"),
        json_member_text(document, "token_endpoint"),
        json_member_text(document, "userinfo_endpoint"),
        lists(document, "code_challenge_methods_supported", "S256"),
        lists(document, methods, "client_secret_post") && !lists(document, methods, "client_secret_basic"),
    };
    AUTO_FREE char *bare = xmemdup(issuer, strlen(issuer) - text_ends_with(issuer, "/"));
    const char *rest = discovery->issuer ? text_after(discovery->issuer, bare) : NULL;
    if (!rest || (*rest && !text_equal(rest, "/")))
        return error_new(ERROR_INVALID, "it names the issuer \"%s\", not \"%s\"", text_or_empty(discovery->issuer),
                         issuer);
    if (!discovery->jwks_url)
        return error_new(ERROR_INVALID, "it has no jwks_uri");
    const char *urls[] = {discovery->jwks_url, discovery->authorization_url, discovery->token_url,
                          discovery->user_info_url};
    bool secure = text_after(issuer, "https://");
    for (size_t at = 0; at < COUNT_OF(urls); at++)
        if (urls[at] && (!url_is_http(urls[at]) || (secure && !text_after(urls[at], "https://"))))
            return error_new(ERROR_INVALID, "\"%s\" is not an %s address", urls[at], secure ? "https" : "http");
    return NULL;
}
