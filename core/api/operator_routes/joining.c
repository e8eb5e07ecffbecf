/* Routes by which a machine joins the cluster. */
#include "api/request/body.h"
#include "api/request/internal.h"
#include "base/os/file.h"
#include "server/enrolment.h"

enum {
    MOST_PEM_BYTES = 1 << 20
};

typedef struct {
    Exchange *exchange;
    const AgentConfig *config;
    Cluster *cluster;
    bool issues; /* otherwise only the authority is told */
    Id holder;   /* none for a server */
    char *host;
    Buf body;
    Work work;
} Joining;

static Error *put_file(JsonWriter *json, const char *key, const char *path)
{
    AUTO_BUF Buf text = {0};
    TRY(file_read(path, MOST_PEM_BYTES, &text));
    json_put_string(json, key, buf_text(&text));
    return NULL;
}

static Error *put_membership(const Joining *joining, JsonWriter *json)
{
    AUTO_BUF Buf pem = {0};
    TRY(enrolment_issue(joining->config, joining->holder, joining->host, &pem));
    json_put_string(json, "CertificateAndKey", buf_text(&pem));
    json_put_int(json, "CertificateTTL", joining->config->tls.certificate_ttl_ns);
    json_put_array(json, "Servers");
    VEC_EACH (member, &joining->cluster->members)
        json_write_string(json, id_is_set(joining->holder) ? member->rpc_address : member->raft_address);
    json_end_array(json);
    return id_is_set(joining->holder) ? NULL : put_file(json, "AuthorityKey", joining->config->tls.ca_key_file);
}

static Error *write_answer(Work *work)
{
    Joining *joining = CONTAINER_OF(work, Joining, work);
    JsonWriter json = {.out = &joining->body};
    json_begin_object(&json);
    json_put_string(&json, "Region", joining->config->region);
    json_put_string(&json, "Address", joining->config->http.advertise);
    TRY(put_file(&json, "Authority", joining->config->tls.ca_file));
    if (joining->issues)
        TRY(put_membership(joining, &json));
    json_end_object(&json);
    return NULL;
}

static void on_written(Work *work, Error *error)
{
    AUTO_FREE Joining *joining = CONTAINER_OF(work, Joining, work);
    if (error)
        exchange_fail_with(joining->exchange, error);
    else
        exchange_reply_buf(joining->exchange, 200, "application/json", &joining->body);
    buf_free(&joining->body);
    record_unref(joining->cluster);
    free(joining->host);
}

/* `host` is NULL for only the authority. */
static Error *answer(Request *request, Id holder, const char *host)
{
    static const WorkKind kind = {"issuing a certificate", WORK_COMPUTE, 0, write_answer, on_written, NULL};
    const AgentConfig *config = request->config;
    if (!*config->tls.ca_key_file || !config->tls.http || !config->acl.enabled)
        return error_new(ERROR_NOT_FOUND,
                         "this cluster issues no certificates: that takes tls.ca_key_file, tls.http and ACLs, "
                         "as `orch cluster init` sets them");
    Joining *joining = NEW(Joining);
    *joining = (Joining){request_take(request), config, record_ref(state_cluster(request->state)),
                         host != NULL,          holder, .host = xstrdup(host)};
    workers_submit(request->api->workers, &joining->work, &kind, NULL);
    return NULL;
}

static Error *get_authority(Request *request)
{
    return answer(request, (Id){0}, NULL);
}

/* Its certificate is for the address that it calls from, so that no client can pose as another's API. An agent that
 * passes the request on could give any text as that, so the certificate then has no address until it is renewed. */
static Error *join_client(Request *request)
{
    return answer(request, id_new(), exchange_hops(request->exchange) ? "" : exchange_peer(request->exchange));
}

static Error *join_server(Request *request)
{
    return answer(request, (Id){0},
                  text_or(exchange_query(request->exchange, "host"), exchange_peer(request->exchange)));
}

const Route joining_routes[] = {
    {"GET", "/v1/cluster/authority", ON_SERVER, "", ABOUT_CLUSTER, get_authority},
    {"PUT", "/v1/cluster/join/client", ON_SERVER, "operator:join-client", ABOUT_CLUSTER, join_client},
    {"PUT", "/v1/cluster/join/server", ON_SERVER, "management", ABOUT_CLUSTER, join_server},
    {0},
};
