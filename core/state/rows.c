/* The one way in which rows come and go. */
#include "state/rows.h"

#include "state/charges.h"

NamespaceEntry *namespace_entry_for(State *state, const char *name)
{
    NamespaceEntry *entry = hash_get_text(&state->namespace_entries, name);
    if (!entry) {
        entry = NEW(NamespaceEntry);
        entry->name = xstrdup(name);
        hash_put_text(&state->namespace_entries, name, entry);
    }
    return entry;
}

static void index_variable(State *state, const Change *change)
{
    const Variable *variable = change->after ? change->after : change->before;
    NamespaceEntry *entry = namespace_entry_for(state, variable->namespace_name);
    entry->table_index[TABLE_VARIABLES] = state->index;
    entry->variables += !change->before - !change->after;
    entry->variable_bytes += variable_bytes(change->after) - variable_bytes(change->before);
}

static int64_t count_guarantees(const Quota *quota)
{
    int64_t count = 0;
    for (size_t at = 0; quota && at < quota->limits.count; at++)
        count += quota->limits.items[at]->guaranteed != NULL;
    return count;
}

static void update_indexes(State *state, Change *change)
{
    switch (change->table) {
    case TABLE_NODES:
        index_node(state, change);
        break;
    case TABLE_JOBS:
        index_job(state, change);
        index_scaling_policies(state, change);
        break;
    case TABLE_EVALS:
        index_eval(state, change);
        break;
    case TABLE_ALLOCS:
        index_alloc_by_node(state, change);
        index_alloc_by_job(state, change);
        index_services(state, change);
        break;
    case TABLE_DEPLOYMENTS:
        index_deployment(state, change);
        break;
    case TABLE_VOLUMES:
        index_volume(state, change);
        break;
    case TABLE_VOLUME_CLAIMS:
        index_claim(state, change);
        break;
    case TABLE_ACL_TOKENS:
        index_token(state, change);
        break;
    case TABLE_QUOTAS:
        state->guarantees += count_guarantees(change->after) - count_guarantees(change->before);
        break;
    case TABLE_VARIABLES:
        index_variable(state, change);
        break;
    default:
        break;
    }
}

static void note_in_namespace(State *state, JobEntry *job, Table table)
{
    /* Lists of jobs show the status and summary. */
    job->namespace_entry->table_index[table] = job->namespace_entry->table_index[TABLE_JOBS] = state->index;
}

static void announce(State *state, Change *change)
{
    update_indexes(state, change);
    state->table_index[change->table] = state->index;
    if (change->job)
        note_in_namespace(state, change->job, change->table);
    state->changed_tables |= TABLE_BIT(change->table);
    VEC_EACH (each, &state->observers)
        if (each.observer->changed)
            each.observer->changed(each.context, change);
    if (change->job)
        job_entry_drop_if_empty(state, change->job);
    if (change->node)
        node_entry_drop_if_empty(state, change->node);
}

/* `after` is NULL if the row goes. */
static bool changes_quota(const State *state, Table table, const void *row, const Namespace *after)
{
    if (table != TABLE_NAMESPACES)
        return false;
    const Namespace *before = tree_find(&state->tables[table], row);
    return !text_equal(text_or_empty(before ? before->quota : NULL), text_or_empty(after ? after->quota : NULL));
}

void state_put(State *state, Table table, void *row)
{
    assert(record_type(row) == table_kinds[table].type);
    bool recharges = changes_quota(state, table, row, row);
    if (recharges)
        charge_handovers(state, -1);
    AUTO_RECORD void *before = tree_exchange(&state->tables[table], row);
    if (recharges)
        charge_handovers(state, 1);
    announce(state, &(Change){table, before, row, .planned = state->planning});
}

void state_index_new(State *state, Table table, const void *row)
{
    announce(state, &(Change){table, .after = row});
}

void state_remove(State *state, Table table, const void *row)
{
    AUTO_RECORD void *before = record_ref(row);
    bool recharges = changes_quota(state, table, row, NULL);
    if (recharges)
        charge_handovers(state, -1);
    bool removed = tree_remove(&state->tables[table], row);
    assert(removed);
    if (recharges)
        charge_handovers(state, 1);
    announce(state, &(Change){table, before, .planned = state->planning});
}

void state_free_entries(State *state)
{
    TREE_EACH (JobEntry, entry, &state->job_entries)
        job_entry_free(entry);
    tree_free(&state->job_entries);
    hash_free(&state->job_entries_by_revision);
    tree_free(&state->services);
    TREE_EACH (ServiceEntry, entry, &state->service_entries)
        service_entry_free(entry);
    tree_free(&state->service_entries);
    tree_free(&state->scaling_policies);
    hash_free(&state->tokens_by_digest);
    tree_free(&state->volumes_by_node);
    tree_free(&state->volume_operations);
    tree_free(&state->claims_by_owner);
    tree_free(&state->claims_by_volume);
    VEC_EACH (entry, &state->node_slots)
        node_entry_free(entry);
    vec_free(&state->node_slots);
    vec_free(&state->free_node_slots);
    hash_free(&state->node_entries);
    tree_free(&state->nodes_by_name);
    HASH_EACH (slot, &state->namespace_entries) {
        NamespaceEntry *entry = slot->value;
        VEC_EACH (pool, &entry->pools) {
            free(pool.pool);
            for (UseBasis basis = 0; basis < USE_BASES; basis++)
                quota_use_free(&pool.use[basis]);
        }
        vec_free(&entry->pools);
        VEC_EACH (running, &entry->running) {
            quota_use_free(&running.use);
            quota_use_free(&running.starts);
        }
        vec_free(&entry->running);
        free(entry->name);
        free(entry);
    }
    hash_free(&state->namespace_entries);
}
