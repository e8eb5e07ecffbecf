/* Digests and workload tokens, with SHA-256. A secret is a random UUID, so it needs neither salt nor stretching. */
#include "api/acl/secrets.h"

#include <gnutls/crypto.h>
#include <strings.h>

#include "base/data/text.h"

#define WORKLOAD_TOKEN_PREFIX "alloc."

enum {
    DIGEST_BYTES = 32
};

const char *exchange_secret(const Exchange *exchange)
{
    static const char bearer[] = "Bearer ";
    const char *secret = exchange_header(exchange, TOKEN_HEADER);
    if (!text_is_empty(secret))
        return secret;
    /* A browser can give a websocket no header of its own, so the web page offers the token as a second protocol. */
    secret =
        text_after(text_or_empty(exchange_header(exchange, "Sec-WebSocket-Protocol")), WEBSOCKET_PROTOCOL ", token.");
    if (!text_is_empty(secret))
        return secret;
    secret = exchange_header(exchange, "Authorization");
    return secret && strncasecmp(secret, bearer, strlen(bearer)) == 0 ? secret + strlen(bearer) : NULL;
}

char *secret_digest(const char *secret)
{
    unsigned char digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, secret, strlen(secret), digest) < 0)
        abort();
    Buf text = {0};
    hex_encode(&text, digest, sizeof digest);
    return buf_take(&text);
}

Id secret_derive(const char *maker, Id salt)
{
    unsigned char mac[DIGEST_BYTES];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, &salt, sizeof salt, maker, strlen(maker), mac) < 0)
        abort();
    Id secret;
    memcpy(&secret, mac, sizeof secret);
    return secret;
}

char *workload_token_make(Id node_secret, Id alloc_id, const char *task)
{
    Buf pass = {0};
    buf_printf(&pass, WORKLOAD_TOKEN_PREFIX "%s.", ID_TEXT(alloc_id));
    AUTO_FREE char *claim = xasprintf("%s%s", pass.data, task);
    unsigned char signature[DIGEST_BYTES];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, &node_secret, sizeof node_secret, claim, strlen(claim), signature) < 0)
        abort();
    hex_encode(&pass, signature, sizeof signature);
    return buf_take(&pass);
}

bool workload_token_names_alloc(const char *secret, Id *alloc_id)
{
    const char *rest = text_after(secret, WORKLOAD_TOKEN_PREFIX);
    AUTO_FREE char *id = rest ? xmemdup(rest, strcspn(rest, ".")) : NULL;
    return id && id_parse(id, alloc_id);
}

bool workload_token_is_for(const char *secret, Id node_secret, Id alloc_id, const char *task)
{
    AUTO_FREE char *pass = workload_token_make(node_secret, alloc_id, task);
    return strlen(secret) == strlen(pass) && gnutls_memcmp(secret, pass, strlen(pass)) == 0;
}
