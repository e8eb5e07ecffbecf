/* Any text is refused as a JWT, or is parsed; and none verifies under a key that has signed nothing. */
#include "api/acl/jwt.h"
#include "base/data/text.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup(data, size);
    AUTO_JWT Jwt jwt = {0};
    AUTO_ERROR Error *error = jwt_parse(text, &jwt);
    if (error)
        return 0;
    assert(text_after(text, buf_text(&jwt.signed_text)) && !jwt_has_audience(&jwt, "\xff"));
    AUTO_BUF Buf modulus = {0};
    while (modulus.size < 256)
        buf_add_char(&modulus, (char)0xd7);
    error = jwt_verify(&jwt, &modulus, 0);
    assert(error);
    return 0;
}
