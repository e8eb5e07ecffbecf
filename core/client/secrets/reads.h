/* Keeps one secret fresh for a task: reads it from a plugin, renews its lease, and reads it again before it ends. */
#pragma once

#include "client/context/runners.h"
#include "model/cluster/query.h"
#include "orch/secrets.h"

typedef struct SecretRead SecretRead;

/* It is copied. `arguments` and `config` may be NULL. */
typedef struct {
    const char *provider, *path;
    OrchSecretUse use;
    const Value *arguments, *config;
} SecretName;

/* Sets `*answer` and calls `changed` whenever the answer is new, which is never at once. A secret that does not exist
 * is null. Once there has been one, it stays through every failure. */
SecretRead *secret_read_start(TaskRunner *runner, SecretName name, Answer **answer, Callback *changed, void *context);
/* Accepts NULL. */
void secret_read_stop(SecretRead *read);
/* The task has a new Vault token. The leases of the old one end with it. */
void secret_reads_follow_token(TaskRunner *runner);
