/* The commands about the rows that operators keep: namespaces, pools, quotas, variables and scheduling. */
#include <inttypes.h>

#include "model/record/record_json.h"
#include "state/apply.h"

/* All of these rows have the same bookkeeping, under the same names. */
static int64_t *bookkeeping(const void *row, const char *name)
{
    return field_in(row, type_find_json_field(record_type(row), name));
}

void *row_stamped(const State *state, void *row, const void *present)
{
    *bookkeeping(row, "CreateIndex") = present ? *bookkeeping(present, "CreateIndex") : state->index;
    *bookkeeping(row, "ModifyIndex") = state->index;
    return row;
}

void ensure_pool(State *state, const char *name, const char *description)
{
    if (state_pool(state, name))
        return;
    NodePool *pool = record_new(&node_pool_type);
    pool->name = xstrdup(name);
    pool->description = xstrdup(description);
    state_put(state, TABLE_POOLS, row_stamped(state, pool, NULL));
}

Error *apply_initialize(State *state, Cluster *cluster, Outcome *outcome)
{
    (void)outcome;
    if (state_cluster(state))
        return NULL;
    row_stamped(state, cluster->scheduler, NULL);
    if (cluster->autopilot)
        row_stamped(state, cluster->autopilot, NULL);
    state_put(state, TABLE_CLUSTER, record_ref(cluster));
    Namespace *first = record_new(&namespace_type);
    first->name = xstrdup(DEFAULT_NAMESPACE);
    first->description = xstrdup("For jobs that name no namespace");
    state_put(state, TABLE_NAMESPACES, row_stamped(state, first, NULL));
    ensure_pool(state, DEFAULT_POOL, "Nodes that name no pool");
    ensure_pool(state, EVERY_POOL, "Every node");
    return NULL;
}

static Error *check_namespace(const State *state, const Namespace *row, bool remove)
{
    if (!remove) {
        if (!text_is_empty(row->quota) && !state_quota(state, row->quota))
            return error_new(ERROR_INVALID, "Quota: there is no quota \"%s\"; `orch quota apply` makes one",
                             row->quota);
        return NULL;
    }
    const NamespaceEntry *entry = state_namespace_entry(state, row->name);
    if (text_equal(row->name, DEFAULT_NAMESPACE))
        return error_new(ERROR_INVALID, "the default namespace cannot be deleted");
    if (entry->volumes)
        return error_new(ERROR_CONFLICT,
                         "namespace \"%s\" still has %" PRId64 " volumes; `orch volume status` lists them", row->name,
                         entry->volumes);
    /* Terraform's provider tries again on "has non-terminal jobs", and for a pool on "has nodes" too. */
    if (entry->living_jobs)
        return error_new(ERROR_CONFLICT, "namespace \"%s\" has non-terminal jobs: %" PRId64 " of them must stop first",
                         row->name, entry->living_jobs);
    if (entry->variables)
        return error_new(ERROR_CONFLICT, "namespace \"%s\" has variables: %" PRId64 " of them must be purged first",
                         row->name, entry->variables);
    return NULL;
}

static Error *check_pool(const State *state, const NodePool *pool, bool remove)
{
    if (text_equal(pool->name, DEFAULT_POOL) || text_equal(pool->name, EVERY_POOL))
        return error_new(ERROR_INVALID, "the pool \"%s\" is built in and cannot be changed", pool->name);
    if (!remove)
        return NULL;
    TREE_EACH (Node, node, &state->tables[TABLE_NODES])
        if (text_equal(node->pool, pool->name))
            return error_new(ERROR_CONFLICT, "node pool \"%s\" has nodes, such as %s", pool->name, node->name);
    TREE_EACH (JobEntry, entry, &state->job_entries)
        if (entry->row && entry->busy && text_equal(job_entry_job(entry)->node_pool, pool->name))
            return error_new(ERROR_CONFLICT, "node pool \"%s\" has non-terminal jobs, such as \"%s\"", pool->name,
                             entry->id);
    return NULL;
}

static Error *check_quota_unused(const State *state, const Quota *quota)
{
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->quota, quota->name))
            return error_new(ERROR_CONFLICT, "namespace \"%s\" still has quota \"%s\"", each->name, quota->name);
    return NULL;
}

/* Only growth is refused, so that a namespace over a lowered limit can get back under it. */
static Error *check_variable_room(const State *state, const Variable *variable)
{
    const char *name = state_namespace(state, variable->namespace_name)->quota;
    const Quota *quota = text_is_empty(name) ? NULL : state_quota(state, name);
    const QuotaResources *limit = quota ? quota_limit_in(quota, state_cluster(state)->region) : NULL;
    int64_t most_mb = limit && limit->storage ? limit->storage->variables_mb : 0;
    int64_t growth =
        variable_bytes(variable) - variable_bytes(state_variable(state, variable->namespace_name, variable->path));
    if (!most_mb || growth <= 0 || state_quota_variable_mb(state, name, growth) <= most_mb)
        return NULL;
    return error_new(ERROR_DENIED, "quota \"%s\" allows %" PRId64 " MiB of variables, and this would exceed that", name,
                     MAX(most_mb, 0));
}

static Error *check_index(const EditRow *edit, const void *present)
{
    int64_t index = present ? *bookkeeping(present, "ModifyIndex") : 0;
    if (!edit->check_index || edit->index == index)
        return NULL;
    return error_new(ERROR_CONFLICT, "the index is %" PRId64 ", not %" PRId64, index, edit->index);
}

Error *apply_set_members(State *state, SetMembers *command, Outcome *outcome)
{
    (void)outcome;
    Cluster *cluster = record_clone(state_cluster(state));
    cluster->version = MAX(cluster->version, command->version);
    records_free(&cluster->members);
    VEC_EACH (member, &command->members)
        vec_push(&cluster->members, record_ref(member));
    state_put(state, TABLE_CLUSTER, cluster);
    return NULL;
}

static Error *edit_cluster(State *state, const EditRow *edit)
{
    const Cluster *present = state_cluster(state);
    const void *before = edit->scheduler ? (const void *)present->scheduler : present->autopilot;
    void *after = edit->scheduler ? (void *)edit->scheduler : edit->autopilot;
    TRY(check_index(edit, before));
    Cluster *cluster = record_clone(present);
    record_replace(edit->scheduler ? (void *)&cluster->scheduler : &cluster->autopilot,
                   record_ref(row_stamped(state, after, before)));
    state_put(state, TABLE_CLUSTER, cluster);
    return NULL;
}

static Error *edit_table(State *state, Table table, void *row, const EditRow *edit, Outcome *outcome)
{
    const void *present = tree_find(&state->tables[table], row);
    outcome->row = record_ref(present);
    TRY(check_index(edit, present));
    if (edit->remove) {
        if (present)
            state_remove(state, table, present);
        return NULL;
    }
    if (table == TABLE_VARIABLES) {
        edit->variable->create_time_ns = present ? ((const Variable *)present)->create_time_ns : state->time_ns;
        edit->variable->modify_time_ns = state->time_ns;
    }
    state_put(state, table, record_ref(row_stamped(state, row, present)));
    record_replace(&outcome->row, record_ref(row));
    return NULL;
}

/* Gives the new row what it keeps of the present one: the lock, and the items if it has none. */
static Error *settle_lock(const State *state, const EditRow *edit, Outcome *outcome)
{
    Variable *variable = edit->variable;
    const Variable *present = state_variable(state, variable->namespace_name, variable->path);
    Error *conflict = variable_check_lock(present, edit->lock_operation, variable->lock);
    if (conflict) {
        outcome->row = record_ref(present);
        return conflict;
    }
    if (edit->lock_operation != LOCK_ACQUIRE)
        record_replace(&variable->lock, edit->lock_operation == LOCK_KEEP ? record_ref(present->lock) : NULL);
    if (edit->lock_operation != LOCK_NONE && present && !variable->sealed.size) {
        variable->key_id = present->key_id;
        buf_add(&variable->sealed, present->sealed.data, present->sealed.size);
    }
    return NULL;
}

Error *apply_edit_row(State *state, EditRow *edit, Outcome *outcome)
{
    if (edit->scheduler || edit->autopilot)
        return edit_cluster(state, edit);
    if (edit->namespace_row) {
        TRY(check_namespace(state, edit->namespace_row, edit->remove));
        return edit_table(state, TABLE_NAMESPACES, edit->namespace_row, edit, outcome);
    }
    if (edit->pool) {
        TRY(check_pool(state, edit->pool, edit->remove));
        return edit_table(state, TABLE_POOLS, edit->pool, edit, outcome);
    }
    if (edit->quota) {
        TRY(edit->remove ? check_quota_unused(state, edit->quota) : NULL);
        return edit_table(state, TABLE_QUOTAS, edit->quota, edit, outcome);
    }
    if (!edit->variable)
        return error_new(ERROR_INVALID, "the command names no row");
    TRY(state_need_namespace(state, edit->variable->namespace_name));
    TRY(settle_lock(state, edit, outcome));
    TRY(edit->remove ? NULL : check_variable_room(state, edit->variable));
    return edit_table(state, TABLE_VARIABLES, edit->variable, edit, outcome);
}
