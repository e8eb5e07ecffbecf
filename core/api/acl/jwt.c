/* Signs, parses and verifies JWTs, with GnuTLS. */
#include "api/acl/jwt.h"

#include <gnutls/abstract.h>
#include <gnutls/x509.h>

#include "base/data/text.h"
#include "base/data/units.h"

enum {
    KEY_BITS = 2048
};

static void translate(char *text, const char *from, const char *to)
{
    for (char *at = text; (at = strpbrk(at, from)); at++)
        *at = to[strchr(from, *at) - from];
}

void base64url_encode(Buf *out, const void *data, size_t size)
{
    AUTO_BUF Buf padded = {0};
    base64_encode(&padded, data, size);
    if (padded.size)
        translate(padded.data, "+/", "-_");
    buf_add(out, buf_text(&padded), strcspn(buf_text(&padded), "="));
}

Error *base64url_decode(Buf *out, const char *text, size_t size)
{
    AUTO_FREE char *padded = xasprintf("%.*s%.*s", (int)size, text, (int)(-size % 4), "===");
    translate(padded, "-_", "+/");
    return base64_decode(out, padded, strlen(padded));
}

static gnutls_datum_t datum_of(const Buf *bytes)
{
    return (gnutls_datum_t){(unsigned char *)bytes->data, (unsigned)bytes->size};
}

static void take_datum(Buf *out, gnutls_datum_t datum)
{
    buf_add(out, datum.data, datum.size);
    gnutls_free(datum.data);
}

Error *jwt_make_key(Buf *private_key, Buf *modulus)
{
    gnutls_x509_privkey_t key = NULL;
    gnutls_datum_t encoded = {0}, number = {0};
    int result = gnutls_x509_privkey_init(&key) ?: gnutls_x509_privkey_generate(key, GNUTLS_PK_RSA, KEY_BITS, 0);
    result = result ?: gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_DER, &encoded);
    result = result ?: gnutls_x509_privkey_export_rsa_raw(key, &number, NULL, NULL, NULL, NULL, NULL);
    gnutls_x509_privkey_deinit(key);
    take_datum(private_key, encoded);
    take_datum(modulus, number);
    if (modulus->size && !modulus->data[0])
        buf_consume(modulus, 1);
    return result ? error_new(ERROR_FAILED, "cannot make a signing key: %s", gnutls_strerror(result)) : NULL;
}

Error *jwt_sign(const Buf *private_key, const char *key_id, const char *claims, char **jwt)
{
    AUTO_FREE char *header = xasprintf("{\"alg\":\"RS256\",\"kid\":\"%s\",\"typ\":\"JWT\"}", key_id);
    AUTO_BUF Buf text = {0};
    base64url_encode(&text, header, strlen(header));
    buf_add_char(&text, '.');
    base64url_encode(&text, claims, strlen(claims));

    gnutls_privkey_t key = NULL;
    gnutls_datum_t encoded = datum_of(private_key), input = datum_of(&text), signature = {0};
    int result =
        gnutls_privkey_init(&key) ?: gnutls_privkey_import_x509_raw(key, &encoded, GNUTLS_X509_FMT_DER, NULL, 0);
    result = result ?: gnutls_privkey_sign_data2(key, GNUTLS_SIGN_RSA_SHA256, 0, &input, &signature);
    gnutls_privkey_deinit(key);
    if (result)
        return error_new(ERROR_FAILED, "cannot sign with key %s: %s", key_id, gnutls_strerror(result));
    buf_add_char(&text, '.');
    base64url_encode(&text, signature.data, signature.size);
    gnutls_free(signature.data);
    *jwt = buf_take(&text);
    return NULL;
}

bool text_looks_like_jwt(const char *text)
{
    return text_after(text, "eyJ") && strchr(text, '.');
}

static bool read_object(const char *start, const char *end, json_t **object)
{
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = base64url_decode(&text, start, (size_t)(end - start));
    *object = error ? NULL : json_loadb(buf_text(&text), text.size, JSON_REJECT_DUPLICATES, NULL);
    return json_is_object(*object);
}

Error *jwt_parse(const char *text, Jwt *jwt)
{
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (size > JWT_MAX_BYTES)
        return error_new(ERROR_INVALID, "a JWT may have at most %d bytes", JWT_MAX_BYTES);
    const char *first = strchr(text, '.'), *second = first ? strchr(first + 1, '.') : NULL;
    if (text[size] || !second || strchr(second + 1, '.'))
        return error_new(ERROR_INVALID, "a JWT has three parts in base64url, with dots between them");
    AUTO_ERROR Error *error = base64url_decode(&jwt->signature, second + 1, strlen(second + 1));
    /* The last digit may have spare bits, and a token should have one spelling. */
    AUTO_BUF Buf spelling = {0};
    base64url_encode(&spelling, buf_text(&jwt->signature), jwt->signature.size);
    if (error || !text_equal(buf_text(&spelling), second + 1) || !read_object(text, first, &jwt->header) ||
        !read_object(first + 1, second, &jwt->claims))
        return error_new(ERROR_INVALID, "a part of the JWT cannot be decoded");
    buf_add(&jwt->signed_text, text, (size_t)(second - text));
    return NULL;
}

void jwt_free(Jwt *jwt)
{
    json_decref(jwt->header);
    json_decref(jwt->claims);
    buf_free(&jwt->signed_text);
    buf_free(&jwt->signature);
}

Error *jwt_verify(const Jwt *jwt, const Buf *modulus, int64_t now_ns)
{
    if (!text_equal(json_string_value(json_object_get(jwt->header, "alg")), "RS256"))
        return error_new(ERROR_DENIED, "the JWT is not signed with RS256");
    gnutls_pubkey_t key = NULL;
    gnutls_datum_t number = datum_of(modulus), exponent = {(unsigned char[]){1, 0, 1}, 3};
    gnutls_datum_t input = datum_of(&jwt->signed_text), signature = datum_of(&jwt->signature);
    int result = gnutls_pubkey_init(&key) ?: gnutls_pubkey_import_rsa_raw(key, &number, &exponent);
    result = result ?: gnutls_pubkey_verify_data2(key, GNUTLS_SIGN_RSA_SHA256, 0, &input, &signature);
    gnutls_pubkey_deinit(key);
    if (result < 0)
        return error_new(ERROR_DENIED, "the JWT's signature is wrong");
    const json_t *expiry = json_object_get(jwt->claims, "exp");
    if (expiry && json_number_value(expiry) <= (double)now_ns / SECOND)
        return error_new(ERROR_DENIED, "the JWT has expired");
    return NULL;
}

const char *jwt_claim(const Jwt *jwt, const char *name)
{
    return json_string_value(json_object_get(jwt->claims, name));
}

bool json_is_or_has_text(const json_t *json, const char *text)
{
    for (size_t at = 0; at < json_array_size(json); at++)
        if (text_equal(json_string_value(json_array_get(json, at)), text))
            return true;
    return text_equal(json_string_value(json), text);
}

bool jwt_has_audience(const Jwt *jwt, const char *audience)
{
    return json_is_or_has_text(json_object_get(jwt->claims, "aud"), audience);
}
