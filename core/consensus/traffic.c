/* Stands between libraft and its messages: notes who was heard, and mends its exchange of snapshots. */
#include "base/log.h"
#include "base/memory.h"
#include "consensus/internal.h"

typedef struct {
    struct raft_io_snapshot_get get, *asked;
    raft_io_snapshot_get_cb answer;
    Consensus *consensus;
} Loading;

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
    consensus_note_contact(consensus, message->server_id);
    if (message->type == RAFT_INSTALL_SNAPSHOT && !can_install(consensus, message)) {
        raft_configuration_close(&message->install_snapshot.conf);
        raft_free(message->install_snapshot.data.base);
        return;
    }
    consensus->traffic.receive(io, message);
}

static int start_io(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb tick, raft_io_recv_cb on_message)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    consensus->traffic.receive = on_message;
    return consensus->backend.start(io, tick_ms, tick, receive);
}

static void loaded(struct raft_io_snapshot_get *get, struct raft_snapshot *snapshot, int status)
{
    AUTO_FREE Loading *loading = CONTAINER_OF(get, Loading, get);
    if (!status)
        loading->consensus->traffic.loaded_term = snapshot->term;
    loading->answer(loading->asked, snapshot, status);
}

static int get_snapshot(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb answer)
{
    Loading *loading = NEW(Loading);
    *loading = (Loading){.asked = request, answer, CONTAINER_OF(io, Consensus, io)};
    int status = loading->consensus->backend.snapshot_get(io, &loading->get, loaded);
    if (status)
        free(loading);
    return status;
}

/* libraft 0.22.1 sends a snapshot as soon as it has read it. If that is newer than the one that it meant, it sends the
 * new index with the old term, and the follower then aborts at every start. */
static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb sent)
{
    const Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    struct raft_message mended = *message;
    /* It also does so when it is closing, which makes a connection that outlives it. */
    if (message->type == RAFT_INSTALL_SNAPSHOT && consensus->closing)
        return RAFT_CANCELED;
    if (message->type == RAFT_INSTALL_SNAPSHOT)
        mended.install_snapshot.last_term = consensus->traffic.loaded_term;
    return consensus->backend.send(io, request, &mended, sent);
}

void traffic_intercept(Consensus *consensus)
{
    consensus->io.start = start_io;
    consensus->io.snapshot_get = get_snapshot;
    consensus->io.send = send_message;
}
