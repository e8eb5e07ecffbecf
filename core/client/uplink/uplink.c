/* A node's conversation with its server. */
#include "client/uplink/uplink.h"

#include "base/loop/alarm.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/os/net.h"
#include "model/record/cluster_version.h"
#include "model/record/record_wire.h"
#include "net/rpc/rpc.h"

enum {
    DEFAULT_PORT = 4647,
    HEARTBEAT_TIMEOUT_MS = 4000,
    WRITE_TIMEOUT_MS = 10000,
    PULL_WAIT_MS = 120000,
    REPORT_DELAY_MS = 100,
    FIRST_RETRY_MS = 10,
    LONGEST_RETRY_MS = 2000,
    /* Long enough for an election. */
    SECOND_OPINION_MS = 3000,
    /* Elections make a few failures ordinary. */
    QUIET_FAILURES = 10,
};

struct Uplink {
    const UplinkOwner *owner;
    void *context;
    NodeIdentity identity;
    Strings servers, configured;
    RpcClient *rpc;
    Random random;
    Alarm *greet_alarm, *report_alarm;
    Deferred *deferred_report;
    bool report_alarm_set;

    const Node *node;
    bool must_register, connected, registering;
    bool is_known;          /* to the servers, as far as the node has heard */
    int failures, silences; /* a silence is a greeting that was slow to fail */
    int64_t interval_ms, greeted_ns, leader_version;
    int64_t cluster_version;  /* as of the last greeting, or 0 */
    int64_t unknown_since_ns; /* when a server first said that it does not know the node, or 0 */
    char *last_complaint;
    RpcCall *greeting, *pull, *report; /* a greeting is a registration or a heartbeat */
    Id epoch;
    int64_t index, pulls_sent;
    PullReply *gathered; /* the pieces so far */
};

static RpcCall *call_for(void *context, Uplink *uplink, Method method, const void *request, int64_t timeout_ms,
                         RpcDone *done)
{
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, request);
    return rpc_call(uplink->rpc, (int)method, bytes.data, bytes.size, timeout_ms, done, context);
}

static RpcCall *call(Uplink *uplink, Method method, const void *request, int64_t timeout_ms, RpcDone *done)
{
    return call_for(uplink, uplink, method, request, timeout_ms, done);
}

RpcCall *uplink_call(Uplink *uplink, Method method, const void *request, int64_t timeout_ms, RpcDone *done,
                     void *context)
{
    return uplink->connected ? call_for(context, uplink, method, request, timeout_ms, done) : NULL;
}

static void complain(Uplink *uplink, const Error *error)
{
    bool is_refusal = error->code == ERROR_DENIED || error->code == ERROR_INVALID || error->code == ERROR_UNSUPPORTED;
    bool is_new = is_refusal ? !text_equal(uplink->last_complaint, error->message) : uplink->failures == QUIET_FAILURES;
    log_write(!is_new      ? LEVEL_DEBUG
              : is_refusal ? LEVEL_ERROR
                           : LEVEL_WARN,
              "client", "no luck with the server %s: %s", uplink->servers.items[0], error->message);
    if (is_new)
        text_set(&uplink->last_complaint, error->message);
}

/* A fleet that loses its leader must not fall on the next all at once, and must ease off if that one is swamped. The
 * heartbeats' interval grows with the fleet, so it is the measure. */
static int64_t crowd_pause_ms(Uplink *uplink)
{
    bool silence = !uplink->connected && clock_monotonic_ns() - uplink->greeted_ns > SECOND;
    uplink->silences += silence;
    int64_t longest_ms = (uplink->interval_ms / 64) << MIN(uplink->silences, 5);
    return uplink->connected || silence ? random_below(&uplink->random, longest_ms + 1) : 0;
}

/* A server that has lost its data may have founded a cluster of its own. Registering there would stop every task, so
 * the others are asked first. */
static bool should_register_anew(Uplink *uplink)
{
    int64_t now_ns = clock_monotonic_ns();
    uplink->unknown_since_ns = uplink->unknown_since_ns ?: now_ns;
    return uplink->servers.count == 1 || now_ns - uplink->unknown_since_ns >= SECOND_OPINION_MS * MILLISECOND;
}

/* Takes the error. Drops every call, and starts over after a pause. */
static void start_over(Uplink *uplink, Error *taken)
{
    AUTO_ERROR Error *error = taken;
    uplink->failures++;
    complain(uplink, error);
    int64_t crowd_ms = crowd_pause_ms(uplink);
    bool is_unknown = error->code == ERROR_NOT_FOUND && should_register_anew(uplink);
    uplink->is_known &= !is_unknown;
    uplink->must_register |= uplink->registering || is_unknown;
    uplink->connected = uplink->registering = false;
    rpc_cancel(TAKE(uplink->greeting));
    rpc_cancel(TAKE(uplink->pull));
    if (uplink->report) {
        rpc_cancel(TAKE(uplink->report));
        uplink->owner->reported(uplink->context, false);
    }
    if (!is_unknown) {
        char *failed = uplink->servers.items[0];
        vec_remove(&uplink->servers, 0);
        vec_push(&uplink->servers, failed);
        rpc_client_dial(uplink->rpc, uplink->servers.items[0]);
    }
    int64_t rounds = uplink->failures / (int64_t)uplink->servers.count;
    int64_t pause_ms = MIN(FIRST_RETRY_MS * (1 + MIN(rounds, 100) * MIN(rounds, 100) / 2), LONGEST_RETRY_MS);
    alarm_set(uplink->greet_alarm, crowd_ms + pause_ms / 2 + random_below(&uplink->random, pause_ms / 2));
}

static void on_pulled(void *context, Error *error, const void *data, size_t size);

static void pull_piece(Uplink *uplink)
{
    PullRequest request = {
        RECORD_OF(pull_request_type), .node_id = uplink->identity.id, .secret = uplink->identity.secret,
        .epoch = uplink->epoch,       .index = uplink->index,         .wait_ns = PULL_WAIT_MS * MILLISECOND};
    request.instance = uplink->identity.instance;
    if (uplink->gathered) {
        request.after_create_index = vec_last(&uplink->gathered->allocs)->create_index;
        request.after_id = vec_last(&uplink->gathered->allocs)->id;
        request.wait_ns = 0;
    }
    uplink->pull = call(uplink, METHOD_PULL, &request, PULL_WAIT_MS + WRITE_TIMEOUT_MS, on_pulled);
}

static void pull(Uplink *uplink)
{
    record_unref(TAKE(uplink->gathered));
    uplink->pulls_sent++;
    pull_piece(uplink);
}

static Error *gather(Uplink *uplink, const void *data, size_t size)
{
    AUTO_RECORD PullReply *piece = NULL;
    TRY(record_unpack(&pull_reply_type, data, size, WIRE_MESSAGE, &piece));
    CLEANUP(known_jobs_free) Hash own_jobs = {0};
    Hash *shared_jobs = uplink->owner->known_jobs ? uplink->owner->known_jobs(uplink->context) : NULL;
    TRY(pull_reply_link_jobs(piece, shared_jobs ? shared_jobs : &own_jobs));
    PullReply *whole = uplink->gathered;
    if ((piece->more && !piece->allocs.count) ||
        (whole && (!id_equal(piece->epoch, whole->epoch) || piece->index < whole->index)))
        return error_new(ERROR_UNAVAILABLE, "the pieces of its reply do not belong together");
    if (!whole) {
        uplink->gathered = TAKE(piece);
        return NULL;
    }
    VEC_EACH (alloc, &piece->allocs)
        vec_push(&whole->allocs, record_ref(alloc));
    whole->full = whole->full && piece->full;
    whole->more = piece->more;
    return NULL;
}

static void on_pulled(void *context, Error *error, const void *data, size_t size)
{
    Uplink *uplink = context;
    uplink->pull = NULL;
    if (!error)
        error = gather(uplink, data, size);
    if (error) {
        start_over(uplink, error);
        return;
    }
    if (uplink->gathered->more) {
        pull_piece(uplink);
        return;
    }
    AUTO_RECORD PullReply *reply = TAKE(uplink->gathered);
    bool same_epoch = id_equal(reply->epoch, uplink->epoch);
    uplink->failures = 0;
    if (!same_epoch || reply->index >= uplink->index) { /* A deposed leader may be behind. */
        uplink->owner->pulled(uplink->context, reply, !same_epoch && id_is_set(uplink->epoch));
        uplink->epoch = reply->epoch;
        uplink->index = reply->index;
    }
    pull(uplink);
}

/* Keeps the present server and those of the configuration, and otherwise goes by what the cluster says it has. */
static void learn_servers(Uplink *uplink, const HeartbeatReply *reply)
{
    Strings *servers = &uplink->servers;
    for (size_t at = servers->count; at-- > 1;) {
        char *server = servers->items[at];
        if (text_equal(server, reply->leader) ||
            (!strings_contain(&reply->servers, server) && !strings_contain(&uplink->configured, server))) {
            vec_remove(servers, at);
            free(server);
        }
    }
    if (reply->leader)
        vec_insert(servers, 1, xstrdup(reply->leader));
    VEC_EACH (server, &reply->servers)
        if (!strings_contain(servers, server))
            strings_add(servers, server);
}

static void on_greeted(void *context, Error *error, const void *data, size_t size)
{
    Uplink *uplink = context;
    uplink->greeting = NULL;
    AUTO_RECORD HeartbeatReply *reply = NULL;
    if (!error)
        error = record_unpack(&heartbeat_reply_type, data, size, WIRE_MESSAGE, &reply);
    if (!error)
        learn_servers(uplink, reply);
    if (!error && reply->leader)
        error = error_new(ERROR_UNAVAILABLE, "it says that %s leads", reply->leader);
    if (error && error->code == ERROR_CONFLICT && uplink->owner->displaced)
        uplink->owner->displaced(uplink->context, error->message);
    if (error) {
        start_over(uplink, error);
        return;
    }
    uplink->registering = false;
    uplink->silences = 0;
    uplink->unknown_since_ns = 0;
    uplink->is_known = true;
    uplink->leader_version = MAX(reply->newest_version, FIRST_CLUSTER_VERSION);
    /* The log has left out what the node said of itself that was too new for it, such as its devices' health. */
    int64_t cluster_version = MAX(reply->cluster_version, FIRST_CLUSTER_VERSION);
    uplink->must_register |= uplink->cluster_version && cluster_version > uplink->cluster_version;
    uplink->cluster_version = cluster_version;
    uplink->interval_ms = MAX(reply->interval_ns, 0) / MILLISECOND;
    if (uplink->connected) {
        uplink->failures = 0;
    } else {
        bool is_new = uplink->pulls_sent == 0 || uplink->last_complaint;
        log_write(is_new ? LEVEL_INFO : LEVEL_DEBUG, "client", "connected to the server %s", uplink->servers.items[0]);
        uplink->connected = true;
        text_set(&uplink->last_complaint, NULL);
        uplink->owner->connected(uplink->context, uplink->servers.items[0]);
        pull(uplink);
        uplink_request_report(uplink, true);
    }
    /* Somewhere in the third quarter of the interval, so that a fleet that started together drifts apart. */
    int64_t quarter_ns = MAX(reply->interval_ns, 100 * MILLISECOND) / 4;
    int64_t delay_ns = uplink->must_register ? 0 : 2 * quarter_ns + random_below(&uplink->random, quarter_ns);
    alarm_set(uplink->greet_alarm, delay_ns / MILLISECOND);
    if (uplink->owner->heard)
        uplink->owner->heard(uplink->context, delay_ns / MILLISECOND);
}

static void greet(void *context)
{
    Uplink *uplink = context;
    uplink->greeted_ns = clock_monotonic_ns();
    /* Any server takes a registration, and only one of the node's own cluster takes a heartbeat. */
    uplink->registering = uplink->must_register && (uplink->connected || !uplink->is_known);
    uplink->must_register &= !uplink->registering;
    if (uplink->registering) {
        RegisterRequest request = {RECORD_OF(register_request_type), .node = (Node *)uplink->node,
                                   .secret = uplink->identity.secret};
        uplink->greeting = call(uplink, METHOD_REGISTER, &request, WRITE_TIMEOUT_MS, on_greeted);
    } else {
        HeartbeatRequest request = {RECORD_OF(heartbeat_request_type), .node_id = uplink->identity.id,
                                    .secret = uplink->identity.secret, .instance = uplink->identity.instance};
        uplink->greeting = call(uplink, METHOD_HEARTBEAT, &request, HEARTBEAT_TIMEOUT_MS, on_greeted);
    }
}

static void on_reported(void *context, Error *error, const void *data, size_t size)
{
    (void)data, (void)size;
    Uplink *uplink = context;
    uplink->report = NULL;
    uplink->owner->reported(uplink->context, !error);
    if (error)
        start_over(uplink, error);
    else
        uplink_request_report(uplink, true);
}

static void send_reports(void *context)
{
    Uplink *uplink = context;
    alarm_clear(uplink->report_alarm);
    uplink->report_alarm_set = false;
    if (!uplink->connected || uplink->report)
        return;
    AUTO_RECORD ReportRequest *request = record_new(&report_request_type);
    request->node_id = uplink->identity.id;
    request->secret = uplink->identity.secret;
    request->instance = uplink->identity.instance;
    uplink->owner->collect_reports(uplink->context, request);
    if (request->reports.count > 0)
        uplink->report = call(uplink, METHOD_REPORT, request, WRITE_TIMEOUT_MS, on_reported);
}

void uplink_request_report(Uplink *uplink, bool urgent)
{
    if (urgent)
        deferred_schedule(uplink->deferred_report);
    else if (!uplink->report_alarm_set)
        alarm_set(uplink->report_alarm, REPORT_DELAY_MS);
    uplink->report_alarm_set |= !urgent;
}

void uplink_set_servers(Uplink *uplink, const Strings *servers)
{
    strings_free(&uplink->configured);
    while (uplink->servers.count > 1)
        free(vec_pop(&uplink->servers));
    VEC_EACH (server, servers) {
        strings_add(&uplink->configured, server);
        if (!strings_contain(&uplink->servers, server))
            strings_add(&uplink->servers, server);
    }
}

void uplink_set_node(Uplink *uplink, const Node *node)
{
    bool is_first = !uplink->node;
    record_replace(&uplink->node, record_ref(node));
    uplink->must_register = true;
    if (!uplink->greeting && (uplink->connected || is_first) && uplink->servers.count > 0)
        alarm_set(uplink->greet_alarm, 0);
}

Uplink *uplink_new(uv_loop_t *loop, const Strings *servers, NodeIdentity identity, const UplinkOwner *owner,
                   void *context)
{
    Uplink *uplink = NEW(Uplink);
    *uplink = (Uplink){.owner = owner, .context = context, .identity = identity, .random = random_seeded()};
    VEC_EACH (server, servers)
        vec_insert(&uplink->servers, (size_t)random_below(&uplink->random, (int64_t)uplink->servers.count + 1),
                   address_with_port(server, DEFAULT_PORT));
    VEC_EACH (server, &uplink->servers)
        strings_add(&uplink->configured, server);
    uplink->rpc = rpc_client_new(loop);
    if (servers->count > 0)
        rpc_client_dial(uplink->rpc, uplink->servers.items[0]);
    uplink->greet_alarm = alarm_new(loop, greet, uplink);
    uplink->report_alarm = alarm_new(loop, send_reports, uplink);
    uplink->deferred_report = deferred_new(loop, send_reports, uplink);
    return uplink;
}

void uplink_free(Uplink *uplink)
{
    if (!uplink)
        return;
    rpc_client_free(uplink->rpc);
    strings_free(&uplink->servers);
    strings_free(&uplink->configured);
    record_unref(uplink->node);
    record_unref(uplink->gathered);
    free(uplink->last_complaint);
    alarm_free(uplink->greet_alarm);
    alarm_free(uplink->report_alarm);
    deferred_free(uplink->deferred_report);
    free(uplink);
}

int64_t uplink_cluster_version(const Uplink *uplink)
{
    return uplink->cluster_version;
}

int64_t uplink_leader_version(const Uplink *uplink)
{
    return uplink->connected ? uplink->leader_version : 0;
}

const Strings *uplink_servers(const Uplink *uplink)
{
    return &uplink->servers;
}

bool uplink_is_connected(const Uplink *uplink)
{
    return uplink->connected;
}

int64_t uplink_pulls_sent(const Uplink *uplink)
{
    return uplink->pulls_sent;
}
