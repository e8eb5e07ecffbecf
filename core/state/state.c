/* The tables, and look-ups in them. */
#include "state/state.h"

#include "model/cluster/acl.h"
#include "model/cluster/auth_method.h"
#include "state/history.h"
#include "state/node_names.h"
#include "state/registry.h"
#include "state/rows.h"
#include "state/volumes.h"

static void retain_row(void *row)
{
    record_ref(row);
}

static void release_row(void *row)
{
    record_unref(row);
}

/* The rows that go by an id or by a name have that as their first field. */
static const void *first_field(const void *row)
{
    return field_in(row, record_type(row)->fields);
}

static uint64_t id_prefix(const void *row)
{
    return id_sort_key(*(const Id *)first_field(row));
}

static int compare_ids(const void *a, const void *b)
{
    return id_compare(*(const Id *)first_field(a), *(const Id *)first_field(b));
}

static int compare_names(const void *a, const void *b)
{
    return text_compare(*(char *const *)first_field(a), *(char *const *)first_field(b));
}

static int compare_singletons(const void *a, const void *b)
{
    (void)a, (void)b;
    return 0;
}

static int compare_within(const char *a_namespace, const char *a_name, const char *b_namespace, const char *b_name)
{
    int order = text_compare(a_namespace, b_namespace);
    return order ? order : text_compare(a_name, b_name);
}

static int compare_job_rows(const void *a, const void *b)
{
    const Job *left = job_row_job(a), *right = job_row_job(b);
    return compare_within(left->namespace_name, left->id, right->namespace_name, right->id);
}

static int compare_job_entries(const void *a, const void *b)
{
    const JobEntry *left = a, *right = b;
    return compare_within(left->namespace_name, left->id, right->namespace_name, right->id);
}

static int compare_variables(const void *a, const void *b)
{
    const Variable *left = a, *right = b;
    return compare_within(left->namespace_name, left->path, right->namespace_name, right->path);
}

static const TreeOrder by_id = {id_prefix, compare_ids, retain_row, release_row};
static const TreeOrder by_name = {NULL, compare_names, retain_row, release_row};
static const TreeOrder singleton = {NULL, compare_singletons, retain_row, release_row};
static const TreeOrder job_row_order = {NULL, compare_job_rows, retain_row, release_row};
static const TreeOrder variable_order = {NULL, compare_variables, retain_row, release_row};
static const TreeOrder job_entry_order = {.compare = compare_job_entries};

const TableKind table_kinds[TABLE_COUNT] = {
    [TABLE_CLUSTER] = {&cluster_type, .order = &singleton},
    [TABLE_QUOTAS] = {&quota_type, .order = &by_name},
    [TABLE_NAMESPACES] = {&namespace_type, .order = &by_name},
    [TABLE_POOLS] = {&node_pool_type, .order = &by_name},
    [TABLE_NODES] = {&node_type, .order = &by_id},
    [TABLE_JOBS] = {&job_row_type, .order = &job_row_order},
    [TABLE_EVALS] = {&eval_type, .order = &by_id},
    [TABLE_ALLOCS] = {&alloc_type, .order = &by_id},
    [TABLE_VARIABLES] = {&variable_type, .order = &variable_order},
    [TABLE_DEPLOYMENTS] = {&deployment_type, .order = &by_id},
    [TABLE_ACL_POLICIES] = {&acl_policy_type, .order = &by_name},
    [TABLE_ACL_ROLES] = {&acl_role_type, .order = &by_name},
    [TABLE_ACL_TOKENS] = {&acl_token_type, .order = &by_name},
    [TABLE_ACL_BOOTSTRAP] = {&acl_bootstrap_type, .order = &singleton},
    [TABLE_SUCCESSES] = {&history_row_type, &history_order, .since = CHANGE_HISTORY},
    [TABLE_FAILURES] = {&history_row_type, &history_order, .since = CHANGE_HISTORY},
    [TABLE_USAGE] = {&usage_total_type, &usage_total_order, .since = CHANGE_HISTORY},
    [TABLE_AUTH_METHODS] = {&auth_method_type, &by_name, .since = 2},
    [TABLE_BINDING_RULES] = {&binding_rule_type, &by_name, .since = 2},
    [TABLE_VOLUMES] = {&volume_type, &by_id, .since = 2},
    [TABLE_VOLUME_CLAIMS] = {&volume_claim_type, &by_id, .since = 2},
};

State *state_new(void)
{
    State *state = NEW(State);
    for (Table table = 0; table < TABLE_COUNT; table++)
        state->tables[table].order = table_kinds[table].order;
    state->job_entries.order = &job_entry_order;
    state->nodes_by_name.order = &node_name_order;
    state->services.order = &registration_order;
    state->service_entries.order = &service_entry_order;
    state->scaling_policies.order = &by_id;
    state->volumes_by_node.order = state->volume_operations.order = &volume_node_order;
    state->claims_by_owner.order = &claim_owner_order;
    state->claims_by_volume.order = &claim_volume_order;
    return state;
}

void state_free(State *state)
{
    if (!state)
        return;
    state_free_entries(state);
    for (Table table = 0; table < TABLE_COUNT; table++)
        tree_free(&state->tables[table]);
    int_map_free(&state->devices);
    vec_free(&state->observers);
    records_free(&state->clock_steps);
    free(state);
}

void state_observe(State *state, const StateObserver *observer, void *context)
{
    vec_push(&state->observers, (Observation){observer, context});
}

void state_forget_observer(State *state, const void *context)
{
    for (size_t at = state->observers.count; at-- > 0;)
        if (state->observers.items[at].context == context)
            vec_remove(&state->observers, at);
}

const Cluster *state_cluster(const State *state)
{
    return tree_first(&state->tables[TABLE_CLUSTER]);
}

const Quota *state_quota(const State *state, const char *name)
{
    return tree_find(&state->tables[TABLE_QUOTAS], &(Quota){RECORD_OF(quota_type), .name = (char *)name});
}

const Namespace *state_namespace(const State *state, const char *name)
{
    return tree_find(&state->tables[TABLE_NAMESPACES], &(Namespace){RECORD_OF(namespace_type), .name = (char *)name});
}

const NodePool *state_pool(const State *state, const char *name)
{
    return tree_find(&state->tables[TABLE_POOLS], &(NodePool){RECORD_OF(node_pool_type), .name = (char *)name});
}

const Variable *state_variable(const State *state, const char *namespace_name, const char *path)
{
    return tree_find(&state->tables[TABLE_VARIABLES],
                     &(Variable){.namespace_name = (char *)namespace_name, .path = (char *)path});
}

Eval *state_eval(const State *state, Id id)
{
    return tree_find(&state->tables[TABLE_EVALS], &(Eval){RECORD_OF(eval_type), .id = id});
}

Deployment *state_deployment(const State *state, Id id)
{
    return tree_find(&state->tables[TABLE_DEPLOYMENTS], &(Deployment){RECORD_OF(deployment_type), .id = id});
}

Alloc *state_alloc(const State *state, Id id)
{
    return tree_find(&state->tables[TABLE_ALLOCS], &(Alloc){RECORD_OF(alloc_type), .id = id});
}

NodeEntry *state_node_entry(const State *state, Id id)
{
    return hash_get(&state->node_entries, &id, sizeof id);
}

Node *state_node(const State *state, Id id)
{
    const NodeEntry *entry = state_node_entry(state, id);
    return entry ? entry->node : NULL;
}

JobEntry *state_job_entry(const State *state, const char *namespace_name, const char *id)
{
    return tree_find(&state->job_entries, &(JobEntry){.namespace_name = (char *)namespace_name, .id = (char *)id});
}

JobEntry *state_job_of(const State *state, const Alloc *alloc)
{
    JobEntry *entry = hash_get(&state->job_entries_by_revision, &alloc->job_revision, sizeof alloc->job_revision);
    return entry ? entry : state_job_entry(state, alloc->job->namespace_name, alloc->job->id);
}

const NamespaceEntry *state_namespace_entry(const State *state, const char *name)
{
    static const NamespaceEntry none;
    const NamespaceEntry *entry = hash_get_text(&state->namespace_entries, name);
    return entry ? entry : &none;
}

int64_t state_table_index_in(const State *state, Table table, const char *namespace_name)
{
    /* A snapshot does not say when a namespace lost a row. */
    int64_t index = MAX(state_namespace_entry(state, namespace_name)->table_index[table], state->restored_index);
    return MIN(index, state->table_index[table]);
}

int64_t state_quota_variable_mb(const State *state, const char *quota, int64_t more_bytes)
{
    int64_t bytes = more_bytes;
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->quota, quota))
            bytes += state_namespace_entry(state, each->name)->variable_bytes;
    return (bytes + (1 << 20) - 1) >> 20;
}

Error *state_need_job(const State *state, const char *namespace_name, const char *id, JobEntry **entry)
{
    *entry = state_job_entry(state, namespace_name, id);
    if (job_entry_job(*entry))
        return NULL;
    return error_new(ERROR_NOT_FOUND, "job not found: namespace \"%s\" has no job \"%s\"",
                     text_or_empty(namespace_name), text_or_empty(id));
}

Error *state_need_namespace(const State *state, const char *name)
{
    if (state_namespace(state, name))
        return NULL;
    return error_new(ERROR_INVALID, "there is no namespace \"%s\"; `orch namespace apply` makes one",
                     text_or_empty(name));
}

const Deployment *job_entry_deployment(const JobEntry *entry, int64_t revision)
{
    if (!entry || !entry->deployment || entry->deployment->job_revision <= revision)
        return entry && entry->deployment && entry->deployment->job_revision == revision ? entry->deployment : NULL;
    VEC_EACH (deployment, &entry->deployments)
        if (deployment->job_revision == revision)
            return deployment;
    return NULL;
}

Eval *job_entry_blocked_eval(const JobEntry *entry)
{
    for (size_t at = entry->evals.count; entry->blocked_evals && at-- > 0;)
        if (entry->evals.items[at]->status == EVAL_BLOCKED)
            return entry->evals.items[at];
    return NULL;
}

int64_t job_entry_queued(const JobEntry *entry, size_t group)
{
    const Job *job = job_entry_job(entry);
    if (job->stop || job_is_parent(job))
        return 0;
    if (job->groups.items[group]->gang && entry->tallies[group].given_up)
        return 0;
    if (!job_is_per_node(job))
        return MAX(job->groups.items[group]->count - entry->tallies[group].filled, 0);
    /* Only the scheduler knows which nodes suit it. */
    const Eval *blocked = job_entry_blocked_eval(entry);
    return blocked ? int_map_get(&blocked->queued, job->groups.items[group]->name) : 0;
}
