/* Renews the agent's certificate. */
#include "cmd/orch/agent/renewal.h"

#include <time.h>

#include "base/loop/alarm.h"
#include "base/loop/workers.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "cmd/orch/agent/agent.h"
#include "net/tls/certificate.h"
#include "server/enrolment.h"

enum {
    FIRST_RETRY_MS = 100,
    /* An alarm does not follow a clock that is set, or a machine that sleeps. */
    LONGEST_WAIT_MS = 600000,
    QUIET_FAILURES = 5,
};

struct Renewer {
    const AgentConfig *config;
    Client *client;
    Workers *workers;
    Alarm *alarm;
    RpcCall *call;
    int failures;
    bool stopping;

    Work work;
    Buf pem; /* from a server, and yet to be stored */
    int64_t renew_s;
    TlsIdentity *identity;
};

static Error *store(const AgentConfig *config, const Buf *pem)
{
    return file_replace(config->tls.cert_file, pem->data, pem->size, 0600, WRITE_DURABLE);
}

static Error *issue_own(const AgentConfig *config, Buf *pem)
{
    return enrolment_issue(config, (Id){0}, config->http.advertise_host, pem);
}

Error *renew_if_expired(const AgentConfig *config)
{
    int64_t renew_s, expires_s;
    AUTO_BUF Buf pem = {0};
    if (!config->tls.renews || !config->server.enabled)
        return NULL;
    TRY(certificate_read_times(config->tls.cert_file, &renew_s, &expires_s));
    if (expires_s > time(NULL))
        return NULL;
    TRY(issue_own(config, &pem));
    return store(config, &pem);
}

static Error *look_and_store(Work *work)
{
    Renewer *renewer = CONTAINER_OF(work, Renewer, work);
    const AgentConfig *config = renewer->config;
    int64_t expires_s;
    TRY(certificate_read_times(config->tls.cert_file, &renewer->renew_s, &expires_s));
    if (config->server.enabled && renewer->renew_s <= time(NULL))
        TRY(issue_own(config, &renewer->pem));
    if (!renewer->pem.size)
        return NULL;
    TRY(store(config, &renewer->pem));
    TRY(agent_load_identity(config, &renewer->identity));
    return certificate_read_times(config->tls.cert_file, &renewer->renew_s, &expires_s);
}

static void retry_later(Renewer *renewer, Error *cause)
{
    AUTO_ERROR Error *error = cause;
    renewer->failures += renewer->failures < 16;
    if (renewer->failures > QUIET_FAILURES)
        log_warn("agent", "cannot renew the certificate, and will try again: %s", error->message);
    alarm_set(renewer->alarm, MIN((int64_t)FIRST_RETRY_MS << renewer->failures, LONGEST_WAIT_MS));
}

static void look(void *context);

static void on_answer(void *context, Error *error, const void *data, size_t size)
{
    Renewer *renewer = context;
    renewer->call = NULL;
    if (error) {
        retry_later(renewer, error);
        return;
    }
    buf_add(&renewer->pem, data, size);
    look(renewer);
}

static void on_looked(Work *work, Error *error)
{
    Renewer *renewer = CONTAINER_OF(work, Renewer, work);
    bool is_renewed = renewer->identity;
    buf_free(&renewer->pem);
    if (is_renewed) {
        tls_adopt(TAKE(renewer->identity));
        renewer->failures = 0;
        log_info("agent", "its certificate is renewed");
    }
    int64_t wait_s = renewer->renew_s - time(NULL);
    if (renewer->stopping)
        error_free(error);
    else if (error)
        retry_later(renewer, error);
    else if (wait_s > 0 || is_renewed || renewer->config->server.enabled)
        /* A clock that is far ahead of the servers' finds even a new one due. */
        alarm_set(renewer->alarm, wait_s >= 0 ? MIN(MAX(wait_s, 1) * 1000, LONGEST_WAIT_MS) : LONGEST_WAIT_MS);
    else if (!(renewer->call = client_ask_for_certificate(renewer->client, on_answer, renewer)))
        retry_later(renewer, error_new(ERROR_UNAVAILABLE, "no server can be reached"));
}

static void look(void *context)
{
    static const WorkKind kind = {"renewing the certificate", WORK_COMPUTE, 0, look_and_store, on_looked, NULL};
    Renewer *renewer = context;
    workers_submit(renewer->workers, &renewer->work, &kind, NULL);
}

Renewer *renewer_start(uv_loop_t *loop, const AgentConfig *config, Client *client)
{
    if (!config->tls.renews)
        return NULL;
    Renewer *renewer = NEW(Renewer);
    *renewer = (Renewer){config, client, workers_new(loop, NULL, NULL), .alarm = alarm_new(loop, look, renewer)};
    look(renewer);
    return renewer;
}

void renewer_stop(Renewer *renewer)
{
    if (!renewer)
        return;
    renewer->stopping = true;
    rpc_cancel(renewer->call);
    alarm_free(renewer->alarm);
    if (workers_stop(renewer->workers))
        free(renewer);
}
