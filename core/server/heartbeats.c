/* Each node's deadline, on a clock that runs only while the leader does. */
#include "server/heartbeats.h"

enum {
    MOST_DOWN_PER_TICK = 500,
    MOST_ALLOCS_PER_TICK = 30000
};

typedef struct {
    Id node_id;
    int64_t deadline_ns, heard_ns;
} Beat;

struct Heartbeats {
    const State *state;
    const ServerConfig *config;
    int64_t clock_ns;
    Hash by_node;
    Tree by_deadline;
};

static uint64_t deadline_of(const void *beat)
{
    return (uint64_t)((const Beat *)beat)->deadline_ns;
}

static int compare_nodes(const void *a, const void *b)
{
    return id_compare(((const Beat *)a)->node_id, ((const Beat *)b)->node_id);
}

static bool expect_within(Heartbeats *heartbeats, Id node_id, int64_t time_ns)
{
    Beat *beat = hash_get(&heartbeats->by_node, &node_id, sizeof node_id);
    bool known = beat;
    if (known) {
        tree_remove(&heartbeats->by_deadline, beat);
    } else {
        beat = NEW(Beat);
        hash_put(&heartbeats->by_node, &node_id, sizeof node_id, beat);
    }
    int64_t allowed_ns = saturating_add(time_ns, heartbeats->config->heartbeat_grace_ns + HEARTBEAT_TICK);
    *beat = (Beat){node_id, saturating_add(heartbeats->clock_ns, allowed_ns), heartbeats->clock_ns};
    tree_put(&heartbeats->by_deadline, beat);
    return known;
}

Heartbeats *heartbeats_new(const State *state, const ServerConfig *config)
{
    static const TreeOrder order = {.prefix = deadline_of, .compare = compare_nodes};
    Heartbeats *heartbeats = NEW(Heartbeats);
    *heartbeats = (Heartbeats){state, config, .by_deadline = {.order = &order}};
    int64_t first_ns = MAX(config->failover_heartbeat_ttl_ns, heartbeats_interval_ns(heartbeats));
    TREE_EACH (Node, node, &state->tables[TABLE_NODES])
        if (node->status != NODE_DOWN)
            expect_within(heartbeats, node->id, first_ns);
    return heartbeats;
}

void heartbeats_free(Heartbeats *heartbeats)
{
    if (!heartbeats)
        return;
    HASH_EACH (slot, &heartbeats->by_node)
        free(slot->value);
    hash_free(&heartbeats->by_node);
    tree_free(&heartbeats->by_deadline);
    free(heartbeats);
}

int64_t heartbeats_interval_ns(const Heartbeats *heartbeats)
{
    double rate = heartbeats->config->max_heartbeats_per_second;
    double seconds = rate > 0 ? (double)heartbeats->state->tables[TABLE_NODES].count / rate : 0;
    int64_t spread_ns = (int64_t)(MIN(seconds, 86400.0) * (double)SECOND);
    return MAX(heartbeats->config->min_heartbeat_ttl_ns, spread_ns);
}

bool heartbeats_hear(Heartbeats *heartbeats, Id node_id)
{
    return expect_within(heartbeats, node_id, heartbeats_interval_ns(heartbeats));
}

bool heartbeats_is_overdue(const Heartbeats *heartbeats, Id node_id)
{
    const Beat *beat = hash_get(&heartbeats->by_node, &node_id, sizeof node_id);
    int64_t allowed_ns = saturating_add(heartbeats_interval_ns(heartbeats), heartbeats->config->heartbeat_grace_ns);
    return !beat || heartbeats->clock_ns - beat->heard_ns >= allowed_ns;
}

UpdateNodes *heartbeats_tick(Heartbeats *heartbeats, int64_t elapsed_ns, bool behind)
{
    heartbeats->clock_ns += MIN(elapsed_ns, 2 * HEARTBEAT_TICK) / (behind ? 10 : 1);
    AUTO_RECORD UpdateNodes *command = record_new(&update_nodes_type);
    command->action = NODES_DOWN;
    for (size_t allocs = 0; command->node_ids.count < MOST_DOWN_PER_TICK && allocs < MOST_ALLOCS_PER_TICK;) {
        AUTO_FREE Beat *beat = tree_first(&heartbeats->by_deadline);
        if (!beat || beat->deadline_ns > heartbeats->clock_ns) {
            beat = NULL;
            break;
        }
        const NodeEntry *entry = state_node_entry(heartbeats->state, beat->node_id);
        if (entry && entry->node) {
            vec_push(&command->node_ids, beat->node_id);
            allocs += entry->allocs.count;
        }
        tree_remove(&heartbeats->by_deadline, beat);
        hash_remove(&heartbeats->by_node, &beat->node_id, sizeof beat->node_id);
    }
    return command->node_ids.count ? TAKE(command) : NULL;
}
