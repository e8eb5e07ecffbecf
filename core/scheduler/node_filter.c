/* Keeps a verdict for each node, and renews those of the nodes that change. */
#include "scheduler/node_filter.h"

/* A verdict is the affinity of a node that suits, or else UNSUITED less the position of the need that it fails. */
enum {
    UNSUITED = INT8_MIN,
    UNSUITED_UNNAMED = INT16_MIN,
    SLOTS_PER_EFFORT = 4,
};

struct NodeFilter {
    Buf key;
    int64_t users;
    Job *job; /* the first that had these needs */
    Needs needs;
    bool counts_cores;

    VEC(int16_t) verdicts; /* by node slot */
    int64_t core_mhz;
    int64_t checked_index; /* the state that the verdicts are right for */
    size_t next_slot;      /* of a refresh that takes several time slices, */
    int64_t refresh_index; /* the state in which that began, */
    int64_t refresh_mhz;   /* and its core_mhz so far */
};

NodeFilter *node_filter_get(Hash *filters, const Needs *needs, const Group *group, bool counts_cores)
{
    AUTO_BUF Buf key = {0};
    buf_add_char(&key, counts_cores ? '1' : '0');
    needs_add_key(&key, needs);
    NodeFilter *filter = hash_get(filters, key.data, key.size);
    if (!filter) {
        filter = NEW(NodeFilter);
        *filter = (NodeFilter){
            .job = record_ref(needs->job), .needs = needs_of(needs->job, group), .counts_cores = counts_cores};
        buf_add(&filter->key, key.data, key.size);
        hash_put(filters, key.data, key.size, filter);
    }
    filter->users++;
    return filter;
}

void node_filter_release(Hash *filters, NodeFilter *filter)
{
    if (--filter->users)
        return;
    hash_remove(filters, filter->key.data, filter->key.size);
    buf_free(&filter->key);
    vec_free(&filter->verdicts);
    needs_free(&filter->needs);
    record_unref(filter->job);
    free(filter);
}

static bool has_verdict(const NodeFilter *filter, const NodeEntry *node)
{
    return node->node_index <= filter->checked_index && node->slot < filter->verdicts.count;
}

static int16_t verdict(const NodeFilter *filter, const NodeEntry *node)
{
    if (!node->takes_work)
        return UNSUITED_UNNAMED;
    if (has_verdict(filter, node))
        return filter->verdicts.items[node->slot];
    const Needs *needs = &filter->needs;
    const Need *unmet = needs_first_unmet(needs, node->node, false);
    if (unmet)
        return (int16_t)MAX(UNSUITED - (unmet - needs->all.items), UNSUITED_UNNAMED);
    return (int16_t)(needs_affinity(needs, node->node) * INT8_MAX);
}

int64_t node_filter_effort(const NodeFilter *filter, const NodeEntry *node)
{
    return node && node->takes_work && !has_verdict(filter, node) ? needs_take_effort(&filter->needs) : 0;
}

bool node_filter_refresh_some(NodeFilter *filter, const State *state, int64_t *effort, int64_t last_effort)
{
    if (filter->checked_index >= state->table_index[TABLE_NODES])
        return true;
    if (!filter->next_slot) {
        filter->refresh_index = state->index;
        filter->refresh_mhz = 0;
    }
    vec_reserve(&filter->verdicts, state->node_slots.count);
    for (size_t slot = filter->next_slot; slot < state->node_slots.count; slot++) {
        if (*effort >= last_effort && slot > filter->next_slot) {
            filter->next_slot = slot;
            return false;
        }
        const NodeEntry *node = state->node_slots.items[slot];
        int16_t found = (int16_t)(node ? verdict(filter, node) : UNSUITED_UNNAMED);
        *effort += node_filter_effort(filter, node) + (slot % SLOTS_PER_EFFORT == 0);
        filter->verdicts.items[slot] = found;
        filter->verdicts.count = MAX(filter->verdicts.count, slot + 1);
        if (filter->counts_cores && found > UNSUITED)
            filter->refresh_mhz = MAX(filter->refresh_mhz, node_core_mhz(node->node));
    }
    filter->next_slot = 0;
    filter->checked_index = filter->refresh_index;
    filter->core_mhz = filter->refresh_mhz;
    return true;
}

int64_t node_filter_refresh(NodeFilter *filter, const State *state)
{
    int64_t effort = 0;
    while (filter->checked_index < state->table_index[TABLE_NODES])
        node_filter_refresh_some(filter, state, &effort, INT64_MAX);
    return effort;
}

const Need *node_filter_first_unmet(const NodeFilter *filter, const NodeEntry *node)
{
    int16_t found = verdict(filter, node);
    if (found == UNSUITED_UNNAMED)
        return needs_first_unmet(&filter->needs, node->node, false);
    return found > UNSUITED ? NULL : &filter->needs.all.items[UNSUITED - found];
}

bool node_filter_passes(const NodeFilter *filter, const NodeEntry *node)
{
    return node && verdict(filter, node) > UNSUITED;
}

int64_t node_filter_core_mhz(NodeFilter *filter, const State *state)
{
    if (filter->counts_cores)
        node_filter_refresh(filter, state);
    return filter->core_mhz;
}

double node_filter_affinity(const NodeFilter *filter, const NodeEntry *node)
{
    return filter->needs.affinities.count ? (double)verdict(filter, node) / INT8_MAX : 0;
}
