/* Sends snapshots to other servers, one at a time: each takes its size in memory, and a thread that the log needs.
 *
 * libraft 0.22.1 reads the whole snapshot anew for each heartbeat that a server refuses while the first is being read.
 * It sends a newer one than it meant under the older one's term, and it crashes if it cannot read one. So it is given
 * an empty one at once, and the real one is read when it sends that and so names the server. */
#include <sys/stat.h>

#include "base/data/memory.h"
#include "base/os/log.h"
#include "server/raft/internal.h"

enum {
    GONE_MS = 10000
};

typedef struct {
    Consensus *consensus;
    struct raft_message message;
    char *address; /* libraft's may go with a change of servers */
    struct raft_io_snapshot_get get;
    struct raft_io_send send, *asked;
    raft_io_send_cb answer;
} Delivery;

int delivery_give_empty(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb answer)
{
    (void)io;
    struct raft_snapshot *snapshot = NEW(struct raft_snapshot);
    *snapshot = (struct raft_snapshot){.index = UINT64_MAX, .bufs = NEW(struct raft_buffer), .n_bufs = 1};
    answer(request, snapshot, 0);
    return 0;
}

static void finish(struct raft_io_send *send, int status)
{
    AUTO_FREE Delivery *delivery = CONTAINER_OF(send, Delivery, send);
    consensus_contact(delivery->consensus, delivery->message.server_id)->snapshot =
        status ? DELIVERY_DUE : DELIVERY_MADE;
    raft_configuration_close(&delivery->message.install_snapshot.conf);
    raft_free(delivery->message.install_snapshot.data.base);
    free(delivery->address);
    delivery->answer(delivery->asked, status);
}

/* Takes the error. The state in memory is sound, so a new snapshot repairs whatever is wrong with the last. */
static void replace_snapshot(Consensus *consensus, Error *error)
{
    if (!snapshots_idle(consensus->snapshots) || !timing_demand_snapshot(consensus)) {
        error_free(error);
        return;
    }
    log_failure(
        LEVEL_ERROR, "raft",
        error_wrap(error, "another server needs the newest snapshot in %s, which is taken anew", consensus->folder));
}

/* Only one that was sent in vain is checked, since that holds up the loop. */
static Error *take_loaded(Delivery *delivery, const struct raft_snapshot *snapshot)
{
    struct raft_install_snapshot *install = &delivery->message.install_snapshot;
    install->last_index = snapshot->index;
    install->last_term = snapshot->term;
    install->conf = snapshot->configuration;
    install->conf_index = snapshot->configuration_index;
    install->data = snapshot->bufs[0];
    raft_free(snapshot->bufs);
    Contact *contact = consensus_contact(delivery->consensus, delivery->message.server_id);
    bool again = contact->delivered_index == snapshot->index;
    contact->delivered_index = snapshot->index;
    return again ? snapshot_verify(&install->data) : NULL;
}

static void send_loaded(struct raft_io_snapshot_get *get, struct raft_snapshot *snapshot, int status)
{
    Delivery *delivery = CONTAINER_OF(get, Delivery, get);
    Consensus *consensus = delivery->consensus;
    Error *error = status ? error_new(ERROR_FAILED, "it cannot be read: %s", raft_strerror(status))
                          : take_loaded(delivery, snapshot);
    raft_free(snapshot);
    if (error) {
        replace_snapshot(consensus, error);
        status = RAFT_IOERR;
    } else if (consensus->closing || consensus->raft.state != RAFT_LEADER) {
        status = RAFT_CANCELED;
    } else {
        delivery->message.install_snapshot.term = raft_current_term(&consensus->raft);
        status = consensus->backend.send(&consensus->io, &delivery->send, &delivery->message, finish);
    }
    if (status)
        finish(&delivery->send, status);
}

/* libraft passes over an empty file, and where it finds none, gives uninitialised memory. */
static bool has_snapshot_file(Consensus *consensus)
{
    AUTO_FREE char *path = log_folder_newest_snapshot(consensus->folder);
    struct stat status;
    if (path && stat(path, &status) == 0 && status.st_size > 0)
        return true;
    replace_snapshot(consensus, error_new(ERROR_FAILED, "it is missing or empty"));
    return false;
}

/* libraft counts a snapshot as a heartbeat. But it also answers each refused heartbeat with a snapshot, at once. */
static int send_heartbeat(Consensus *consensus, Contact *contact, const struct raft_message *instead_of,
                          struct raft_io_send *request, raft_io_send_cb answer)
{
    if (uv_now(consensus->loop) < contact->heartbeat_ms + HEARTBEAT_MS / 2)
        return RAFT_BUSY;
    contact->heartbeat_ms = uv_now(consensus->loop);
    struct raft_message heartbeat = *instead_of;
    heartbeat.type = RAFT_APPEND_ENTRIES;
    heartbeat.append_entries = (struct raft_append_entries){
        .term = instead_of->install_snapshot.term,
        .prev_log_index = consensus->raft.trail.snapshot.index,
        .prev_log_term = consensus->raft.trail.snapshot.term,
    };
    return consensus->backend.send(&consensus->io, request, &heartbeat, answer);
}

/* One to a server that has gone may never end, since libraft keeps it for a connection that never comes. The price
 * is that a second may start beside one so slow that its server has said nothing for this long. */
static bool is_delivering(const Consensus *consensus)
{
    VEC_EACH (contact, &consensus->contacts)
        if (contact.snapshot == DELIVERY_UNDER_WAY && uv_now(consensus->loop) - contact.time_ms < GONE_MS)
            return true;
    return false;
}

int delivery_send(Consensus *consensus, const struct raft_message *message, struct raft_io_send *request,
                  raft_io_send_cb answer)
{
    Contact *contact = consensus_contact(consensus, message->server_id);
    if (!contact)
        return RAFT_NOCONNECTION;
    if (contact->snapshot != DELIVERY_DUE || is_delivering(consensus) || !has_snapshot_file(consensus))
        return send_heartbeat(consensus, contact, message, request, answer);
    Delivery *delivery = NEW(Delivery);
    *delivery = (Delivery){consensus, *message, xstrdup(message->server_address), .asked = request, answer};
    delivery->message.server_address = delivery->address;
    contact->snapshot = DELIVERY_UNDER_WAY;
    if (consensus->backend.snapshot_get(&consensus->io, &delivery->get, send_loaded))
        out_of_memory();
    return 0;
}

void delivery_note_refusal(Contact *contact)
{
    /* A server that is installing one refuses nothing. */
    if (contact->snapshot == DELIVERY_MADE)
        contact->snapshot = DELIVERY_DUE;
}
