/* Any JSON is refused as a key set and as a discovery document, or is read; and none of its keys has signed a JWT that
 * nobody signed. */
#include "api/acl/jwks.h"
#include "base/data/text.h"
#include "target.h"

#define ISSUER "https://id.test"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *document = json_loadb((const char *)data, size, 0, NULL);
    Discovery discovery;
    AUTO_ERROR Error *not_discovery = discovery_read(document, ISSUER, &discovery);
    assert(not_discovery || (text_after(discovery.issuer, ISSUER) && text_after(discovery.jwks_url, "https://")));

    AUTO_PUBLIC_KEYS PublicKeys keys = {0};
    AUTO_ERROR Error *not_keys = public_keys_add_jwks(&keys, document);
    assert(!not_keys == (keys.count > 0));
    AUTO_STRINGS Strings algorithms = strings_split("RS256,PS384,ES256,EdDSA", ',');
    VEC_EACH (algorithm, &algorithms) {
        AUTO_JWT Jwt jwt = {.header = json_pack("{ss}", "alg", algorithm)};
        buf_add_text(&jwt.signed_text, "e30.e30");
        while (jwt.signature.size < 64)
            buf_add_char(&jwt.signature, 7);
        AUTO_ERROR Error *error = jwt_check_signature(&jwt, &keys, &algorithms);
        assert(error);
    }
    return 0;
}
