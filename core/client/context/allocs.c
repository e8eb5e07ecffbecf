/* The allocations of a node as a whole. */
#include "client/context/allocs.h"

#include "model/fit/volumes.h"

AllocRunner *allocs_find(const Client *client, Id id)
{
    return hash_get(&client->allocs, &id, sizeof id);
}

TaskRunner *allocs_find_run(const Client *client, const char *run_id)
{
    Id id;
    return id_parse(run_id, &id) ? hash_get(&client->runs, &id, sizeof id) : NULL;
}

AllocRunners allocs_list(const Client *client)
{
    AllocRunners runners = {0};
    HASH_EACH (slot, &client->allocs)
        vec_push(&runners, slot->value);
    return runners;
}

void allocs_unpark(Client *client)
{
    while (client->parked.first)
        alloc_runner_wake(CONTAINER_OF(client->parked.first, AllocRunner, in_queue), false);
}

static bool is_leaving(const AllocRunner *runner)
{
    return runner && !runner->settled &&
           (runner->stored.progress->stop_ns || runner->stored.progress->status >= CLIENT_COMPLETE);
}

static bool share_a_port(const Alloc *a, const Alloc *b)
{
    VEC_EACH (ours, &alloc_assignment(a)->ports)
        VEC_EACH (theirs, &alloc_assignment(b)->ports)
            if (ours->value == theirs->value && !(ours->shared && theirs->shared) &&
                text_equal(ours->address, theirs->address))
                return true;
    return false;
}

const AllocRunner *allocs_find_blocker(const Client *client, const Alloc *alloc)
{
    /* One that is leaving itself has only poststop tasks to start. If it waited, two could wait for each other. */
    if (is_leaving(allocs_find(client, alloc->id)))
        return NULL;
    const AllocHistory *history = alloc_history(alloc);
    if (is_leaving(allocs_find(client, history->previous)))
        return allocs_find(client, history->previous);
    VEC_EACH (id, &history->preempted)
        if (is_leaving(allocs_find(client, id)))
            return allocs_find(client, id);
    if (alloc_assignment(alloc)->ports.count > 0 || alloc_assignment(alloc)->volumes.count > 0) {
        HASH_EACH (slot, &client->allocs) {
            const AllocRunner *other = slot->value;
            if (is_leaving(other) &&
                (share_a_port(alloc, other->stored.alloc) || allocs_contend_for_volume(alloc, other->stored.alloc)))
                return other;
        }
    }
    return NULL;
}

AllocRunner *allocs_disk_predecessor(const Client *client, const Alloc *alloc)
{
    const EphemeralDisk *disk = alloc_group(alloc)->disk;
    return disk->sticky || disk->migrate ? allocs_find(client, alloc_history(alloc)->previous) : NULL;
}
