/* Routes that save the cluster's state to a file, and restore it from one. The bytes are handled off the loop. */
#include "api/request/internal.h"
#include "base/os/clock.h"
#include "model/record/record_wire.h"
#include "server/backup.h"
#include "server/server.h"
#include "state/snapshot.h"

typedef struct {
    Exchange *exchange;
    Snapshot *view;
    uv_loop_t *loop;
    Backup *backup;
    Buf file;
    unsigned char digest[BACKUP_DIGEST_SIZE];
    Work work;
} Saving;

static Error *encode(Work *work)
{
    Saving *saving = CONTAINER_OF(work, Saving, work);
    backup_encode(saving->backup, saving->view, &saving->file);
    backup_digest(saving->file.data, saving->file.size, saving->digest);
    return NULL;
}

static void send_file(Saving *saving)
{
    AUTO_BUF Buf digest = {0};
    buf_add_text(&digest, "sha-256=");
    base64_encode(&digest, saving->digest, sizeof saving->digest);
    exchange_set_header(saving->exchange, "Digest", buf_text(&digest));
    exchange_reply_buf(saving->exchange, 200, "application/octet-stream", &saving->file);
}

static void encoded(Work *work, Error *error)
{
    AUTO_FREE Saving *saving = CONTAINER_OF(work, Saving, work);
    if (error)
        exchange_fail_with(saving->exchange, error);
    else
        send_file(saving);
    snapshot_free_later(saving->view, saving->loop);
    record_unref(saving->backup);
}

static Error *save(Request *request)
{
    static const WorkKind kind = {"saving a backup", WORK_COMPUTE, 0, encode, encoded, NULL};
    request_set_index(request, request->state->index);
    Saving *saving = NEW(Saving);
    *saving = (Saving){request_take(request), snapshot_pin(request->state), request->loop,
                       .backup = record_new(&backup_type)};
    saving->backup->index = request->state->index;
    saving->backup->time_ns = clock_unix_ns();
    server_pack_keys(request->server, &saving->backup->keys);
    workers_submit(request->api->workers, &saving->work, &kind, NULL);
    return NULL;
}

/* More commands than are logged while a snapshot passes through the log. */
enum {
    INDEXES_AHEAD = 100000
};

typedef struct {
    Exchange *exchange;
    Server *server; /* stops only after the exchange's peer has gone */
    ClockReading now;
    Buf file, command;
    Backup *backup;
    int64_t least_index, cluster_version; /* of this cluster */
    int64_t version;                      /* of the cluster that it is from */
    Work work;
    uv_loop_t *loop;
    Alarm *alarm; /* while it waits to add a key */
} Restoring;

static Error *decode(Work *work)
{
    Restoring *restoring = CONTAINER_OF(work, Restoring, work);
    TRY(backup_decode(buf_text(&restoring->file), restoring->file.size, &restoring->backup));
    buf_free(&restoring->file);
    const Buf *state = &restoring->backup->state;
    TRY_WRAP(snapshot_cluster_version(state->data, state->size, &restoring->version), "cannot read the snapshot");
    Restore restore = {RECORD_OF(restore_type), *state, id_new(), restoring->least_index};
    Command command = command_of(restoring->now.wall_ns, restoring->now.offset_ns, &restore);
    record_pack_shared(&restoring->command, &command, restoring->cluster_version, NULL);
    buf_free(&restoring->backup->state);
    return NULL;
}

static void conclude_restore(Restoring *restoring, Error *error)
{
    exchange_conclude(restoring->exchange, error);
    alarm_free(restoring->alarm);
    record_unref(restoring->backup);
    buf_free(&restoring->file);
    buf_free(&restoring->command);
    free(restoring);
}

static Error *merge_keys(const Restoring *restoring)
{
    return server_merge_keys(restoring->server, restoring->backup->keys.data, restoring->backup->keys.size);
}

static void key_added(void *context, const RootKey *key, Error *error)
{
    (void)key;
    conclude_restore(context,
                     error_wrap(error, "the state is restored, but has no usable root key; rotate to add one"));
}

/* A restore ends the leader's duties, and it takes them up again in a later turn of the loop. */
static void add_key(void *context)
{
    Restoring *restoring = context;
    if (exchange_is_gone(restoring->exchange))
        conclude_restore(restoring, error_new(ERROR_CANCELED, "the caller has left"));
    else if (consensus_is_leader(server_consensus(restoring->server)) && !server_leads(restoring->server))
        alarm_set(restoring->alarm, 1);
    else
        server_rotate_key(restoring->server, 0, key_added, restoring);
}

/* Until now, the state may have had some of the backup's keys down as removed. */
static void restored(void *context, Outcome *outcome)
{
    Restoring *restoring = context;
    Error *error = TAKE(outcome->refusal) ?: merge_keys(restoring);
    if (error || !server_lacks_active_key(restoring->server)) {
        conclude_restore(restoring, error);
        return;
    }
    /* The backup was redacted. */
    restoring->alarm = alarm_new(restoring->loop, add_key, restoring);
    alarm_set(restoring->alarm, 1);
}

static Error *submit_restore(Restoring *restoring)
{
    if (exchange_is_gone(restoring->exchange))
        return error_new(ERROR_CANCELED, "the caller has left");
    /* An older server would refuse it, and a newer one take it. */
    TRY(cluster_check_version(state_cluster(server_state(restoring->server)),
                              (VersionNeed){restoring->version, &(Field){.json = "the snapshot"}}));
    TRY(merge_keys(restoring));
    return server_submit_large(restoring->server, &restoring->command, restored, restoring);
}

static void decoded(Work *work, Error *error)
{
    Restoring *restoring = CONTAINER_OF(work, Restoring, work);
    if (!error)
        error = submit_restore(restoring);
    if (error)
        conclude_restore(restoring, error);
}

static Error *restore(Request *request)
{
    static const WorkKind kind = {"reading a backup", WORK_COMPUTE, 0, decode, decoded, NULL};
    Exchange *exchange = request_take(request);
    Restoring *restoring = NEW(Restoring);
    *restoring =
        (Restoring){exchange, request->server, server_now(request->server), .file = exchange_take_body(exchange)};
    const Cluster *cluster = state_cluster(request->state);
    restoring->cluster_version = cluster ? cluster->version : FIRST_CLUSTER_VERSION;
    restoring->loop = request->loop;
    restoring->least_index = request->state->index + INDEXES_AHEAD;
    workers_submit(request->api->workers, &restoring->work, &kind, NULL);
    return NULL;
}

const Route backup_routes[] = {
    {"GET", API_SNAPSHOT_PATH, ON_SERVER, "operator:snapshot-save", ABOUT_CLUSTER, save},
    {"PUT", API_SNAPSHOT_PATH, ON_SERVER, "management", ABOUT_CLUSTER, restore},
    {0},
};
