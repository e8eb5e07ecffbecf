/* Pins the tables, and copies the entries that point into them. */
#include "state/pinned.h"

/* Gives a vector that was copied with its struct an array of its own. */
#define UNSHARE(vec)                                                                                                   \
    do {                                                                                                               \
        (vec)->items = (vec)->count ? xmemdup((vec)->items, (vec)->count * vec_item_size(vec)) : NULL;                 \
        (vec)->capacity = (vec)->count;                                                                                \
    } while (0)

static QuotaUse copy_use(const QuotaUse *use)
{
    QuotaUse copy = {0};
    quota_use_add(&copy, use, 1);
    return copy;
}

static void copy_node(State *view, const NodeEntry *entry)
{
    NodeEntry *copy = entry ? xmemdup(entry, sizeof *entry) : NULL;
    vec_push(&view->node_slots, copy);
    if (!copy)
        return;
    copy->usage = usage_copy(&entry->usage);
    UNSHARE(&copy->allocs);
    hash_put(&view->node_entries, &copy->id, sizeof copy->id, copy);
}

static void copy_namespace(State *view, const NamespaceEntry *entry)
{
    NamespaceEntry *copy = xmemdup(entry, sizeof *entry);
    copy->name = xstrdup(entry->name);
    UNSHARE(&copy->pools);
    VEC_EACH (pool, &entry->pools)
        copy->pools.items[pool_at] = (PoolUse){xstrdup(pool.pool), copy_use(&pool.use), copy_use(&pool.lasting_use)};
    hash_put_text(&view->namespace_entries, copy->name, copy);
}

State *state_pin(const State *state)
{
    State *view = state_new();
    view->index = state->index;
    view->time_ns = state->time_ns;
    view->capacity = state->capacity;
    view->used = state->used;
    view->core_count = state->core_count;
    VEC_EACH (step, &state->clock_steps)
        vec_push(&view->clock_steps, record_clone(step));
    for (Table table = 0; table < TABLE_COUNT; table++) {
        view->tables[table] = tree_pin(&state->tables[table]);
        view->table_index[table] = state->table_index[table];
    }
    VEC_EACH (entry, &state->node_slots)
        copy_node(view, entry);
    HASH_EACH (slot, &state->namespace_entries)
        copy_namespace(view, slot->value);
    return view;
}

const JobEntry *state_pin_job(State *view, const JobEntry *entry)
{
    JobEntry *copy = entry ? state_job_entry(view, entry->namespace_name, entry->id) : NULL;
    if (!entry || copy)
        return copy;
    const Job *job = job_entry_job(entry);
    copy = xmemdup(entry, sizeof *entry);
    copy->namespace_name = xstrdup(entry->namespace_name);
    copy->id = xstrdup(entry->id);
    UNSHARE(&copy->allocs);
    UNSHARE(&copy->evals);
    UNSHARE(&copy->deployments);
    UNSHARE(&copy->revisions);
    copy->tallies = job && entry->tallies ? xmemdup(entry->tallies, job->groups.count * sizeof(GroupTally)) : NULL;
    copy->use = copy_use(&entry->use);
    copy->parent = NULL;
    copy->namespace_entry = hash_get_text(&view->namespace_entries, entry->namespace_name);
    copy->children_by_token = (Hash){0};
    copy->queue_entry = NULL;
    tree_put(&view->job_entries, copy);
    return copy;
}
