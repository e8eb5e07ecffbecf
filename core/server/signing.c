/* Signs a task's identity when its node asks for it, so that placing a task costs no signature. */
#include "api/acl/jwt.h"
#include "base/data/json_writer.h"
#include "base/os/clock.h"
#include "model/job/identities.h"
#include "model/record/record_wire.h"
#include "server/parts.h"

typedef struct {
    Server *server;
    RpcRequest *request;
    Buf claims, signing_key;
    Id key_id;
    SignReply *reply;
    Work work;
} Signing;

static void conclude(Signing *signing, Error *error)
{
    AUTO_BUF Buf bytes = {0};
    if (error) {
        rpc_reply_error(signing->request, error);
    } else {
        record_pack(&bytes, signing->reply);
        rpc_reply(signing->request, bytes.data, bytes.size);
    }
    record_unref(signing->reply);
    buf_free(&signing->claims);
    buf_free(&signing->signing_key);
    free(signing);
}

static Error *sign(Work *work)
{
    Signing *signing = CONTAINER_OF(work, Signing, work);
    return jwt_sign(&signing->signing_key, ID_TEXT(signing->key_id), buf_text(&signing->claims), &signing->reply->jwt);
}

static void on_signed(Work *work, Error *error)
{
    conclude(CONTAINER_OF(work, Signing, work), error);
}

static void on_key_ready(void *context, const RootKey *key, Error *failure)
{
    static const WorkKind kind = {"signing", WORK_COMPUTE, 0, sign, on_signed, NULL};
    Signing *signing = context;
    Error *error = failure
                       ?: keyring_unseal(signing->server->keyring, key->id, SIGNING_KEY_OWNER, &key->sealed_signing_key,
                                         &signing->signing_key);
    if (error) {
        conclude(signing, error);
        return;
    }
    signing->key_id = key->id;
    workers_submit(signing->server->workers, &signing->work, &kind, NULL);
}

typedef struct {
    const AgentConfig *config;
    const Node *node;
    const Alloc *alloc;
    const Task *task;
    const char *name;
    const VaultConfig *vault; /* the servers' settings, if this is the identity for a Vault; may be NULL */
} Subject;

/* A dispatched or periodic job goes by its parent's id, which is the one that an operator can write into a role. */
static const char *job_id_of(const Job *job)
{
    return text_or(job->parent_id, job->id);
}

static char *expand_claim(const Subject *subject, const char *text)
{
    const Job *job = subject->alloc->job;
    IdText node_id = id_format(subject->node->id), alloc_id = id_format(subject->alloc->id);
    const char *const names[][2] = {
        {"${job.region}", subject->config->region},
        {"${job.namespace}", job->namespace_name},
        {"${job.id}", job_id_of(job)},
        {"${job.node_pool}", job->node_pool},
        {"${group.name}", alloc_group(subject->alloc)->name},
        {"${alloc.id}", alloc_id.text},
        {"${task.name}", subject->task->name},
        {"${node.id}", node_id.text},
        {"${node.datacenter}", subject->node->datacenter},
        {"${node.pool}", subject->node->pool},
        {"${node.class}", subject->node->node_class},
        {"${vault.cluster}", subject->vault->name},
        {"${vault.namespace}", subject->task->vault->namespace_name},
        {"${vault.role}", subject->task->vault->role},
    };
    Buf out = {0};
    buf_add_text(&out, "");
    while (*text) {
        size_t at = 0;
        while (at < COUNT_OF(names) && !text_after(text, names[at][0]))
            at++;
        if (at < COUNT_OF(names))
            buf_add_text(&out, text_or_empty(names[at][1]));
        else
            buf_add_char(&out, *text);
        text += at < COUNT_OF(names) ? strlen(names[at][0]) : 1;
    }
    return buf_take(&out);
}

static void put_if_set(JsonWriter *json, const char *key, const char *text)
{
    if (!text_is_empty(text))
        json_put_string(json, key, text);
}

static void put_vault_claims(JsonWriter *json, const Subject *subject)
{
    put_if_set(json, "vault_namespace", subject->task->vault->namespace_name);
    put_if_set(json, "vault_role", subject->task->vault->role);
    if (!subject->vault || !subject->vault->extra_claims.count)
        return;
    json_put_object(json, "extra_claims");
    VEC_EACH (claim, &subject->vault->extra_claims) {
        AUTO_FREE char *value = expand_claim(subject, claim.value);
        json_put_string(json, claim.key, value);
    }
    json_end_object(json);
}

static void put_claims(JsonWriter *json, const Subject *subject, const Strings *audience, int64_t ttl_ns)
{
    const Job *job = subject->alloc->job;
    AUTO_FREE char *sub = xasprintf("%s:%s:%s:%s:%s:%s", subject->config->region, job->namespace_name, job_id_of(job),
                                    alloc_group(subject->alloc)->name, subject->task->name, subject->name);
    int64_t now_s = clock_unix_ns() / SECOND;
    if (audience->count > 1) {
        json_put_array(json, "aud");
        VEC_EACH (each, audience)
            json_write_string(json, each);
        json_end_array(json);
    } else if (audience->count || text_equal(subject->name, DEFAULT_IDENTITY)) {
        json_put_string(json, "aud", audience->count ? audience->items[0] : OWN_AUDIENCE);
    }
    if (ttl_ns)
        json_put_int(json, "exp", now_s + MAX(ttl_ns / SECOND, 1));
    json_put_int(json, "iat", now_s);
    json_put_int(json, "nbf", now_s);
    put_if_set(json, "iss", subject->config->server.oidc_issuer);
    json_put_string(json, "jti", ID_TEXT(id_new()));
    json_put_string(json, "sub", sub);
    json_put_string(json, "nomad_allocation_id", ID_TEXT(subject->alloc->id));
    json_put_string(json, "nomad_job_id", job_id_of(job));
    json_put_string(json, "nomad_namespace", job->namespace_name);
    json_put_string(json, "nomad_task", subject->task->name);
}

static Error *write_claims(Signing *signing, Subject *subject)
{
    const Task *task = subject->task;
    const Identity *identity = task_identity_named(task, subject->name);
    AUTO_FREE char *for_vault = task->vault ? vault_identity_name(task->vault) : NULL;
    bool is_for_vault = for_vault && text_equal(subject->name, for_vault);
    subject->vault = is_for_vault ? config_vault(subject->config, vault_cluster(task->vault)) : NULL;
    if (!identity && !is_for_vault)
        return error_new(ERROR_INVALID, "task \"%s\" has no identity \"%s\"", task->name, subject->name);
    if (!identity && (!subject->vault || !subject->vault->audience.count))
        return error_new(
            ERROR_INVALID,
            "the task has no identity \"%s\", and the servers' vault block has no default_identity with an aud",
            subject->name);
    signing->reply->ttl_ns = identity ? identity->ttl_ns : subject->vault->ttl_ns;
    JsonWriter json = {.out = &signing->claims};
    json_begin_object(&json);
    put_claims(&json, subject, identity ? &identity->audience : &subject->vault->audience, signing->reply->ttl_ns);
    if (is_for_vault)
        put_vault_claims(&json, subject);
    json_end_object(&json);
    return NULL;
}

static Error *read_request(Signing *signing, const void *data, size_t size)
{
    Server *server = signing->server;
    AUTO_RECORD SignRequest *asked = NULL;
    TRY(server->leader ? record_unpack(&sign_request_type, data, size, WIRE_MESSAGE, &asked) : error_not_leading());
    TRY(node_calls_identify(server->node_calls, asked->node_id, asked->secret));
    const Alloc *alloc = state_alloc(server->state, asked->alloc_id);
    const Task *task = alloc ? records_find(&alloc_group(alloc)->tasks, asked->task) : NULL;
    if (!task || !id_equal(alloc->node_id, asked->node_id) || alloc_has_ended(alloc))
        return error_new(ERROR_DENIED, "node %s does not run that task of allocation %s", ID_TEXT(asked->node_id),
                         ID_TEXT(asked->alloc_id));
    return write_claims(signing, &(Subject){server->options.config, state_node(server->state, asked->node_id), alloc,
                                            task, .name = asked->identity});
}

void signing_take(void *server, RpcRequest *request, const void *data, size_t size)
{
    Signing *signing = NEW(Signing);
    *signing = (Signing){server, request, .reply = record_new(&sign_reply_type)};
    Error *error = read_request(signing, data, size);
    if (error)
        conclude(signing, error);
    else
        server_ensure_key(server, on_key_ready, signing);
}
