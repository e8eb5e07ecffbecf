/* Pins the tables, and copies the entries that point into them. */
#include "state/pinned.h"

#include "state/rows.h"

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
    VEC_EACH (pool, &entry->pools) {
        copy->pools.items[pool_at].pool = xstrdup(pool.pool);
        for (UseBasis basis = 0; basis < USE_BASES; basis++)
            copy->pools.items[pool_at].use[basis] = copy_use(&pool.use[basis]);
    }
    UNSHARE(&copy->running);
    VEC_EACH (running, &entry->running) {
        copy->running.items[running_at].use = copy_use(&running.use);
        copy->running.items[running_at].starts = copy_use(&running.starts);
    }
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
    VEC_EACH (device, &state->devices)
        int_map_add(&view->devices, device.key, device.value);
    view->guarantees = state->guarantees;
    VEC_EACH (step, &state->clock_steps)
        vec_push(&view->clock_steps, record_clone(step));
    for (Table table = 0; table < TABLE_COUNT; table++) {
        view->tables[table] = tree_pin(&state->tables[table]);
        view->table_index[table] = state->table_index[table];
    }
    view->volumes_by_node = tree_pin(&state->volumes_by_node);
    view->claims_by_owner = tree_pin(&state->claims_by_owner);
    VEC_EACH (entry, &state->node_slots)
        copy_node(view, entry);
    HASH_EACH (slot, &state->namespace_entries)
        copy_namespace(view, slot->value);
    return view;
}

/* Its name, row, status and sums. */
static JobEntry *pin_outline(State *view, const JobEntry *entry)
{
    JobEntry *copy = state_job_entry(view, entry->namespace_name, entry->id);
    if (copy)
        return copy;
    copy = NEW(JobEntry);
    *copy = (JobEntry){xstrdup(entry->namespace_name),
                       xstrdup(entry->id),
                       .row = entry->row,
                       .index = entry->index,
                       .live = entry->live,
                       .unended = entry->unended,
                       .status = entry->status,
                       .busy = entry->busy,
                       .busy_children = entry->busy_children,
                       .outcome = entry->outcome,
                       .failed_children = entry->failed_children,
                       .phase = entry->phase};
    memcpy(copy->children, entry->children, sizeof copy->children);
    memcpy(copy->children_by_phase, entry->children_by_phase, sizeof copy->children_by_phase);
    tree_put(&view->job_entries, copy);
    return copy;
}

const JobEntry *state_pin_job(State *view, const State *state, const JobEntry *entry)
{
    JobEntry *copy = entry ? pin_outline(view, entry) : NULL;
    if (!copy || copy->namespace_entry)
        return copy;
    const Job *job = job_entry_job(entry);
    JobEntry outline = *copy;
    *copy = *entry;
    copy->namespace_name = outline.namespace_name;
    copy->id = outline.id;
    copy->namespace_entry = namespace_entry_for(view, entry->namespace_name);
    UNSHARE(&copy->allocs);
    UNSHARE(&copy->evals);
    UNSHARE(&copy->deployments);
    UNSHARE(&copy->revisions);
    copy->tallies = job && entry->tallies ? xmemdup(entry->tallies, job->groups.count * sizeof(GroupTally)) : NULL;
    copy->use = copy_use(&entry->use);
    copy->parent = entry->parent ? pin_outline(view, entry->parent) : NULL;
    copy->children_by_token = (Hash){0};
    copy->dependents = (Tree){0};
    copy->queue_entry = NULL;
    for (size_t at = 0; job && at < entry->row->awaited.count; at++) {
        const JobEntry *awaited = state_job_entry(state, entry->namespace_name, entry->row->awaited.items[at]);
        if (awaited)
            pin_outline(view, awaited);
    }
    return copy;
}
