/* Talks to the issuer behind one version of an auth method, and judges its JWTs. These calls block, so they are for
 * workers, and for one at a time. */
#pragma once

#include <stdatomic.h>

#include "api/acl/jwks.h"
#include "model/cluster/auth_method.h"

/* Starts zeroed but for its method. */
typedef struct {
    AuthMethod *method;
    PublicKeys keys;
    json_t *document; /* of discovery, or NULL */
    Discovery discovery;
    int64_t tried_ns, fetched_ns; /* monotonic */
    const atomic_bool *cancelled; /* of the present call */
} Provider;

/* On the loop. */
void provider_clear(Provider *provider);

/* One sign-in by OIDC. All is borrowed. */
typedef struct {
    const char *redirect_uri, *state, *nonce, *code_verifier;
    const char *code, *issuer, *client_secret; /* once the user is back; the last two may be NULL */
} OidcFlow;

/* Gives the claims of a JWT that the method accepts. */
MUST_USE Error *provider_verify(Provider *provider, const char *token, json_t **claims);
/* Appends the address to send the user to. */
MUST_USE Error *provider_auth_url(Provider *provider, const OidcFlow *flow, Buf *url);
/* Exchanges the code for an ID token, and gives its claims with those of the user info. */
MUST_USE Error *provider_redeem(Provider *provider, const OidcFlow *flow, json_t **claims);
