/* The secrets interface: see orch/secrets.h. client/secrets calls it. */
#pragma once

#include "orch/secrets.h"
#include "plugin/host/interface.h"

extern const Interface secrets_interface;

typedef enum {
    SECRETS_READ,
    SECRETS_LOGIN,
    SECRETS_RENEW,
    SECRETS_REVOKE,
} SecretsMethod;

/* A copy of an OrchSecret. */
typedef struct {
    OrchSecretAnswer table;
    char *content, *lease;
    int64_t ttl_ns;
    bool renewable, is_issued;
} GivenSecret;

/* plugin_call for one of the methods. It fails if the plugin gives no content where it should. */
MUST_USE Error *secrets_call(const Plugin *plugin, SecretsMethod method, Call *call, const OrchSecretRequest *request,
                             GivenSecret *given);
void given_secret_free(GivenSecret *given);
