/* Takes each request to the agent that can answer it, and keeps those that wait. */
#include "api/router/api.h"

#include "api/consul/changes.h"
#include "api/events/events.h"
#include "api/login/login.h"
#include "api/login/one_time.h"
#include "api/request/access.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/request/watchers.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/client.h"
#include "net/tunnel/tunnel.h"
#include "server/members.h"
#include "state/acl.h"

#define DEFAULT_WAIT (5 * MINUTE)
#define LONGEST_WAIT (10 * MINUTE)
/* A request that arrives during an election waits this long for its end. */
#define LEADER_WAIT (5 * SECOND)
/* A follower may not have heard yet of a token or an allocation that has just been made. */
#define NEWS_WAIT (500 * MILLISECOND)
/* For the handlers of all reads in one turn of the loop, and again for those of all writes. */
#define TIME_PER_TURN (4 * MILLISECOND)
enum {
    LEADER_POLL_MS = 5,
    MOST_HOPS = 4, /* servers that disagree about the leader must not pass a request round for ever */
};

void request_abort(Request *request, Error *error)
{
    request->kept = false;
    request_settle(request, error);
}

static void applied(void *context, unsigned tables)
{
    Api *api = context;
    if (tables & ACL_TABLES)
        authorizer_review(api->authorizer);
}

static void restored(void *context)
{
    applied(context, ~0U);
}

/* Whether this server can pass the request to another that leads. */
static bool can_forward(Request *request)
{
    return !server_leads(request->server) && server_leader_address(request->server) &&
           exchange_hops(request->exchange) < MOST_HOPS;
}

/* Nodes are connected to the leader, so from a follower the way to one leads through it. */
static Error *through_leader(Request *request)
{
    if (!can_forward(request))
        return error_new(ERROR_UNAVAILABLE, "the cluster has no leader");
    server_forward(request->server, request_take(request));
    return NULL;
}

static Error *to_node(Request *request, Id node_id)
{
    if (request->client && id_equal(client_node_id(request->client), node_id))
        return request->route->handler(request);
    if (!server_leads(request->server))
        return through_leader(request);
    const Node *node = state_node(request->state, node_id);
    if (!node)
        return error_new(ERROR_NOT_FOUND, "node not found: there is no node %s", ID_TEXT(node_id));
    if (node->status == NODE_DOWN) {
        exchange_set_header(request->exchange, NODE_DOWN_HEADER, "true");
        return error_new(ERROR_UNAVAILABLE, "node %s (%s) is down", node->name, ID_TEXT(node_id));
    }
    server_relay(request->server, node, request_take(request));
    return NULL;
}

static Error *to_server(Request *request)
{
    client_forward(request->client, request_take(request));
    return NULL;
}

/* A request that a server has relayed to this node ends here, whatever the node knows. */
static bool stays_here(const Request *request)
{
    return !request->server && exchange_hops(request->exchange) > 0;
}

static Error *to_alloc_node(Request *request)
{
    Id id;
    if (!id_parse(request->argument, &id))
        return error_new(ERROR_NOT_FOUND, "alloc not found: \"%s\" is not a whole allocation id", request->argument);
    if (stays_here(request) || (request->client && client_has_alloc(request->client, id)))
        return request->route->handler(request);
    if (!request->server)
        return to_server(request);
    if (!server_leads(request->server))
        return through_leader(request);
    const Alloc *alloc = state_alloc(request->state, id);
    return alloc ? to_node(request, alloc->node_id)
                 : error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation %s", request->argument);
}

/* The node whose agent was asked, if that had to have the request judged by a server. */
static const char *asked_node(const Request *request)
{
    return request->server && exchange_hops(request->exchange) ? exchange_header(request->exchange, RETURN_HEADER)
                                                               : NULL;
}

static Error *to_asked_agent(Request *request)
{
    Id id;
    return asked_node(request) && id_parse(asked_node(request), &id) ? to_node(request, id)
                                                                     : request->route->handler(request);
}

static Error *to_named_node(Request *request)
{
    AUTO_JSON json_t *body = NULL;
    const char *name = exchange_query(request->exchange, "node_id");
    if (text_is_empty(name) && text_equal(request->route->method, "PUT")) {
        TRY(request_json(request, &body));
        name = json_string_value(json_object_get(body, "NodeID"));
    }
    if (text_is_empty(name))
        return request->client || asked_node(request)
                   ? to_asked_agent(request)
                   : error_new(ERROR_INVALID, "this agent is no client, so name a node with node_id");
    Id id;
    if (!id_parse(name, &id))
        return error_new(ERROR_INVALID, "node_id: \"%s\" is not a whole node id", name);
    if (request->server)
        return to_node(request, id);
    return stays_here(request) || id_equal(client_node_id(request->client), id) ? request->route->handler(request)
                                                                                : to_server(request);
}

static Error *to_named_agent(Request *request)
{
    const char *name = exchange_query(request->exchange, "server_id");
    bool names_node = !text_is_empty(exchange_query(request->exchange, "node_id"));
    if (text_is_empty(name))
        return names_node ? to_named_node(request) : to_asked_agent(request);
    if (names_node)
        return error_new(ERROR_INVALID, "name either a node or a server, not both");
    if (!request->server)
        return to_server(request);
    if (text_equal(name, "leader"))
        return server_leads(request->server) ? request->route->handler(request) : through_leader(request);
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    VEC_EACH (peer_state, &peer_states) {
        if (!peer_state.member || !cluster_peer_is_called(&peer_state, name, request->config->region))
            continue;
        if (peer_state.self)
            return request->route->handler(request);
        TRY(server_forward_to(request->server, &peer_state, request->exchange));
        request_take(request);
        return NULL;
    }
    return error_new(ERROR_NOT_FOUND, "the cluster has no server \"%s\"", name);
}

static void run_handler(void *request)
{
    request_run_handler(request);
}

static void barrier_passed(void *context, Error *error, uint64_t index, void *result)
{
    (void)index, (void)result;
    Request *request = context;
    if (error || request->api->stopping) {
        request->kept = false;
        request_settle(request, error ? error : error_new(ERROR_UNAVAILABLE, "the agent is stopping"));
    } else {
        request_pace(request, run_handler);
    }
}

static void to_leader(void *context)
{
    Request *request = context;
    alarm_free(TAKE(request->alarm));
    bool reads = text_equal(request->route->method, "GET"), stale = false;
    Error *error = request_bool(request, "stale", &stale);
    bool must_wait = false;
    if (!error && can_forward(request))
        error = request_check_leader_version(request, &must_wait);
    if (error) {
        request_settle(request, error);
    } else if (server_leads(request->server) && reads && !stale) {
        consensus_read_barrier(server_consensus(request->server), barrier_passed, request);
    } else if (server_leads(request->server) || (reads && stale && state_cluster(request->state))) {
        request_run_handler(request);
    } else if (can_forward(request) && !must_wait) {
        request_settle(request, through_leader(request));
    } else if (clock_monotonic_ns() - request->began_ns < LEADER_WAIT) {
        request_park(request, to_leader, LEADER_POLL_MS);
    } else {
        request_settle(request, error_new(ERROR_UNAVAILABLE, "the cluster has no leader"));
    }
}

void request_suspend(Request *request, Callback *on_timeout, int64_t timeout_ns)
{
    request_park(request, on_timeout, (int64_t)timer_ms(timeout_ns));
}

static void resume(void *context)
{
    Request *request = context;
    strings_free(&request->warnings);
    to_leader(request);
}

void request_resume(Request *request)
{
    alarm_free(TAKE(request->alarm));
    request_pace(request, resume);
}

void request_resume_at_once(Request *request)
{
    request_unpark(request);
    resume(request);
}

static void from_client_to_leader(void *context)
{
    Request *request = context;
    alarm_free(TAKE(request->alarm));
    bool must_wait = false;
    Error *error = request_check_leader_version(request, &must_wait);
    if (!must_wait)
        request_settle(request, error ? error : to_server(request));
    else if (clock_monotonic_ns() - request->began_ns < LEADER_WAIT)
        request_park(request, from_client_to_leader, LEADER_POLL_MS);
    else
        request_settle(request, error_new(ERROR_UNAVAILABLE, "this agent cannot reach a leader"));
}

static Error *read_common_options(Request *request)
{
    const Exchange *exchange = request->exchange;
    const char *region = exchange_query(exchange, "region"), *wait = exchange_query(exchange, "wait");
    if (!text_is_empty(region) && !text_equal(region, request->config->region) && !text_equal(region, "global"))
        return error_new(ERROR_INVALID,
                         "region: this cluster is \"%s\", and orch does not forward to others such as \"%s\"",
                         request->config->region, region);
    request->namespace_name = text_or(exchange_query(exchange, "namespace"), DEFAULT_NAMESPACE);
    request->json = (JsonWriter){.out = &request->body};
    TRY(request_bool(request, "pretty", &request->json.pretty));
    TRY(request_int(request, "index", &request->seen_index));
    if (!text_is_empty(wait))
        TRY_WRAP(duration_parse(wait, &request->wait_ns), "wait");
    request->wait_ns = request->wait_ns > 0 ? MIN(request->wait_ns, LONGEST_WAIT) : DEFAULT_WAIT;
    return NULL;
}

static void dispatch(Request *request)
{
    RoutePlace place = request->route->place;
    if (place == ON_AGENT && asked_node(request))
        request_settle(request, to_asked_agent(request));
    else if (place == ON_AGENT || (place == ON_ANY_SERVER && request->server))
        request_run_handler(request);
    else if (place == ON_ALLOC_NODE)
        request_settle(request, to_alloc_node(request));
    else if (place == ON_NAMED_NODE)
        request_settle(request, to_named_node(request));
    else if (place == ON_NAMED_AGENT)
        request_settle(request, to_named_agent(request));
    else if (request->server)
        to_leader(request);
    else
        from_client_to_leader(request);
}

/* Only servers can judge. A request for the leader is judged whenever its handler is about to run, and any other by
 * each server that it passes. A client sends its own round by way of one. That of a restricted caller is judged at
 * every step, since the leader may be of a version that knows no restrictions. */
static void authorize(void *context)
{
    Request *request = context;
    Authorizer *authorizer = request->api->authorizer;
    bool is_for_leader = request->route->place == ON_SERVER && !exchange_restriction(request->exchange);
    if (!authorizer_applies(request) || is_for_leader || !*request_permission(request)) {
        dispatch(request);
        return;
    }
    alarm_free(TAKE(request->alarm));
    if (request->config->acl.enabled && !request->server && !stays_here(request)) {
        exchange_add_request_header(request->exchange, RETURN_HEADER, ID_TEXT(client_node_id(request->client)));
        from_client_to_leader(request);
        return;
    }
    Error *refusal = authorizer_admit(authorizer, request);
    if (refusal && request->rights && !server_leads(request->server) && exchange_secret(request->exchange) &&
        !exchange_is_gone(request->exchange) && clock_monotonic_ns() - request->began_ns < NEWS_WAIT) {
        error_free(refusal);
        request_park(request, authorize, LEADER_POLL_MS);
    } else if ((refusal = authorizer_record(authorizer, request, refusal))) {
        request_settle(request, refusal);
    } else {
        dispatch(request);
    }
}

static void route(void *context)
{
    Request *request = context;
    const Exchange *exchange = request->exchange;
    log_trace("api", "%s %s, from %s", exchange_method(exchange), exchange_path(exchange), exchange_peer(exchange));
    int status;
    AUTO_ERROR Error *unrouted = route_find(request, &status);
    if (unrouted) {
        exchange_fail(request_take(request), status, "%s", unrouted->message);
        request_settle(request, NULL);
        return;
    }
    Error *error = read_common_options(request);
    if (error)
        request_settle(request, error);
    else
        authorize(request);
}

void api_handle(void *context, Exchange *exchange)
{
    Api *api = context;
    Request *request = NEW(Request);
    *request = (Request){
        .api = api,
        .loop = api->loop,
        .config = api->config,
        .plugins = api->plugins,
        .server = api->server,
        .state = api->server ? server_state(api->server) : NULL,
        .events = api->events,
        .client = api->client,
        .exchange = exchange,
        .began_ns = clock_monotonic_ns(),
    };
    if (api->stopping)
        request_abandon(request);
    else
        request_pace(request, route);
}

Api *api_new(uv_loop_t *loop, const AgentConfig *config, PluginRegistry *plugins)
{
    Api *api = NEW(Api);
    *api = (Api){loop, config, plugins, .workers = workers_new(loop, NULL, NULL)};
    pacer_start(&api->reads, loop, TIME_PER_TURN);
    pacer_start(&api->writes, loop, TIME_PER_TURN);
    api->random = random_seeded();
    random_bytes(&api->dispatch_suffix, sizeof api->dispatch_suffix);
    return api;
}

void api_attach(Api *api, Server *server, Client *client)
{
    static const StateObserver observer = {.applied = applied, .restored = restored};
    api->server = server;
    api->client = client;
    api->authorizer = authorizer_new(api->loop, api->config, server);
    if (!server)
        return;
    api->admission_workers = workers_new(api->loop, NULL, NULL);
    state_observe(server_state(server), &observer, api);
    api->watchers = watchers_start(api->loop, server_state(server));
    api->events = events_start(api->loop, server_state(server), &api->config->server);
}

void api_stop(Api *api)
{
    if (!api || api->stopping)
        return;
    api->stopping = true;
    while (api->waiting.first)
        request_abandon(CONTAINER_OF(api->waiting.first, Request, link));
    while (api->long_replies.first)
        long_reply_abort(api->long_replies.first);
    if (!workers_stop(TAKE(api->admission_workers)))
        log_warn("api", "a call of an admission plugin does not return; leaving it behind");
    logins_stop(TAKE(api->logins));
    one_time_tokens_free(TAKE(api->one_time_tokens));
    catalog_changes_stop(TAKE(api->catalog_changes));
    watchers_stop(TAKE(api->watchers));
    events_stop(TAKE(api->events));
    authorizer_free(TAKE(api->authorizer));
    if (api->server)
        state_forget_observer(server_state(api->server), api);
    api->server = NULL;
    api->client = NULL;
}

void api_free(Api *api)
{
    if (!api)
        return;
    pacer_stop(&api->reads);
    pacer_stop(&api->writes);
    workers_close(api->workers);
    free(api);
}
