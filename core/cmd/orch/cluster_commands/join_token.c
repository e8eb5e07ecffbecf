/* Reads and writes join tokens. */
#include "cmd/orch/cluster_commands/join_token.h"

#include <gnutls/crypto.h>

#include "base/data/text.h"

Error *join_token_parse(const char *text, JoinToken *token)
{
    AUTO_FREE char *trimmed = text_trimmed(text);
    const char *of_server = text_after(trimmed, "ORCH1-server-"),
               *digest = of_server ?: text_after(trimmed, "ORCH1-client-");
    size_t size = sizeof token->digest - 1;
    *token = (JoinToken){.is_for_server = of_server != NULL};
    if (!digest)
        return error_new(ERROR_INVALID, "a join token starts with ORCH1-; `orch cluster token` on a server prints one");
    if (strspn(digest, "0123456789abcdef") != size || digest[size] != '-' ||
        !id_parse(digest + size + 1, &token->secret))
        return error_new(ERROR_INVALID, "the join token is damaged or cut short");
    memcpy(token->digest, digest, size);
    return NULL;
}

char *join_token_format(const JoinToken *token)
{
    return xasprintf("ORCH1-%s-%s-%s", token->is_for_server ? "server" : "client", token->digest,
                     ID_TEXT(token->secret));
}

void join_token_pin(JoinToken *token, const char *authority)
{
    unsigned char digest[32];
    AUTO_BUF Buf text = {0};
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, authority, strlen(authority), digest) < 0)
        abort();
    hex_encode(&text, digest, sizeof digest);
    memcpy(token->digest, buf_text(&text), sizeof token->digest);
}
