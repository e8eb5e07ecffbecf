/* The table and the rules of the secrets interface. */
#include "plugin/interfaces/secrets.h"

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"
#include "plugin/host/services.h"

/* clang-format off */
static const Type sdk_request_type = SDK_TYPE(OrchSecretRequest,
    MEMBER(OrchSecretRequest, job_namespace, STRING), MEMBER(OrchSecretRequest, job_id, STRING),
    MEMBER(OrchSecretRequest, task, STRING), MEMBER(OrchSecretRequest, cluster, STRING),
    MEMBER(OrchSecretRequest, store_namespace, STRING), MEMBER(OrchSecretRequest, role, STRING),
    MEMBER(OrchSecretRequest, identity, STRING), MEMBER(OrchSecretRequest, token, STRING),
    MEMBER(OrchSecretRequest, lease, STRING), MEMBER(OrchSecretRequest, use, INT32),
    MEMBER(OrchSecretRequest, path, STRING), MEMBER(OrchSecretRequest, arguments, TREE),
    MEMBER(OrchSecretRequest, config, TREE));
ENDS_WITH(OrchSecretRequest, config);

static const Type given_type = TYPE(GivenSecret,
    MEMBER(GivenSecret, content, STRING), MEMBER(GivenSecret, lease, STRING), MEMBER(GivenSecret, ttl_ns, INT),
    MEMBER(GivenSecret, renewable, BOOL), MEMBER(GivenSecret, is_issued, BOOL));
/* clang-format on */

static void on_give(OrchSecretAnswer *table, const OrchSecret *sized)
{
    GivenSecret *given = CONTAINER_OF(table, GivenSecret, table);
    OrchSecret secret;
    sized_copy(&secret, sizeof secret, sized);
    text_set(&given->content, secret.content);
    text_set(&given->lease, secret.lease);
    given->ttl_ns = MAX(secret.ttl_ns, 0);
    given->renewable = secret.renewable;
    given->is_issued = secret.is_issued;
}

#define SECRETS_INVOKER(function)                                                                                      \
    INVOKER(invoke_##function, OrchSecrets, OrchSecretRequest, GivenSecret)                                            \
    {                                                                                                                  \
        results->table = (OrchSecretAnswer){sizeof results->table, on_give};                                           \
        return table->function ? table->function(plugin->self, call, arguments, &results->table)                       \
                               : orch_fail(call, ORCH_INVALID, "the plugin %s has no " #function, plugin->name);       \
    }
SECRETS_INVOKER(read)
SECRETS_INVOKER(login)
SECRETS_INVOKER(renew)
SECRETS_INVOKER(revoke)

#define SECRETS_METHOD(function, timeout)                                                                              \
    METHOD(OrchSecrets, function, invoke_##function), .arguments = &sdk_request_type, .results = &given_type,          \
                                                      .timeout_ns = (timeout)

static const PluginMethod methods[] = {
    [SECRETS_READ] = {SECRETS_METHOD(read, MINUTE)},
    [SECRETS_LOGIN] = {SECRETS_METHOD(login, MINUTE), .has_default = method_is_optional},
    [SECRETS_RENEW] = {SECRETS_METHOD(renew, MINUTE), .has_default = method_is_optional},
    [SECRETS_REVOKE] = {SECRETS_METHOD(revoke, 3 * SECOND), .has_default = method_is_optional},
};

/* The parser's message would quote the secret. */
static Error *check_content(const Plugin *plugin, OrchSecretUse use, const char *content)
{
    AUTO_JSON json_t *json = json_loads(text_or_empty(content), JSON_DECODE_ANY, NULL);
    if (json && (use != ORCH_SECRET_ITEMS || json_is_object(json)))
        return NULL;
    return error_new(ERROR_FAILED, "the plugin %s gave a secret that is no JSON%s", plugin->name,
                     json ? " object" : "");
}

Error *secrets_call(const Plugin *plugin, SecretsMethod method, Call *call, const OrchSecretRequest *request,
                    GivenSecret *given)
{
    TRY(plugin_call(plugin, &secrets_interface, method, call, request, given));
    if (method == SECRETS_LOGIN && text_is_empty(given->content))
        return error_new(ERROR_FAILED, "the plugin %s gave no token", plugin->name);
    return method == SECRETS_READ ? check_content(plugin, request->use, given->content) : NULL;
}

void given_secret_free(GivenSecret *given)
{
    struct_clear(&given_type, given);
}

static Error *read_as(RuleContext *context, OrchSecretUse use, const char *path)
{
    const Value *sample = rule_input(context, "sample");
    REQUIRE(message_text(sample, "path"), "-sample needs the \"path\" of a secret");
    AUTO_FREE OrchValue *arguments = value_export(value_get(sample, "env")),
                        *config = value_export(value_get(sample, "config"));
    OrchSecretRequest request = {sizeof request,
                                 "default",
                                 "check",
                                 "task",
                                 .token = message_text(sample, "token"),
                                 .use = use,
                                 .path = path ?: message_text(sample, "path"),
                                 .arguments = arguments,
                                 .config = config};
    CLEANUP(given_secret_free) GivenSecret given = {0};
    return secrets_call(context->plugin, SECRETS_READ, &context->call, &request, &given);
}

static Error *reads_items(RuleContext *context)
{
    return read_as(context, ORCH_SECRET_ITEMS, NULL);
}

static Error *tells_of_absence(RuleContext *context)
{
    TRY(reads_items(context));
    AUTO_FREE char *path = xasprintf("%s/%s", message_text(rule_input(context, "sample"), "path"), context->id.text);
    AUTO_ERROR Error *error = read_as(context, ORCH_SECRET_ITEMS, path);
    REQUIRE(error && (error->code == ERROR_NOT_FOUND || error->code == ERROR_DENIED),
            "for a path that has no secret, it must fail with ORCH_NOT_FOUND or ORCH_DENIED");
    return NULL;
}

static Error *refuses_unknown_use(RuleContext *context)
{
    TRY(reads_items(context));
    AUTO_ERROR Error *error = read_as(context, (OrchSecretUse)(ORCH_SECRET_CERTIFICATE + 1), NULL);
    REQUIRE(error && error->code == ERROR_INVALID, "it must fail with ORCH_INVALID for a `use` that it does not know");
    return NULL;
}

static Error *read_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, reads_items);
}

static const Rule rules[] = {
    {"it gives a secret block a JSON object", .needs = "sample", .check = reads_items},
    {"it says so when there is no such secret", .needs = "sample", .check = tells_of_absence},
    {"it refuses a use that it does not know", .needs = "sample", .check = refuses_unknown_use},
    {"a cancelled read returns", .needs = "sample", .check = read_cancelled},
    {0},
};

const Interface secrets_interface = {
    .name = "secrets",
    .id = ORCH_SECRETS,
    .table_size = sizeof(OrchSecrets),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .check_flags = "-sample '{\"path\": \"db\"}'",
};
