/* Issues and renews agents' certificates, and refuses those of nodes that were removed. */
#include "server/enrolment.h"

#include <arpa/inet.h>

#include "net/tls/certificate.h"
#include "server/parts.h"

Error *enrolment_issue(const AgentConfig *config, Id holder, const char *host, Buf *pem)
{
    const TlsConfig *tls = &config->tls;
    if (!*tls->ca_key_file)
        return error_new(ERROR_UNSUPPORTED, "server %s issues no certificates, since it has no tls.ca_key_file",
                         config->name);
    AUTO_ORDER CertificateOrder order = {.lifetime_s = tls->certificate_ttl_ns / SECOND,
                                         .ca_file = tls->ca_file,
                                         .ca_key_file = tls->ca_key_file,
                                         .serves = true};
    vec_push(&order.names, xasprintf("%s.%s.nomad", id_is_set(holder) ? "client" : "server", config->region));
    string_map_set(&order.subject, GNUTLS_OID_X520_COMMON_NAME, order.names.items[0]);
    if (id_is_set(holder))
        string_map_set(&order.subject, HOLDER_OID, ID_TEXT(holder));
    strings_add(&order.names, "localhost");
    strings_add(&order.addresses, "127.0.0.1");
    bool is_address = strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
    /* A name can stand for a role, so a client gets none of its choice. */
    if (is_address || !id_is_set(holder))
        strings_add(is_address ? &order.addresses : &order.names, host);
    AUTO_PEM Pem certificate = {0}, key = {0};
    TRY(certificate_make(&order, &certificate, &key));
    buf_add(pem, certificate.datum.data, certificate.datum.size);
    buf_add(pem, key.datum.data, key.datum.size);
    return NULL;
}

typedef struct {
    const AgentConfig *config;
    RpcRequest *request;
    Buf pem;
    Work work;
} Renewal;

/* A client's certificate is for the address that it calls from, so that none can pose as another's API. */
static Error *issue(Work *work)
{
    Renewal *renewal = CONTAINER_OF(work, Renewal, work);
    return enrolment_issue(renewal->config, rpc_request_holder(renewal->request), rpc_request_peer(renewal->request),
                           &renewal->pem);
}

static void on_issued(Work *work, Error *error)
{
    AUTO_FREE Renewal *renewal = CONTAINER_OF(work, Renewal, work);
    if (error)
        rpc_reply_error(renewal->request, error);
    else
        rpc_reply(renewal->request, renewal->pem.data, renewal->pem.size);
    buf_free(&renewal->pem);
}

static void renew(void *context, RpcRequest *request, const void *data, size_t size)
{
    (void)data, (void)size;
    static const WorkKind kind = {"issuing a certificate", WORK_COMPUTE, 0, issue, on_issued, NULL};
    Server *server = context;
    if (!server->leader) {
        rpc_reply_error(request, error_not_leading());
    } else if (!id_is_set(rpc_request_holder(request))) {
        rpc_reply_error(request, error_new(ERROR_DENIED, "only a certificate from `orch cluster join` can be renewed"));
    } else {
        Renewal *renewal = xmemdup(&(Renewal){server->options.config, .request = request}, sizeof *renewal);
        workers_submit(server->workers, &renewal->work, &kind, NULL);
    }
}

static Error *check_holder(void *context, Id holder)
{
    const Cluster *cluster = state_cluster(((Server *)context)->state);
    return cluster && sorted_ids_have(&cluster->shut_out, holder)
               ? error_new(ERROR_DENIED,
                           "this node was removed from the cluster; it needs a new join token to come back")
               : NULL;
}

void enrolment_start(Server *server)
{
    rpc_server_handle(server->rpc, METHOD_CERTIFY, renew, server);
    rpc_server_set_gate(server->rpc, check_holder, server);
}
