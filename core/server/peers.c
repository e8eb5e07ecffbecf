/* Finds the other servers, and keeps in touch with them. */
#include "server/peers.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "model/cluster/protocol.h"
#include "model/record/record_wire.h"
#include "server/members.h"
#include "server/parts.h"
#include "server/raft/identity_query.h"

#define TICK (250 * MILLISECOND)
#define SILENT_AFTER (2 * SECOND)
#define FORGET_AFTER MINUTE
enum {
    HELLO_TIMEOUT_MS = 2000,
    MOST_PEERS = 64
};

/* clang-format off */
const Type hello_type = TYPE(Hello,
    FIELD(Hello, member, RECORD, 1, NULL, .flags = FIELD_REQUIRED, .type = &member_type),
    FIELD(Hello, region, STRING, 2, NULL),
    FIELD(Hello, cluster, INT, 3, NULL),
    FIELD(Hello, expected, INT, 4, NULL),
    FIELD(Hello, known, STRINGS, 5, NULL),
    FIELD(Hello, key_count, INT, 6, NULL),
    FIELD(Hello, steady_ns, INT, 12, NULL, .since = 2),
    FIELD(Hello, key_ids, IDS, 13, NULL, .since = 2),
    FIELD(Hello, removed_keys, IDS, 14, NULL, .since = 2),
    FIELD(Hello, http_address, STRING, 15, NULL, .since = 2),
    FIELD(Hello, consul_address, STRING, 16, NULL, .since = 2),
    FIELD(Hello, keyring, BYTES, 7, NULL));
/* clang-format on */

typedef struct {
    char *address; /* the Raft port that is asked, and once it has answered, the RPC port that is greeted */
    void (*done)(void *context, Error *error);
    void *context;
} Joining;

struct Peers {
    Server *server;
    void (*changed)(Server *server);
    PeerList all;
    Member *self;
    Alarm *tick;
    Deferred *news;
    IdentityQueries *identity_queries;
    VEC(Joining) joinings;
    int64_t since_query_ns, query_count;
    bool has_searched;
};

const PeerList *peers_all(const Peers *peers)
{
    return &peers->all;
}

const Member *peers_self(Peers *peers)
{
    const AgentConfig *config = peers->server->options.config;
    const Consensus *consensus = peers->server->consensus;
    if (!peers->self || peers->self->id != (int64_t)consensus_id(consensus))
        record_replace(&peers->self, record_clone(&(Member){RECORD_OF(member_type), (int64_t)consensus_id(consensus),
                                                            config->name, config->datacenter, config->rpc.advertise,
                                                            (char *)consensus_address(consensus), (char *)ORCH_VERSION,
                                                            CLUSTER_VERSION}));
    return peers->self;
}

bool hello_has_keys(const Hello *hello, const Keyring *keyring)
{
    AUTO_VEC Ids ids = keyring_ids(keyring);
    size_t found = 0;
    VEC_EACH (id, &ids)
        VEC_EACH (theirs, &hello->key_ids)
            found += id_equal(id, theirs);
    return (hello->key_ids.count ? (int64_t)found : hello->key_count) >= keyring_count(keyring);
}

/* `theirs` may be NULL. */
static Buf own_hello(Peers *peers, const Hello *theirs)
{
    const Server *server = peers->server;
    AUTO_RECORD Hello *hello = record_new(&hello_type);
    hello->member = record_ref(peers_self(peers));
    hello->region = xstrdup(server->options.config->region);
    hello->http_address = xstrdup(server->options.config->http.advertise);
    hello->consul_address = xstrdup(server->options.config->consul.advertise);
    hello->cluster = (int64_t)consensus_cluster(server->consensus);
    hello->expected = server->options.config->server.bootstrap_expect;
    hello->key_count = keyring_count(server->keyring);
    hello->key_ids = keyring_ids(server->keyring);
    if (server->leader)
        VEC_EACH (id, &state_cluster(server->state)->removed_keys)
            vec_push(&hello->removed_keys, id);
    hello->steady_ns = server->leader ? server_now(peers->server).steady_ns : 0;
    VEC_EACH (peer, &peers->all)
        if (peer->alive)
            strings_add(&hello->known, peer->address);
    if (theirs && hello->cluster && theirs->cluster == hello->cluster && !hello_has_keys(theirs, server->keyring))
        record_pack(&hello->keyring, server->keyring);
    Buf bytes = {0};
    record_pack(&bytes, hello);
    return bytes;
}

static void answered(void *context, Error *error, const void *data, size_t size);

static void greet(Peer *peer)
{
    if (peer->call)
        return;
    AUTO_BUF Buf bytes = own_hello(peer->peers, peer->hello);
    peer->call = rpc_call(peer->rpc, METHOD_HELLO, bytes.data, bytes.size, HELLO_TIMEOUT_MS, answered, peer);
}

/* NULL for this server itself, or if there are too many. */
static Peer *peer_at(Peers *peers, const char *address)
{
    VEC_EACH (peer, &peers->all)
        if (text_equal(peer->address, address))
            return peer;
    if (text_equal(address, peers->server->options.config->rpc.advertise) || peers->all.count == MOST_PEERS)
        return NULL;
    Peer *peer = NEW(Peer);
    *peer = (Peer){peers, xstrdup(address), .rpc = rpc_client_new(peers->server->loop)};
    vec_push(&peers->all, peer);
    rpc_client_dial(peer->rpc, address);
    greet(peer);
    return peer;
}

static void peer_free(Peer *peer)
{
    tunnel_stop(peer->tunnel);
    rpc_client_free(peer->rpc);
    record_unref(peer->hello);
    free(peer->complaint);
    free(peer->address);
    free(peer);
}

static Error *take_hello(Peers *peers, const Hello *hello)
{
    Server *server = peers->server;
    const char *name = hello->member->name, *region = server->options.config->region;
    int64_t cluster = (int64_t)consensus_cluster(server->consensus);
    if (!text_equal(hello->region, region) || (cluster && hello->cluster && hello->cluster != cluster))
        return error_new(ERROR_DENIED, "servers %s and %s are of different %s; to move one, empty its data folder",
                         text_or_empty(name), peers_self(peers)->name,
                         text_equal(hello->region, region) ? "clusters" : "regions");
    if (cluster && hello->cluster == cluster) {
        if (hello->keyring.size)
            TRY(server_merge_keys(server, hello->keyring.data, hello->keyring.size));
        /* A follower does not go by its own log, in which a restore that needs the key again may be yet to come. */
        const Ids *removed = server->leader ? &state_cluster(server->state)->removed_keys : &hello->removed_keys;
        TRY(keyring_remove(server->keyring_path, &server->keyring, removed));
    }
    if (hello->steady_ns && !server->leader)
        steady_clock_follow(&server->clock, hello->steady_ns, clock_boot_ns());

    Peer *peer = peer_at(peers, hello->member->rpc_address);
    if (!peer)
        return NULL;
    if (!peer->alive || peer->hello->cluster != hello->cluster || peer->hello->key_count != hello->key_count ||
        !record_equal(peer->hello->member, hello->member))
        deferred_schedule(peers->news);
    if (!peer->alive || peer->hello->member->id != hello->member->id) {
        log_info("server", "server %s is alive, at %s", text_or_empty(name), peer->address);
        peer->steady_ns = 0;
    }
    peer->alive = true;
    peer->silent_ns = 0;
    record_replace(&peer->hello, record_ref(hello));
    VEC_EACH (address, &hello->known)
        peer_at(peers, address);
    return NULL;
}

static void end_joinings(Peers *peers, const char *address, const Error *error)
{
    for (size_t at = peers->joinings.count; at-- > 0;) {
        Joining joining = peers->joinings.items[at];
        if (!text_equal(joining.address, address))
            continue;
        vec_remove(&peers->joinings, at);
        joining.done(joining.context, error_copy(error));
        free(joining.address);
    }
}

static void answered(void *context, Error *result, const void *data, size_t size)
{
    Peer *peer = context;
    AUTO_RECORD Hello *hello = NULL;
    AUTO_ERROR Error *error = result ? result : record_unpack(&hello_type, data, size, WIRE_MESSAGE, &hello);
    error = error ? error : take_hello(peer->peers, hello);
    peer->call = NULL;
    if (!peer->tried)
        deferred_schedule(peer->peers->news);
    peer->tried = true;
    end_joinings(peer->peers, peer->address, error);
    if (error && error->code == ERROR_CONFLICT) {
        const ServerOptions *options = &peer->peers->server->options;
        options->failed(options->context, TAKE(error));
    }
    if (error && error->code != ERROR_UNAVAILABLE && error->code != ERROR_TIMEOUT &&
        !text_equal(error->message, peer->complaint)) {
        log_warn("server", "%s: %s", peer->address, error->message);
        text_set(&peer->complaint, error->message);
    }
    /* A connection that has been cut off may take minutes to notice by itself. */
    if (error && error->code == ERROR_TIMEOUT)
        rpc_client_dial(peer->rpc, peer->address);
}

static void serve_hello(void *context, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD Hello *hello = NULL;
    Error *error = rpc_request_is_from_server(request)
                       ? record_unpack(&hello_type, data, size, WIRE_MESSAGE, &hello)
                       : error_new(ERROR_DENIED, "only a server's certificate may greet a server");
    error = error ? error : members_check_is_no_copy(((Peers *)context)->server, hello);
    error = error ? error : take_hello(context, hello);
    AUTO_BUF Buf bytes = error ? (Buf){0} : own_hello(context, hello);
    if (error)
        rpc_reply_error(request, error);
    else
        rpc_reply(request, bytes.data, bytes.size);
}

void peers_greet_all(Peers *peers)
{
    VEC_EACH (peer, &peers->all)
        greet(peer);
}

static void identity_answered(void *context, const char *asked, const char *answer, const Error *error)
{
    Peers *peers = context;
    Peer *peer = answer ? peer_at(peers, answer) : NULL;
    if (!peers->has_searched && identity_queries_is_idle(peers->identity_queries)) {
        peers->has_searched = true;
        deferred_schedule(peers->news);
    }
    if (!answer)
        log_write(peers->query_count == 2 ? LEVEL_WARN : LEVEL_DEBUG, "server", "cannot join %s", error->message);
    if (!peer) {
        end_joinings(peers, asked, error);
        return;
    }
    for (size_t at = 0; at < peers->joinings.count; at++)
        if (text_equal(peers->joinings.items[at].address, asked))
            text_set(&peers->joinings.items[at].address, answer);
    greet(peer);
}

bool peers_have_searched(const Peers *peers)
{
    return peers->has_searched;
}

void peers_join(Peers *peers, const char *address, void (*done)(void *context, Error *error), void *context)
{
    vec_push(&peers->joinings, (Joining){xstrdup(address), done, context});
    identity_queries_ask(peers->identity_queries, address, peers->server->options.config->raft.port);
}

/* Until a leader is known, or some other server is. */
static void retry_join(Peers *peers)
{
    const AgentConfig *config = peers->server->options.config;
    const JoinConfig *join = &config->server.join;
    bool settled = peers->query_count > 0 && consensus_leader_address(peers->server->consensus) &&
                   state_cluster(peers->server->state);
    peers->since_query_ns += TICK;
    if (settled || (peers->query_count > 0 && peers->since_query_ns < join->retry_interval_ns) ||
        (join->retry_max && peers->query_count > join->retry_max))
        return;
    /* A lone server founds its cluster once no question is open, which rounds that overlap would never allow. */
    if (config->server.bootstrap_expect == 1 && !peers->has_searched &&
        !identity_queries_is_idle(peers->identity_queries))
        return;
    peers->since_query_ns = 0;
    peers->query_count++;
    VEC_EACH (address, &join->retry_join)
        identity_queries_ask(peers->identity_queries, address, config->raft.port);
    /* If this server has moved, the others cannot find it, and it may have no state yet that names them. */
    ConsensusPeer logged;
    for (size_t nth = 0; consensus_peer(peers->server->consensus, nth, &logged); nth++)
        if (!logged.self)
            identity_queries_ask(peers->identity_queries, logged.address, config->raft.port);
}

static void tick(void *context)
{
    Peers *peers = context;
    alarm_set(peers->tick, TICK / MILLISECOND);
    for (size_t at = peers->all.count; at-- > 0;) {
        Peer *peer = peers->all.items[at];
        peer->steady_ns += TICK;
        peer->silent_ns += TICK;
        if (peer->alive && peer->silent_ns > SILENT_AFTER) {
            log_warn("server", "server %s, at %s, has gone silent", text_or_empty(peer->hello->member->name),
                     peer->address);
            tunnel_stop(TAKE(peer->tunnel));
            peer->alive = false;
            peer->steady_ns = 0;
        }
        if (peer->silent_ns > FORGET_AFTER) {
            vec_remove(&peers->all, at);
            peer_free(peer);
        }
    }
    const Cluster *cluster = state_cluster(peers->server->state);
    for (size_t at = 0; cluster && at < cluster->members.count; at++)
        if (cluster->members.items[at]->id != peers_self(peers)->id)
            peer_at(peers, cluster->members.items[at]->rpc_address);
    retry_join(peers);
    peers_greet_all(peers);
    peers->changed(peers->server);
}

static void tell_news(void *context)
{
    Peers *peers = context;
    peers->changed(peers->server);
}

Peers *peers_start(Server *server, void (*changed)(Server *server))
{
    Peers *peers = NEW(Peers);
    *peers = (Peers){server, changed, .tick = alarm_new(server->loop, tick, peers),
                     .news = deferred_new(server->loop, tell_news, peers),
                     .identity_queries = identity_queries_new(server->loop, identity_answered, peers)};
    rpc_server_handle(server->rpc, METHOD_HELLO, serve_hello, peers);
    alarm_set(peers->tick, 0);
    return peers;
}

void peers_stop(Peers *peers)
{
    if (!peers)
        return;
    rpc_server_handle(peers->server->rpc, METHOD_HELLO, NULL, NULL);
    identity_queries_free(peers->identity_queries);
    VEC_EACH (joining, &peers->joinings) {
        joining.done(joining.context, error_new(ERROR_UNAVAILABLE, "the agent is stopping"));
        free(joining.address);
    }
    VEC_EACH (peer, &peers->all)
        peer_free(peer);
    vec_free(&peers->joinings);
    vec_free(&peers->all);
    deferred_free(peers->news);
    alarm_free(peers->tick);
    record_unref(peers->self);
    free(peers);
}
