/* Stands between libraft and its messages: notes who was heard, and keeps from it those that it would get wrong. */
#include "base/data/text.h"
#include "base/os/log.h"
#include "server/raft/internal.h"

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

static bool is_of_a_past_term(Consensus *consensus, const struct raft_message *message)
{
    raft_term present = raft_current_term(&consensus->raft);
    return (message->type == RAFT_APPEND_ENTRIES && message->append_entries.term < present) ||
           (message->type == RAFT_INSTALL_SNAPSHOT && message->install_snapshot.term < present);
}

/* It bears the term that was only proposed. libraft 0.22.1 can adopt that once it is no candidate any more, and so
 * depose a leader that it has just heard. */
static bool is_late_pre_vote(const Consensus *consensus, const struct raft_message *message)
{
    return message->type == RAFT_REQUEST_VOTE_RESULT && message->request_vote_result.pre_vote &&
           consensus->raft.state != RAFT_CANDIDATE;
}

/* Two servers with one id would have two votes. */
static bool is_from_elsewhere(const Consensus *consensus, const struct raft_message *message)
{
    const char *expected = consensus_peer_address(consensus, message->server_id);
    return expected && !text_equal(expected, message->server_address);
}

/* A server that has taken another's address gets what it sends to that one. As a leader, libraft 0.22.1 would then
 * write a follower's state over its own. */
static bool is_own(const Consensus *consensus, const struct raft_message *message)
{
    return message->server_id == consensus->raft.id;
}

/* As when it runs on an older copy of its folder. libraft cannot take back what a server has confirmed, and asserts. */
static bool has_lost_entries(Consensus *consensus, const struct raft_message *message)
{
    if (message->type != RAFT_APPEND_ENTRIES_RESULT || consensus->raft.state != RAFT_LEADER)
        return false;
    const struct raft_append_entries_result *result = &message->append_entries_result;
    if (!result->rejected || result->rejected == UINT64_MAX || result->term != raft_current_term(&consensus->raft))
        return false;
    raft_index confirmed;
    return !raft_match_index(&consensus->raft, message->server_id, &confirmed) && result->last_log_index < confirmed;
}

static void discard(struct raft_message *message)
{
    if (message->type == RAFT_INSTALL_SNAPSHOT) {
        raft_configuration_close(&message->install_snapshot.conf);
        raft_free(message->install_snapshot.data.base);
    } else if (message->type == RAFT_APPEND_ENTRIES && message->append_entries.n_entries) {
        raft_free(message->append_entries.entries[0].batch);
        raft_free(message->append_entries.entries);
    }
}

static void receive(struct raft_io *io, struct raft_message *message)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    if (is_own(consensus, message) || is_from_elsewhere(consensus, message)) {
        discard(message);
        return;
    }
    if (has_lost_entries(consensus, message)) {
        if (!consensus->transferring && consensus_step_down(consensus, 0))
            log_warn("raft", "the server at %s has lost entries that it had stored; the next leader sends them again",
                     message->server_address);
        return;
    }
    Contact *contact = consensus_note_contact(consensus, message->server_id);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT && message->append_entries_result.rejected)
        delivery_note_refusal(contact);
    if (is_late_pre_vote(consensus, message))
        return;
    if (message->type == RAFT_INSTALL_SNAPSHOT && !can_install(consensus, message)) {
        discard(message);
        return;
    }
    consensus->answering_past_term = is_of_a_past_term(consensus, message);
    consensus->receive(io, message);
    consensus->answering_past_term = false;
}

static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb answer)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    struct raft_message fixed = *message;
    fixed.server_address = consensus_peer_address(consensus, message->server_id) ?: message->server_address;
    if (message->type == RAFT_INSTALL_SNAPSHOT)
        return delivery_send(consensus, &fixed, request, answer);
    /* To a message of a past term, libraft 0.22.1 can answer that it has stored up to an index that it never set. A
     * sender that has been elected again would commit on that. So it is refused, at an index that is in no log. */
    if (message->type == RAFT_APPEND_ENTRIES_RESULT && consensus->answering_past_term) {
        fixed.append_entries_result.rejected = UINT64_MAX;
        fixed.append_entries_result.last_log_index = 0;
    }
    return consensus->backend.send(io, request, &fixed, answer);
}

static void ticked(struct raft_io *io)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    fast_election_tick(consensus);
    consensus->tick(io);
}

static int start_io(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb tick, raft_io_recv_cb on_message)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    consensus->receive = on_message;
    consensus->tick = tick;
    return consensus->backend.start(io, tick_ms, ticked, receive);
}

void traffic_intercept(Consensus *consensus)
{
    consensus->io.start = start_io;
    consensus->io.snapshot_get = delivery_give_empty;
    consensus->io.send = send_message;
}
