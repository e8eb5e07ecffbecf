/* Changes which servers the log has, one change at a time. */
#include "consensus/internal.h"

static void changed(struct raft_change *change, int status)
{
    Consensus *consensus = CONTAINER_OF(change, Consensus, change);
    ConsensusChanged *done = TAKE(consensus->change_done);
    done(consensus->change_context, status ? error_new(ERROR_UNAVAILABLE, "%s", raft_strerror(status)) : NULL);
}

Error *consensus_change(Consensus *consensus, ConsensusChange what, uint64_t id, const char *address,
                        ConsensusChanged *done, void *context)
{
    if (!consensus->leading || consensus->change_done || consensus->transferring)
        return error_new(ERROR_UNAVAILABLE, consensus->leading ? "another change of the servers is under way"
                                                               : "this server is not the leader");
    struct raft *raft = &consensus->raft;
    consensus->change_done = done;
    consensus->change_context = context;
    int status =
        what == CONSENSUS_ADD ? raft_add(raft, &consensus->change, id, address, changed)
        : what == CONSENSUS_REMOVE
            ? raft_remove(raft, &consensus->change, id, changed)
            : raft_assign(raft, &consensus->change, id, what == CONSENSUS_PROMOTE ? RAFT_VOTER : RAFT_STANDBY, changed);
    if (!status)
        return NULL;
    consensus->change_done = NULL;
    return error_new(ERROR_UNAVAILABLE, "%s", raft_strerror(status));
}
