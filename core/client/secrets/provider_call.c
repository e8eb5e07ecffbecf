/* Prepares and makes the calls of secrets plugins. */
#include "client/secrets/provider_call.h"

#include "client/secrets/credentials.h"

static Plugin *find_provider(const Client *client, const char *name)
{
    Plugin *plugin = plugin_registry_find(client->registry, name);
    return plugin && plugin_serves(plugin, &secrets_interface) ? plugin : NULL;
}

ProviderCall provider_call_begin(const TaskRunner *runner, const char *provider, SecretsMethod method)
{
    const Job *job = runner->owner->stored.alloc->job;
    Plugin *plugin = find_provider(runner->owner->client, provider);
    ProviderCall call = {method,
                         {sizeof call.request, xstrdup(job->namespace_name), xstrdup(text_or(job->parent_id, job->id)),
                          .task = xstrdup(runner->progress->name)},
                         .plugin = plugin ? plugin_borrow(plugin) : NULL,
                         .provider = xstrdup(provider)};
    const Vault *vault = text_equal(provider, VAULT_PROVIDER) ? task_runner_task(runner)->vault : NULL;
    if (vault) {
        const Credential *token = method == SECRETS_LOGIN ? NULL : task_credential(runner, VAULT_CREDENTIAL);
        call.request.cluster = xstrdup(vault_cluster(vault));
        call.request.store_namespace = xstrdup(vault->namespace_name);
        call.request.role = xstrdup(vault->role);
        call.request.token = token ? xstrdup(token->secret) : NULL;
    }
    return call;
}

Error *provider_call_run(ProviderCall *call, Call *context)
{
    if (!call->plugin)
        return error_new(ERROR_UNAVAILABLE, "this node runs no secrets plugin \"%s\"; see `orch plugin list`",
                         call->provider);
    context->table.progress(&context->table, NULL); /* so that a slow store holds up nobody else's start */
    Error *error = secrets_call(call->plugin, call->method, context, &call->request, &call->given);
    /* Here rather than on the loop: after a reload, this unloads the plugin, which blocks. */
    plugin_free(TAKE(call->plugin));
    return error;
}

void provider_call_free(ProviderCall *call)
{
    const OrchSecretRequest *request = &call->request;
    const void *owned[] = {
        request->job_namespace, request->job_id,   request->task,  request->cluster, request->store_namespace,
        request->role,          request->identity, request->token, request->lease,   request->path,
        request->arguments,     request->config,   call->provider};
    for (size_t at = 0; at < COUNT_OF(owned); at++)
        free((void *)owned[at]);
    given_secret_free(&call->given);
    plugin_free(call->plugin);
    *call = (ProviderCall){0};
}

bool error_may_pass(const Error *error)
{
    return error->code == ERROR_UNAVAILABLE || error->code == ERROR_TIMEOUT || error->code == ERROR_CANCELED;
}

static void describe_provider(Node *node, const char *name, const char *version)
{
    AUTO_FREE char *attribute = xasprintf(PROVIDER_ATTRIBUTE, name);
    string_map_set(&node->attributes, attribute, text_or(version, "unknown"));
}

void providers_describe(const Client *client, Node *node)
{
    describe_provider(node, VARIABLES_PROVIDER, ORCH_VERSION);
    VEC_EACH (plugin, &client->registry->plugins)
        if (plugin == find_provider(client, plugin->name))
            describe_provider(node, plugin->name, plugin->version);
    VEC_EACH (vault, &client->config->vaults) {
        AUTO_FREE char *attribute = xasprintf(VAULT_ATTRIBUTE, vault.name);
        if (vault.enabled && find_provider(client, VAULT_PROVIDER))
            string_map_set(&node->attributes, attribute, "true");
    }
}
