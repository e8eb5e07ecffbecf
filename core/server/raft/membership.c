/* Changes which servers the log has, one change at a time. */
#include "server/raft/internal.h"

static void changed(struct raft_change *change, int status)
{
    Consensus *consensus = CONTAINER_OF(change, Consensus, change);
    ConsensusChanged *done = TAKE(consensus->change_done);
    done(consensus->change_context, status ? error_new(ERROR_UNAVAILABLE, "%s", raft_strerror(status)) : NULL);
}

int LegacyForwardToRaftIo(struct raft *raft, struct raft_event *event);
typedef int EncodeServers(const struct raft_configuration *servers, struct raft_buffer *bytes);
EncodeServers __real_configurationEncode, __wrap_configurationEncode;

/* libraft does not free the entry of a change that it refuses, and autopilot asks again and again. */
static _Thread_local void *last_encoded;

int __wrap_configurationEncode(const struct raft_configuration *servers, struct raft_buffer *bytes)
{
    int status = __real_configurationEncode(servers, bytes);
    last_encoded = status ? NULL : bytes->base;
    return status;
}

/* libraft has no call for this, so it is given the entry as its raft_add does. Removing a server and adding it again
 * would cost the cluster a voter meanwhile, and cannot be done to the leader. */
static int readdress(Consensus *consensus)
{
    struct raft *raft = &consensus->raft;
    struct raft_configuration servers;
    raft_configuration_init(&servers);
    int status = 0;
    for (unsigned at = 0; at < raft->configuration.n && !status; at++) {
        const struct raft_server *server = &raft->configuration.servers[at];
        status =
            raft_configuration_add(&servers, server->id, consensus_peer_address(consensus, server->id), server->role);
    }
    struct raft_entry entry = {.term = raft_current_term(raft), .type = RAFT_CHANGE};
    status = status ?: raft_configuration_encode(&servers, &entry.buf);
    raft_configuration_close(&servers);
    if (status)
        return status;
    entry.batch = entry.buf.base;
    struct raft_event event = {.time = raft->io->time(raft->io), .type = RAFT_SUBMIT, .submit = {&entry, 1}};
    status = LegacyForwardToRaftIo(raft, &event);
    if (status)
        return status;
    consensus->change = (struct raft_change){.cb = changed};
    raft->legacy.change = &consensus->change;
    return 0;
}

static int begin_change(Consensus *consensus, ConsensusChange what, uint64_t id, const char *address)
{
    struct raft *raft = &consensus->raft;
    if (what == CONSENSUS_ADD)
        return raft_add(raft, &consensus->change, id, address, changed);
    if (what == CONSENSUS_REMOVE)
        return raft_remove(raft, &consensus->change, id, changed);
    if (what == CONSENSUS_READDRESS)
        return readdress(consensus);
    return raft_assign(raft, &consensus->change, id, what == CONSENSUS_PROMOTE ? RAFT_VOTER : RAFT_STANDBY, changed);
}

Error *consensus_change(Consensus *consensus, ConsensusChange what, uint64_t id, const char *address,
                        ConsensusChanged *done, void *context)
{
    if (!consensus->leading || consensus->change_done || consensus->transferring)
        return error_new(ERROR_UNAVAILABLE, consensus->leading ? "another change of the servers is under way"
                                                               : "this server is not the leader");
    consensus->change_done = done;
    consensus->change_context = context;
    raft_index last_index = raft_last_index(&consensus->raft);
    last_encoded = NULL;
    int status = begin_change(consensus, what, id, address);
    if (!status)
        return NULL;
    if (raft_last_index(&consensus->raft) == last_index)
        raft_free(TAKE(last_encoded));
    consensus->change_done = NULL;
    return error_new(ERROR_UNAVAILABLE, "%s", raft_strerror(status));
}
