/* Any text is refused as a join token, or reads the same once it is written again. */
#include "base/data/text.h"
#include "cmd/orch/cluster_commands/join_token.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup(data, size);
    JoinToken token, again;
    AUTO_ERROR Error *error = join_token_parse(text, &token);
    if (error)
        return 0;
    AUTO_FREE char *written = join_token_format(&token);
    error = join_token_parse(written, &again);
    assert(!error && again.is_for_server == token.is_for_server && text_equal(again.digest, token.digest) &&
           id_equal(again.secret, token.secret));
    return 0;
}
