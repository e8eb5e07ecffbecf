/* JSON Web Tokens with RS256, in the compact form (RFC 7515 and 7519). Any thread. */
#pragma once

#include "base/data/value.h"

enum {
    JWT_MAX_BYTES = 64 << 10
};

/* Makes an RSA key, which takes a tenth of a second or more. Its exponent is JWT_EXPONENT. */
MUST_USE Error *jwt_make_key(Buf *private_key, Buf *modulus);
#define JWT_EXPONENT "AQAB"
/* `claims` is a JSON object. */
MUST_USE Error *jwt_sign(const Buf *private_key, const char *key_id, const char *claims, char **jwt);

/* Nothing in it may be believed until jwt_verify has passed. */
typedef struct {
    json_t *header, *claims; /* both are objects */
    Buf signed_text, signature;
} Jwt;

/* Tells a JWT from the other kinds of secret, and checks nothing. */
bool text_looks_like_jwt(const char *text);
/* Free the result either way. No error quotes the token. */
MUST_USE Error *jwt_parse(const char *text, Jwt *jwt);
void jwt_free(Jwt *jwt);
#define AUTO_JWT CLEANUP(jwt_free)

/* Checks the signature, and "exp" if there is one. */
MUST_USE Error *jwt_verify(const Jwt *jwt, const Buf *modulus, int64_t now_ns);
/* NULL unless the claim is a string. */
const char *jwt_claim(const Jwt *jwt, const char *name);
bool jwt_has_audience(const Jwt *jwt, const char *audience);
/* Whether it is that string, or an array that has it. */
bool json_is_or_has_text(const json_t *json, const char *text);
/* NULL unless the member is a string. */
static inline const char *json_member_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

void base64url_encode(Buf *out, const void *data, size_t size);
MUST_USE Error *base64url_decode(Buf *out, const char *text, size_t size);
