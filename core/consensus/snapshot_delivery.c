/* Sends snapshots to other servers, one at a time to each, and checks those that arrive.
 *
 * libraft 0.22.1 reads the whole snapshot anew for each heartbeat that a server refuses while the first is being read.
 * It sends a newer one than it meant under the older one's term, and it crashes if a read fails. So it is given an
 * empty one at once, and the real one is read when it sends that and so names the server. */
#include "base/log.h"
#include "base/memory.h"
#include "consensus/internal.h"

typedef struct {
    Consensus *consensus;
    struct raft_message message;
    char *address; /* libraft's may go with a change of servers */
    struct raft_io_snapshot_get get;
    struct raft_io_send send, *asked;
    raft_io_send_cb answer;
} Delivery;

static int give_empty_snapshot(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb answer)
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

static void send_loaded(struct raft_io_snapshot_get *get, struct raft_snapshot *snapshot, int status)
{
    Delivery *delivery = CONTAINER_OF(get, Delivery, get);
    Consensus *consensus = delivery->consensus;
    if (status && !consensus->told_of_unreadable_snapshot)
        log_error("raft", "the server at %s needs the newest snapshot in %s, which cannot be read: %s",
                  delivery->address, consensus->folder, raft_strerror(status));
    consensus->told_of_unreadable_snapshot = status != 0;
    if (!status) {
        struct raft_install_snapshot *install = &delivery->message.install_snapshot;
        install->last_index = snapshot->index;
        install->last_term = snapshot->term;
        install->conf = snapshot->configuration;
        install->conf_index = snapshot->configuration_index;
        install->data = snapshot->bufs[0];
        raft_free(snapshot->bufs);
        status = consensus->closing
                     ? RAFT_CANCELED
                     : consensus->backend.send(&consensus->io, &delivery->send, &delivery->message, finish);
    }
    raft_free(snapshot);
    if (status)
        finish(&delivery->send, status);
}

static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb answer)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    if (message->type != RAFT_INSTALL_SNAPSHOT)
        return consensus->backend.send(io, request, message, answer);
    Contact *contact = consensus_contact(consensus, message->server_id);
    if (!contact || contact->snapshot != DELIVERY_DUE)
        return RAFT_BUSY;
    Delivery *delivery = NEW(Delivery);
    *delivery = (Delivery){consensus, *message, xstrdup(message->server_address), .asked = request, answer};
    delivery->message.server_address = delivery->address;
    contact->snapshot = DELIVERY_UNDER_WAY;
    if (consensus->backend.snapshot_get(io, &delivery->get, send_loaded))
        out_of_memory();
    return 0;
}

static bool can_install(const Consensus *consensus, const struct raft_message *message)
{
    /* libraft 0.22.1 crashes if the leader's snapshot arrives during one of our own, and leaks it if it arrives
     * while another is being installed. The leader sends it again. */
    bool taking = !snapshots_idle(consensus->snapshots);
    if (taking || consensus->raft.snapshot.installing) {
        log_debug("raft", "the leader's snapshot arrived during %s, and is dropped",
                  taking ? "this server's own" : "another");
        return false;
    }
    /* It comes straight from the leader's disk, and would replace all that is on ours. */
    Error *error = snapshot_verify(&message->install_snapshot.data);
    return !log_failure(LEVEL_ERROR, "raft",
                        error_wrap(error, "refusing the newest snapshot of the server at %s", message->server_address));
}

static void receive(struct raft_io *io, struct raft_message *message)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    Contact *contact = consensus_note_contact(consensus, message->server_id);
    /* A server that is installing one refuses nothing. */
    bool refused = message->type == RAFT_APPEND_ENTRIES_RESULT && message->append_entries_result.rejected;
    if (refused && contact->snapshot == DELIVERY_MADE)
        contact->snapshot = DELIVERY_DUE;
    if (message->type == RAFT_INSTALL_SNAPSHOT && !can_install(consensus, message)) {
        raft_configuration_close(&message->install_snapshot.conf);
        raft_free(message->install_snapshot.data.base);
        return;
    }
    consensus->receive(io, message);
}

static int start_io(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb tick, raft_io_recv_cb on_message)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    consensus->receive = on_message;
    return consensus->backend.start(io, tick_ms, tick, receive);
}

void delivery_intercept(Consensus *consensus)
{
    consensus->io.start = start_io;
    consensus->io.snapshot_get = give_empty_snapshot;
    consensus->io.send = send_message;
}
