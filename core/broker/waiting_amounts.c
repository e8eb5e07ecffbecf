/* Sums up the blocked queues. */
#include "broker/waiting_amounts.h"

#include "broker/index.h"

/* Some milliseconds of testing needs. The queues that are left count as if no kind of node suited them. */
enum {
    MOST_EFFORT = 200000
};

void amounts_add_queued(Amounts *sum, const BlockedQueue *queue, int64_t allocs)
{
    Amounts each = queue->placement_class->demand.amounts;
    sum->cpu_mhz = saturating_add(sum->cpu_mhz, saturating_multiply(each.cpu_mhz, allocs));
    sum->memory_mb = saturating_add(sum->memory_mb, saturating_multiply(each.memory_mb, allocs));
    sum->disk_mb = saturating_add(sum->disk_mb, saturating_multiply(each.disk_mb, allocs));
}

Amounts job_waiting_amounts(const JobEntry *job)
{
    Amounts sum = {0};
    const QueueEntry *queued = job->queue_entry;
    for (size_t at = 0; queued && at < queued->wait_count; at++)
        if (queued->waits[at])
            amounts_add_queued(&sum, queued->waits[at]->queue, queued->waits[at]->allocs);
    return sum;
}

static NodeKindDemands find_node_kinds(const State *state)
{
    NodeKindDemands kinds = {0};
    AUTO_HASH Hash seen = {0};
    AUTO_BUF Buf key = {0};
    VEC_EACH (entry, &state->node_slots) {
        if (!entry || !entry->node)
            continue;
        const char *parts[] = {entry->node->datacenter, entry->node->node_class, entry->node->pool};
        buf_resize(&key, 0);
        for (size_t at = 0; at < COUNT_OF(parts); at++)
            buf_add_terminated(&key, parts[at]);
        if (!hash_put(&seen, key.data, key.size, entry))
            vec_push(&kinds, (NodeKindDemand){.node = entry->node});
    }
    return kinds;
}

static bool is_same_for_a_kind(Target target)
{
    return !target.is_fact || text_equal(target.text, "node.class") || text_equal(target.text, "node.datacenter") ||
           text_equal(target.text, "node.pool");
}

static bool kind_suits(const Needs *needs, const Node *node)
{
    VEC_EACH_POINTER (need, &needs->all) {
        bool is_about_kind = need->kind == NEED_DATACENTER || need->kind == NEED_POOL ||
                             (need->kind == NEED_CONSTRAINT && is_same_for_a_kind(need->comparison.left) &&
                              is_same_for_a_kind(need->comparison.right));
        if (is_about_kind && !need_is_met(needs, need, node))
            return false;
    }
    return true;
}

NodeKindDemands broker_demands_by_node_kind(const Broker *broker)
{
    NodeKindDemands kinds = broker->queues.first ? find_node_kinds(broker->state) : (NodeKindDemands){0};
    NodeKindDemand unsuited = {0};
    int64_t effort = 0;
    for (Link *link = broker->queues.first; link; link = link->next) {
        const BlockedQueue *queue = CONTAINER_OF(link, BlockedQueue, link);
        const Needs *needs = &queue->placement_class->needs;
        bool is_counted = false;
        for (size_t at = 0; at < kinds.count && effort < MOST_EFFORT; at++) {
            if (kind_suits(needs, kinds.items[at].node)) {
                amounts_add_queued(&kinds.items[at].amounts, queue, queue->allocs);
                is_counted = true;
            }
            effort += (int64_t)needs->all.count + needs_take_effort(needs);
        }
        if (!is_counted)
            amounts_add_queued(&unsuited.amounts, queue, queue->allocs);
    }
    vec_push(&kinds, unsuited);
    return kinds;
}
