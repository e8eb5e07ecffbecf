/* Where the other servers are. A server is known by its id. The address in the log's configuration can change only
 * under a leader, so until then the one at which it has been found takes its place. */
#include "base/data/text.h"
#include "base/os/log.h"
#include "server/raft/internal.h"

static Relocation *find_relocation(const Consensus *consensus, raft_id id)
{
    for (size_t at = 0; at < consensus->relocations.count; at++)
        if (consensus->relocations.items[at].id == id)
            return &consensus->relocations.items[at];
    return NULL;
}

const char *consensus_peer_address(const Consensus *consensus, uint64_t id)
{
    const struct raft *raft = &consensus->raft;
    if (id == raft->id)
        return raft->address;
    const Relocation *relocation = find_relocation(consensus, id);
    if (relocation)
        return relocation->address;
    for (unsigned at = 0; at < raft->configuration.n; at++)
        if (raft->configuration.servers[at].id == id)
            return raft->configuration.servers[at].address;
    return NULL;
}

void consensus_locate(Consensus *consensus, uint64_t id, const char *address)
{
    const char *former = consensus_peer_address(consensus, id);
    if (id == consensus->raft.id || text_equal(former, address))
        return;
    if (former)
        log_info("raft", "the server that was at %s is now at %s", former, address);
    if (!find_relocation(consensus, id))
        vec_push(&consensus->relocations, (Relocation){.id = id});
    text_set(&find_relocation(consensus, id)->address, address);
}

void addresses_free(Consensus *consensus)
{
    VEC_EACH (relocation, &consensus->relocations)
        free(relocation.address);
    vec_free(&consensus->relocations);
}
