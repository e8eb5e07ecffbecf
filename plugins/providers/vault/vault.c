/* Logs tasks in to Vault or OpenBao with their identities, and keeps their tokens and leases alive. */
#include "orch/util/text.h"
#include "reads.h"

static const OrchField *const cluster_schema[] = {
    ORCH_FIELD("name", ORCH_FIELD_STRING, .fallback = "default", .help = "What a task's vault block calls it."),
    ORCH_FIELD("address", ORCH_FIELD_STRING, .required = true, .help = "Its URL."),
    ORCH_FIELD("namespace", ORCH_FIELD_STRING, .help = "The Vault namespace of a task that names none."),
    ORCH_FIELD("jwt_auth_backend_path", ORCH_FIELD_STRING, .fallback = "jwt-nomad", .help = "Where tasks log in."),
    ORCH_FIELD("create_from_role", ORCH_FIELD_STRING, .help = "The role of a task that names none."),
    ORCH_FIELD("ca_file", ORCH_FIELD_STRING, .help = "The authority to trust, in place of the system's."),
    ORCH_FIELD("ca_path", ORCH_FIELD_STRING, .help = "A folder of such authorities."),
    ORCH_FIELD("cert_file", ORCH_FIELD_STRING, .help = "The certificate to show."),
    ORCH_FIELD("key_file", ORCH_FIELD_STRING, .help = "Its key."),
    ORCH_FIELD("tls_server_name", ORCH_FIELD_STRING, .help = "The name that Vault's certificate must have."),
    ORCH_FIELD("tls_skip_verify", ORCH_FIELD_BOOL, .fallback = "false", .help = "Trust any certificate."),
    NULL,
};

static const OrchField *const schema[] = {
    ORCH_FIELD("cluster", ORCH_FIELD_BLOCKS, .fields = cluster_schema, .help = "The agent's vault blocks give these."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    for (const OrchValue *cluster = orch_first(orch_get(settings, "cluster")); cluster; cluster = cluster->next) {
        const char *address = orch_get_string(cluster, "address");
        if (!orch_skip_prefix(address, "http://") && !orch_skip_prefix(address, "https://"))
            return orch_fail(call, ORCH_INVALID, "Vault's address must start with https:// or http://, not \"%s\"",
                             address);
    }
    *self = (void *)settings;
    return api_load(call);
}

static bool begin(const OrchValue *settings, OrchCall *call, const OrchSecretRequest *request, Session *session)
{
    const char *name = request->cluster ?: "default";
    for (const OrchValue *cluster = orch_first(orch_get(settings, "cluster")); cluster; cluster = cluster->next) {
        *session = (Session){call, cluster, request};
        if (orch_equal(orch_get_string(cluster, "name"), name))
            return true;
    }
    return orch_fail(call, ORCH_INVALID, "this node has no vault block named \"%s\"", name);
}

static bool read_from_vault(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer)
{
    Session session;
    return begin(self, call, request, &session) && read_secret(&session, answer);
}

/* Takes the body, which is NULL if it could not be made. */
static bool put(const Session *session, const char *path, json_t *body, OrchSecretAnswer *answer)
{
    json_auto_t *sent = body, *said = NULL;
    if (!sent)
        return orch_fail(session->call, ORCH_INVALID, "a role or a lease must be UTF-8");
    if (!api_call(session, path, sent, &said, NULL))
        return false;
    const json_t *terms = json_is_object(json_object_get(said, "auth")) ? json_object_get(said, "auth") : said;
    answer->give(answer, &(OrchSecret){.size = sizeof(OrchSecret),
                                       .content = orch_json_text(terms, "client_token"),
                                       .ttl_ns = seconds_at(terms, "lease_duration"),
                                       .renewable = json_is_true(json_object_get(terms, "renewable"))});
    return true;
}

static bool login(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer)
{
    Session session;
    if (!begin(self, call, request, &session))
        return false;
    const char *role =
        request->role && *request->role ? request->role : orch_get_nonempty(session.cluster, "create_from_role");
    ORCH_AUTO_FREE char *path = orch_format("auth/%s/login", orch_get_string(session.cluster, "jwt_auth_backend_path"));
    return put(&session, path, json_pack("{ss ss*}", "jwt", request->identity, "role", role), answer);
}

static bool renew(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer)
{
    Session session;
    return begin(self, call, request, &session) &&
           put(&session, request->lease ? "sys/leases/renew" : "auth/token/renew-self",
               json_pack("{ss*}", "lease_id", request->lease), answer);
}

static bool revoke_token(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer)
{
    Session session;
    return begin(self, call, request, &session) && put(&session, "auth/token/revoke-self", json_object(), answer);
}

static const void *find_interface(const char *id)
{
    static const OrchSecrets secrets = {sizeof secrets, read_from_vault, login, renew, revoke_token};
    return strcmp(id, ORCH_SECRETS) == 0 ? &secrets : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "vault",
    .version = PLUGIN_VERSION,
    .summary = "Gives tasks their tokens and secrets from Vault or OpenBao. The agent's vault block turns it on.",
    .activation = ORCH_OFF_BY_DEFAULT,
    .settings = schema,
    .create = create,
    .interface = find_interface,
};
