/* The public keys of an outside issuer of JWTs, and the documents that publish them. Any thread. */
#pragma once

#include <gnutls/gnutls.h>

#include "api/acl/jwt.h"

typedef struct {
    char *id; /* may be NULL */
    gnutls_pubkey_t key;
} PublicKey;
typedef VEC(PublicKey) PublicKeys;

/* Takes a public key or a certificate. */
MUST_USE Error *public_keys_add_pem(PublicKeys *keys, const char *pem);
/* Reads a JSON Web Key Set (RFC 7517). Keys that cannot verify a signature are passed over; one at least must. */
MUST_USE Error *public_keys_add_jwks(PublicKeys *keys, const json_t *set);
void public_keys_free(PublicKeys *keys);
#define AUTO_PUBLIC_KEYS CLEANUP(public_keys_free)

/* An error unless it is one of RS, PS and ES with 256, 384 or 512, or EdDSA. */
MUST_USE Error *jwt_check_algorithm(const char *name);
/* Checks the signature alone. With no algorithms, RS256 is allowed. ERROR_NOT_FOUND means that no key has made it. */
MUST_USE Error *jwt_check_signature(const Jwt *jwt, const PublicKeys *keys, const Strings *algorithms);

/* What an OIDC provider says of itself. The strings are borrowed from the document, and only the first two are sure to
 * be there. */
typedef struct {
    const char *issuer, *jwks_url, *authorization_url, *token_url, *user_info_url;
    bool offers_pkce, wants_secret_in_body;
} Discovery;

/* `issuer` is whom the document was asked of. If that is at https, so must all of its addresses be. */
MUST_USE Error *discovery_read(const json_t *document, const char *issuer, Discovery *discovery);
bool url_is_http(const char *url);
