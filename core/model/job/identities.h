/* A task's identities by name. */
#pragma once

#include "model/job/job.h"

#define DEFAULT_IDENTITY "default"
/* An identity must be for this audience, or be the default one, to be a token for the API. */
#define OWN_AUDIENCE "nomadproject.io"
#define DEFAULT_VAULT "default"
/* The provider of a `secret` block that reads variables. */
#define VARIABLES_PROVIDER "nomad"
#define VAULT_PROVIDER "vault"

/* In the secrets folder of a task that is given an identity. */
#define TASK_API_SOCKET "api.sock"
/* Nodes that can serve a task's `vault` and `secret` blocks have these, with a cluster's or a provider's name. */
#define VAULT_ATTRIBUTE "vault.%s.enabled"
#define PROVIDER_ATTRIBUTE "plugins.secrets.%s.version"

enum {
    MOST_IDENTITIES = 32,
    MOST_SECRETS = 100
};

static inline const char *identity_name(const Identity *identity)
{
    return text_or(identity->name, DEFAULT_IDENTITY);
}

/* The default one, if the task has that block, and then the others. NULL past the last. */
static inline const Identity *task_identity_at(const Task *task, size_t position)
{
    if (task->identity && position-- == 0)
        return task->identity;
    return position < task->identities.count ? task->identities.items[position] : NULL;
}

static inline const Identity *task_identity_named(const Task *task, const char *name)
{
    const Identity *identity;
    for (size_t at = 0; (identity = task_identity_at(task, at)); at++)
        if (text_equal(identity_name(identity), name))
            break;
    return identity;
}

static inline bool identity_is_exposed(const Identity *identity)
{
    return identity->env || identity->file;
}

static inline bool task_exposes_identities(const Task *task)
{
    const Identity *identity;
    for (size_t at = 0; (identity = task_identity_at(task, at)); at++)
        if (identity_is_exposed(identity))
            break;
    return identity;
}

static inline const char *vault_cluster(const Vault *vault)
{
    return text_or(vault->cluster, DEFAULT_VAULT);
}

/* Of the identity with which the task logs in. The caller frees it. */
static inline char *vault_identity_name(const Vault *vault)
{
    return xasprintf("vault_%s", vault_cluster(vault));
}
