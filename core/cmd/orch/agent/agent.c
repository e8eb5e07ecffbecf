/* Starts an agent's parts in order, runs the loop, and stops them in the reverse order. */
#include "cmd/orch/agent/agent.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/consul/consul.h"
#include "api/request/access.h"
#include "api/router/api.h"
#include "base/data/units.h"
#include "base/loop/alarm.h"
#include "base/loop/loop_latency.h"
#include "base/os/log.h"
#include "base/os/net.h"
#include "client/client.h"
#include "client/node/plugins.h"
#include "cmd/orch/agent/exposure.h"
#include "cmd/orch/agent/folders.h"
#include "cmd/orch/agent/reload.h"
#include "cmd/orch/agent/renewal.h"
#include "cmd/orch/agent/shutdown_drain.h"
#include "net/dns/listener.h"
#include "net/http/listener.h"
#include "net/tls/bridge.h"
#include "server/backup.h"
#include "server/server.h"

static const int handled_signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct {
    AgentConfig *config;
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(handled_signals)];
    PluginRegistry *plugins;
    Api *api;
    HttpListener *listener, *consul;
    DnsListener *dns;
    Server *server;
    Client *client;
    ConfigSource source;
    Reloader *reloader;
    Renewer *renewer;
    ShutdownDrain *drain;
    Deferred *stopper;
    bool stopping;
    Error *failure;
} Agent;

/* Each part that takes time calls this again when it has stopped. */
static void stop_next_part(void *context)
{
    Agent *agent = context;
    if (agent->client) {
        client_stop(TAKE(agent->client), stop_next_part, agent);
    } else if (agent->server) {
        server_stop(TAKE(agent->server), stop_next_part, agent);
    } else {
        api_free(TAKE(agent->api));
        loop_latency_stop();
        deferred_free(agent->stopper);
        for (size_t at = 0; at < COUNT_OF(agent->signals); at++)
            uv_close((uv_handle_t *)&agent->signals[at], NULL);
    }
}

static void stop_parts(void *context)
{
    Agent *agent = context;
    reloader_stop(TAKE(agent->reloader));
    renewer_stop(TAKE(agent->renewer));
    shutdown_drain_free(TAKE(agent->drain));
    dns_listener_stop(TAKE(agent->dns));
    api_stop(agent->api);
    http_listener_stop(TAKE(agent->listener));
    http_listener_stop(TAKE(agent->consul));
    stop_next_part(agent);
}

/* Takes the error, which is NULL for a stop that was asked for. */
static void agent_stop(void *context, Error *error)
{
    Agent *agent = context;
    if (agent->failure)
        log_failure(LEVEL_ERROR, "agent", error);
    else
        agent->failure = error;
    if (!agent->stopping)
        deferred_schedule(agent->stopper);
    agent->stopping = true;
}

static void on_drained(void *agent)
{
    agent_stop(agent, NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    Agent *agent = handle->data;
    if (number == SIGHUP) {
        if (agent->reloader)
            reloader_ask(agent->reloader);
    } else if (agent->stopping || agent->drain) {
        log_warn("agent", "a second signal: stopping at once");
        _exit(1);
    } else {
        log_info("agent", "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
        const AgentConfig *config = agent->config;
        bool leaves = number == SIGINT ? config->leave_on_interrupt : config->leave_on_terminate;
        if (leaves && agent->client && config->client.shutdown_drain.enabled)
            agent->drain = shutdown_drain_start(&agent->loop, &config->client, agent->client, on_drained, agent);
        else
            agent_stop(agent, NULL);
    }
}

static void serve(void *context, Exchange *exchange)
{
    Agent *agent = context;
    VEC_EACH (header, &agent->config->http_api_response_headers)
        exchange_set_header(exchange, header.key, header.value);
    Error *refusal = origin_check(agent->config, exchange);
    if (refusal)
        exchange_fail_with(exchange, refusal);
    else
        api_handle(agent->api, exchange);
}

static void serve_as_consul(void *context, Exchange *exchange)
{
    const Agent *agent = context;
    Error *refusal = consul_translate(agent->config, exchange);
    if (refusal)
        exchange_fail_with(exchange, refusal);
    else
        serve(context, exchange);
}

/* A stranger must not make the agent take in gigabytes before it says no. */
static bool may_send_snapshot(void *context, const Exchange *exchange)
{
    const Agent *agent = context;
    if (!agent->config->acl.enabled)
        return !exchange_restriction(exchange);
    return agent->server && exchange_is_managers(exchange, agent->config, agent->server);
}

static void announce(const AgentConfig *config)
{
    AUTO_FREE char *http = address_join(config->http.host, config->http.port);
    const char *role = !config->client.enabled  ? "a server"
                       : config->server.enabled ? "a server and a client"
                                                : "a client";
    log_info("agent", "orch v" ORCH_VERSION " runs as %s, named %s, in %s of region %s", role, config->name,
             config->datacenter, config->region);
    log_info("agent", "its API is at %s://%s, and its data in %s", config->tls.http ? "https" : "http", http,
             config->data_dir);
    AUTO_FREE char *dns = address_join(config->dns.host, config->dns.port);
    if (config->dns.port)
        log_info("agent", "it answers DNS at %s", dns);
    AUTO_FREE char *consul = address_join(config->consul.host, config->consul.port);
    if (config->consul.port)
        log_info("agent", "it answers Consul's readers at %s", consul);
    if (config->tls.rpc && !config->tls.verify_server_hostname)
        log_warn("agent", "tls.verify_server_hostname is off: any certificate of the authority can pose as a server");
    exposure_warn(config);
}

static Error *listen_for_http(Agent *agent, const ListenerConfig *at, ExchangeHandler *handler, HttpListener **listener)
{
    const AgentConfig *config = agent->config;
    TRY(http_listener_start(&agent->loop, at->host, (int)at->port, handler, agent, listener));
    http_listener_limit(*listener, HTTP_MAX_CONNECTIONS, config->limits.http_connections,
                        config->limits.http_request_ns / MILLISECOND);
    if (!config->acl.enabled)
        http_listener_check_callers(*listener);
    return NULL;
}

static Error *start_parts(Agent *agent)
{
    const AgentConfig *config = agent->config;
    TRY(listen_for_http(agent, &config->http, serve, &agent->listener));
    http_listener_allow_large(agent->listener, API_SNAPSHOT_PATH, BACKUP_TITLE, may_send_snapshot);
    if (config->consul.port)
        TRY_WRAP(listen_for_http(agent, &config->consul, serve_as_consul, &agent->consul), "ports.consul");
    TRY(plugins_load(config, PLUGINS_FOR_AGENT, &agent->plugins));
    plugin_registry_log(agent->plugins);
    agent->api = api_new(&agent->loop, config, agent->plugins);
    ServerOptions options = {.config = config,
                             .plugins = agent->plugins,
                             .api = api_handle,
                             .api_context = agent->api,
                             .failed = agent_stop,
                             .context = agent};
    if (config->server.enabled) {
        TRY(server_start(&agent->loop, &options, &agent->server));
        TRY(server_listen(agent->server));
    }
    if (config->client.enabled)
        TRY(client_start(&agent->loop, config, agent->plugins, api_handle, agent->api, &agent->client));
    api_attach(agent->api, agent->server, agent->client);
    if (config->dns.port)
        TRY(dns_listener_start(&agent->loop, config->dns.host, (int)config->dns.port, &config->recursors, api_handle,
                               agent->api, &agent->dns));
    agent->reloader = reloader_new(
        &agent->loop, (ReloadTarget){agent->config, agent->source, agent->plugins, agent->server, agent->client});
    agent->renewer = renewer_start(&agent->loop, config, agent->client);
    announce(config);
    loop_latency_start(&agent->loop);
    return NULL;
}

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    /* Each node and each parked query has a socket. */
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
#ifdef M_ARENA_MAX
    /* Threads other than the loop's allocate little, and an arena for each would only hold on to memory. */
    mallopt(M_ARENA_MAX, 2);
#endif
}

static Error *run_loop(AgentConfig *config, ConfigSource source)
{
    Agent agent = {.config = config, .source = source};
    int status = uv_loop_init(&agent.loop);
    if (status)
        return error_system(status, "cannot start the event loop");
    for (size_t at = 0; at < COUNT_OF(agent.signals); at++) {
        uv_signal_init(&agent.loop, &agent.signals[at]);
        agent.signals[at].data = &agent;
        uv_signal_start(&agent.signals[at], on_signal, handled_signals[at]);
    }
    agent.stopper = deferred_new(&agent.loop, stop_parts, &agent);
    agent.failure = start_parts(&agent);
    if (agent.failure) {
        agent.stopping = true;
        stop_parts(&agent);
    }
    uv_run(&agent.loop, UV_RUN_DEFAULT);
    tls_bridges_stop();
    plugin_registry_free(agent.plugins);
    if (uv_loop_close(&agent.loop) && !agent.failure)
        return error_new(ERROR_FAILED, "a part of the agent left a handle open");
    return agent.failure;
}

Error *agent_load_identity(const AgentConfig *config, TlsIdentity **identity)
{
    const TlsConfig *tls = &config->tls;
    TlsSettings settings = {.http = tls->http,
                            .rpc = tls->rpc,
                            .ca_file = tls->ca_file,
                            .certificate_file = tls->cert_file,
                            .key_file = tls->key_file,
                            .region = config->region,
                            .is_server = config->server.enabled,
                            .verify_roles = tls->verify_server_hostname,
                            .verify_https_client = tls->verify_https_client,
                            .only_tls13 = text_equal(tls->min_version, "tls13"),
                            .handshake_timeout_ms = config->limits.https_handshake_ns / MILLISECOND};
    TRY(renew_if_expired(config));
    return tls_identity_load(&settings, identity);
}

Error *agent_run(ConfigSource source)
{
    AUTO_CONFIG AgentConfig *config = NULL;
    TRY(source.read(source.context, &config));
    CLEANUP(folders_release) Folders folders = {0};
    TRY(folders_provide(&folders, config));
    TRY(config_finish(config));
    TRY(config_check_agent(config));
    TRY(exposure_check(config));
    LogLevel level;
    TRY(log_level_parse(config->log_level, &level));
    log_configure(level, config->log_json);
    VEC_EACH (warning, &config->warnings)
        log_warn("config", "%s", warning);
    TRY(folders_lock(&folders, config));
    TlsIdentity *identity;
    TRY(agent_load_identity(config, &identity));
    tls_adopt(identity);
    prepare_process();
    TRY(run_loop(config, source));
    log_info("agent", "stopped");
    return NULL;
}
