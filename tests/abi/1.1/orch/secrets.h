/* A secrets plugin reads secrets from a store for a task, on the task's node. Since 1.1.
 *
 * A task's `secret` block goes to the plugin whose name is its `provider`. The plugin named "vault" also serves the
 * task's `vault` block, and `secret`, `secrets` and `pkiCert` in its templates.
 *
 * The host decides when to renew and when to read again, so a plugin keeps no state. The messages of failures become
 * task events: keep secrets out of them. Each function runs on a worker, and calls overlap. */
#pragma once

#include "orch/plugin.h"

#define ORCH_SECRETS "orch.secrets/1"

/* More may be added, so refuse one that you do not know with ORCH_INVALID. Each says what `content` is to be. */
typedef enum OrchSecretUse {
    ORCH_SECRET_ITEMS,       /* For a `secret` block: a JSON object, whose members are ${secret.NAME.KEY}. */
    ORCH_SECRET_DOCUMENT,    /* For a template's `secret`: any JSON. With arguments, they are written to the path. */
    ORCH_SECRET_NAMES,       /* For `secrets`: a JSON list of the names under the path. */
    ORCH_SECRET_CERTIFICATE, /* For `pkiCert`: a JSON object with "Cert", "Key" and "CA". */
} OrchSecretUse;

/* What does not apply to a call is NULL. */
typedef struct OrchSecretRequest {
    size_t size;
    /* Who asks. A plugin that logs nobody in must use these to keep one job from another's secrets. */
    const char *job_namespace, *job_id, *task;
    const char *cluster, *store_namespace, *role; /* From the task's `vault` block. */
    const char *identity;                         /* For login: the task's JWT. */
    const char *token;                            /* What login gave. */
    const char *lease;                            /* For renew: that of a secret, or NULL to renew the token. */

    /* For read. The job's author has chosen them. */
    OrchSecretUse use;
    const char *path;
    const OrchValue *arguments; /* A map of strings: a template's KEY=VALUE arguments, or a `secret` block's `env`. */
    const OrchValue *config;    /* A `secret` block's. */
} OrchSecretRequest;

typedef struct OrchSecret {
    size_t size;
    const char *content; /* The token from login, or JSON from read. */
    int64_t ttl_ns;      /* For how long from now it holds, or 0 for ever. The host gets a new one before then. */
    bool renewable;      /* The host is to call renew rather than ask for a new one. */
    const char *lease;   /* What renew is then given. */
    /* Each read makes another, as with a database's password. The host keeps it for an agent that restarts. */
    bool is_issued;
} OrchSecret;

/* Valid, on the calling thread, until the function returns. The host copies the secret. */
typedef struct OrchSecretAnswer OrchSecretAnswer;
struct OrchSecretAnswer {
    size_t size;
    void (*give)(OrchSecretAnswer *answer, const OrchSecret *secret);
};

typedef bool OrchSecretFunction(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer);

typedef struct OrchSecrets {
    size_t size;
    /* Fail with ORCH_NOT_FOUND if there is no such secret, and with orch_fail_for_now if the store is away. Either way,
     * a task that runs keeps what it has, and a new one waits. */
    OrchSecretFunction *read;
    /* These three are optional. */
    OrchSecretFunction *login;
    /* Gives the new ttl_ns and renewable. After orch_fail, the host gets a new token or secret. */
    OrchSecretFunction *renew;
    /* Ends the token of a task that has ended, and gives nothing. It has 3 s. */
    OrchSecretFunction *revoke;
} OrchSecrets;
