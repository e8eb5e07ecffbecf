/* Adds root keys, one at a time. A key goes to the other servers' keyrings first, and into the log only once most of
 * them have it, so that no leader comes to need a key that is lost. */
#include "api/acl/jwt.h"
#include "base/os/clock.h"
#include "server/parts.h"

#define LONGEST_SPREADING (10 * SECOND)
enum {
    POLL_MS = 5
};

typedef struct {
    bool rotates;
    int64_t publish_time_ns;
    KeyReady *done;
    void *context;
} KeyRequest;

struct Rotations {
    Server *server;
    VEC(KeyRequest) requests;
    Alarm *poll; /* NULL once it has stopped */

    /* The key that is being added. */
    RootKey *key;
    bool is_first, is_spreading;
    Buf signing_key;
    int64_t give_up_ns; /* monotonic */
    Work work;
};

const RootKey *server_active_key(const Server *server)
{
    const Cluster *cluster = state_cluster(server->state);
    return cluster ? root_keys_active(&cluster->root_keys, clock_unix_ns()) : NULL;
}

static void answer_first(Rotations *rotations, const RootKey *key, const Error *error)
{
    KeyRequest request = rotations->requests.items[0];
    vec_remove(&rotations->requests, 0);
    request.done(request.context, key, error_copy(error));
}

static void serve_requests(Rotations *rotations);

static void finish(Rotations *rotations, const RootKey *logged, Error *result)
{
    AUTO_ERROR Error *error = result;
    AUTO_RECORD RootKey *key = rotations->key;
    buf_free(&rotations->signing_key);
    for (size_t answered = rotations->is_first ? (error ? rotations->requests.count : 0) : 1;
         answered && rotations->requests.count; answered--)
        answer_first(rotations, logged, error);
    rotations->key = NULL;
    serve_requests(rotations);
}

static void on_logged(void *context, Outcome *outcome)
{
    finish(context, outcome->row, TAKE(outcome->refusal));
}

/* Every server that answers has it, and they are a majority. */
static bool has_spread(const Rotations *rotations)
{
    const Server *server = rotations->server;
    const Members *members = &state_cluster(server->state)->members;
    size_t holders = 1;
    VEC_EACH (peer, peers_all(server->peers)) {
        bool is_member = false;
        VEC_EACH (member, members)
            is_member = is_member || (peer->alive && member->id == peer->hello->member->id);
        if (is_member && !hello_has_keys(peer->hello, server->keyring))
            return false;
        holders += is_member;
    }
    return holders > members->count / 2;
}

static void log_once_spread(void *context)
{
    Rotations *rotations = context;
    Server *server = rotations->server;
    rotations->is_spreading = false;
    if (!server->leader)
        finish(rotations, NULL, error_not_leading());
    else if (has_spread(rotations))
        server_submit(server, &(EditRootKey){RECORD_OF(edit_root_key_type), .key = rotations->key}, on_logged,
                      rotations);
    else if ((rotations->is_spreading = clock_monotonic_ns() < rotations->give_up_ns))
        alarm_set(rotations->poll, POLL_MS);
    else
        finish(rotations, NULL,
               error_new(ERROR_UNAVAILABLE, "the other servers have not stored the new key; see their logs"));
}

static Error *make_signing_key(Work *work)
{
    Rotations *rotations = CONTAINER_OF(work, Rotations, work);
    return jwt_make_key(&rotations->signing_key, &rotations->key->modulus);
}

static Error *add_to_keyring(Rotations *rotations)
{
    Server *server = rotations->server;
    if (!server->leader)
        return error_not_leading();
    if (!rotations->is_first) {
        TRY(keyring_add_new(server->keyring_path, &server->keyring, rotations->key->id));
        peers_greet_all(server->peers);
    }
    return keyring_seal(server->keyring, rotations->key->id, SIGNING_KEY_OWNER, &rotations->signing_key,
                        &rotations->key->sealed_signing_key);
}

static void on_signing_key_made(Work *work, Error *result)
{
    Rotations *rotations = CONTAINER_OF(work, Rotations, work);
    Error *error = result ?: add_to_keyring(rotations);
    rotations->give_up_ns = clock_monotonic_ns() + LONGEST_SPREADING;
    if (error)
        finish(rotations, NULL, error);
    else
        log_once_spread(rotations);
}

static Error *check_may_add(const Server *server)
{
    if (!server->leader)
        return error_not_leading();
    return cluster_check_version(state_cluster(server->state), (VersionNeed){2, &(Field){.json = "a signing key"}});
}

static void serve_requests(Rotations *rotations)
{
    static const WorkKind kind = {"making a key", WORK_COMPUTE, 0, make_signing_key, on_signing_key_made, NULL};
    Server *server = rotations->server;
    while (rotations->requests.count && !rotations->key) {
        const RootKey *active = server_active_key(server);
        bool needs_key = !active || rotations->requests.items[0].rotates;
        AUTO_ERROR Error *error = needs_key ? check_may_add(server) : NULL;
        if (!needs_key || error) {
            answer_first(rotations, active, error);
            continue;
        }
        /* The first is the one that has encrypted the variables so far, and that every server has. */
        rotations->is_first = !active;
        rotations->key = record_new(&root_key_type);
        rotations->key->id = active ? id_new() : keyring_first_id(server->keyring);
        rotations->key->publish_time_ns = active ? rotations->requests.items[0].publish_time_ns : 0;
        workers_submit(server->workers, &rotations->work, &kind, NULL);
    }
    if (!rotations->requests.count)
        vec_free(&rotations->requests);
}

void server_ensure_key(Server *server, KeyReady *done, void *context)
{
    const RootKey *active = server_active_key(server);
    if (active) {
        done(context, active, NULL);
        return;
    }
    vec_push(&server->rotations->requests, (KeyRequest){.done = done, .context = context});
    serve_requests(server->rotations);
}

void server_rotate_key(Server *server, int64_t publish_time_ns, KeyReady *done, void *context)
{
    vec_push(&server->rotations->requests, (KeyRequest){true, publish_time_ns, done, context});
    serve_requests(server->rotations);
}

Rotations *rotations_start(Server *server)
{
    Rotations *rotations = NEW(Rotations);
    *rotations = (Rotations){server, .poll = alarm_new(server->loop, log_once_spread, rotations)};
    return rotations;
}

void rotations_stop(Rotations *rotations)
{
    if (!rotations || !rotations->poll)
        return;
    alarm_free(TAKE(rotations->poll));
    AUTO_ERROR Error *error = error_not_leading();
    while (rotations->requests.count)
        answer_first(rotations, NULL, error);
    if (rotations->is_spreading)
        finish(rotations, NULL, error_not_leading());
    vec_free(&rotations->requests);
}
