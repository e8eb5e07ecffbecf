/* One call of a secrets plugin for a task. It has copies of all that it needs, so it may outlive the task's runner. */
#pragma once

#include "client/context/runners.h"
#include "plugin/interfaces/secrets.h"

typedef struct {
    SecretsMethod method;
    OrchSecretRequest request; /* its members are its own */
    GivenSecret given;
    Plugin *plugin; /* borrowed, until it has been called; NULL if the node has none of that name */
    char *provider;
} ProviderCall;

/* Fills in who asks, and for Vault the task's cluster and token. */
ProviderCall provider_call_begin(const TaskRunner *runner, const char *provider, SecretsMethod method);
/* On a worker. */
MUST_USE Error *provider_call_run(ProviderCall *call, Call *context);
void provider_call_free(ProviderCall *call);
/* Whether the same call may succeed later, with nothing changed. */
bool error_may_pass(const Error *error);

/* Adds the attributes that tasks with `vault` and `secret` blocks ask for. */
void providers_describe(const Client *client, Node *node);
