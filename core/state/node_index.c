/* What is derived for each node: its allocations, and the room that they take. */
#include "state/rows.h"

static NodeEntry *node_entry_for(State *state, Id id)
{
    NodeEntry *entry = state_node_entry(state, id);
    if (entry)
        return entry;
    entry = NEW(NodeEntry);
    entry->id = id;
    entry->allocs_index = state->index;
    if (state->free_node_slots.count) {
        entry->slot = (uint32_t)vec_pop(&state->free_node_slots);
        state->node_slots.items[entry->slot] = entry;
    } else {
        entry->slot = (uint32_t)state->node_slots.count;
        vec_push(&state->node_slots, entry);
    }
    hash_put(&state->node_entries, &id, sizeof id, entry);
    return entry;
}

void node_entry_free(NodeEntry *entry)
{
    if (!entry)
        return;
    usage_free(&entry->usage);
    vec_free(&entry->allocs);
    free(entry);
}

void node_entry_drop_if_empty(State *state, NodeEntry *entry)
{
    if (entry->node || entry->allocs.count)
        return;
    hash_remove(&state->node_entries, &entry->id, sizeof entry->id);
    state->node_slots.items[entry->slot] = NULL;
    vec_push(&state->free_node_slots, entry->slot);
    node_entry_free(entry);
}

static void count_capacity(State *state, const Node *node, int64_t sign)
{
    if (!node || node->status != NODE_READY)
        return;
    Amounts capacity = node_capacity(node);
    state->capacity.cpu_mhz += sign * capacity.cpu_mhz;
    state->capacity.memory_mb += sign * capacity.memory_mb;
    state->capacity.disk_mb += sign * capacity.disk_mb;
    state->core_count += sign * (int64_t)node->cores.count;
    VEC_EACH (device, &node->devices)
        int_map_add(&state->devices, text_or_empty(device->type), sign * device->count);
}

void index_node(State *state, Change *change)
{
    Node *node = (Node *)change->after;
    NodeEntry *entry = change->node = node_entry_for(state, (node ? node : (const Node *)change->before)->id);
    count_capacity(state, change->before, -1);
    count_capacity(state, node, 1);
    if (change->before)
        tree_remove(&state->nodes_by_name, change->before);
    if (node)
        tree_put(&state->nodes_by_name, record_ref(node));
    /* Of what it had before it was collected, some may be gone. */
    if (!change->before)
        entry->desired_index = entry->removed_index = state->index;
    entry->node = node;
    entry->node_index = state->index;
    entry->takes_work = node && node_takes_work(node);
    entry->limits_allocs = node && node->max_allocs;
    entry->capacity = node ? node_capacity(node) : (Amounts){0};
}

static void count_unended(NodeEntry *entry, const Alloc *alloc, int64_t sign)
{
    if (!alloc || alloc_has_ended(alloc))
        return;
    *(alloc->job->kind == JOB_SYSTEM ? &entry->unended_system : &entry->unended_other) += sign;
    entry->unknown += alloc->status == CLIENT_UNKNOWN ? sign : 0;
}

static void count_use(State *state, const NodeEntry *entry, int64_t sign)
{
    state->used.cpu_mhz += sign * entry->usage.amounts.cpu_mhz;
    state->used.memory_mb += sign * entry->usage.amounts.memory_mb;
    state->used.disk_mb += sign * entry->usage.amounts.disk_mb;
}

void index_alloc_by_node(State *state, Change *change)
{
    const Alloc *before = change->before;
    Alloc *after = (Alloc *)change->after;
    NodeEntry *entry = change->node = node_entry_for(state, (after ? after : before)->node_id);
    bool had_unknown = entry->unknown;
    count_unended(entry, before, -1);
    count_unended(entry, after, 1);
    /* A node that is down shows as disconnected while it has any. */
    if (had_unknown != (entry->unknown > 0)) {
        entry->node_index = state->table_index[TABLE_NODES] = state->index;
        state->changed_tables |= TABLE_BIT(TABLE_NODES);
    }
    count_use(state, entry, -1);
    bool same_room =
        before && after && before->job == after->job && alloc_holds_room(before) == alloc_holds_room(after);
    if (before && alloc_holds_room(before) && !same_room) {
        usage_release(&entry->usage, before);
        entry->batch_allocs -= job_is_batch(before->job);
    }
    if (after && alloc_holds_room(after) && !same_room) {
        usage_claim(&entry->usage, after);
        entry->batch_allocs += job_is_batch(after->job);
    }
    count_use(state, entry, 1);

    if (!before) {
        after->node_slot = (uint32_t)entry->allocs.count;
        vec_push(&entry->allocs, after);
    } else {
        Alloc *successor = after ? after : vec_pop(&entry->allocs);
        successor->node_slot = before->node_slot;
        entry->allocs.items[before->node_slot] = successor;
    }

    entry->allocs_index = state->index;
    if (!after)
        entry->removed_index = state->index;
    entry->desired_index = MAX(entry->desired_index, after ? after->desired_index : state->index);
}
