/* The field tables of the commands about the root keys, and how those apply. */
#include "model/job/identities.h"
#include "state/acl.h"
#include "state/apply.h"

/* clang-format off */
const Type edit_root_key_type = TYPE(EditRootKey,
    FIELD(EditRootKey, key, RECORD, 1, NULL, .type = &root_key_type),
    FIELD(EditRootKey, removed, ID, 2, NULL),
    FIELD(EditRootKey, forced, BOOL, 3, NULL));

const Type reseal_variables_type = TYPE(ResealVariables,
    FIELD(ResealVariables, variables, LIST, 1, NULL, .type = &variable_type),
    FIELD(ResealVariables, methods, LIST, 2, NULL, .type = &auth_method_type));
/* clang-format on */

static bool has_identities(const Job *job)
{
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            if (task_exposes_identities(task))
                return true;
    return false;
}

/* A task that was placed before then may hold an identity that the key signed. */
static const Alloc *find_holder(const State *state, int64_t retired_ns)
{
    TREE_EACH (JobEntry, entry, &state->job_entries)
        if (entry->unended && entry->row && has_identities(job_entry_job(entry)))
            VEC_EACH (alloc, &entry->allocs)
                if (!alloc_has_ended(alloc) && alloc->create_time_ns <= retired_ns)
                    return alloc;
    return NULL;
}

static Error *check_removal(const State *state, const EditRootKey *command)
{
    const RootKeys *keys = &state_cluster(state)->root_keys;
    const RootKey *key = root_keys_find(keys, command->removed), *active = root_keys_active(keys, state->time_ns);
    if (!key)
        return error_new(ERROR_NOT_FOUND, "there is no root key %s", ID_TEXT(command->removed));
    if (key == active)
        return error_new(ERROR_CONFLICT, "key %s is the active one; rotate first", ID_TEXT(key->id));
    TREE_EACH (Variable, variable, &state->tables[TABLE_VARIABLES])
        if (id_equal(variable->key_id, key->id))
            return error_new(ERROR_CONFLICT, "variables are still being moved off key %s; try again in a moment",
                             ID_TEXT(key->id));
    TREE_EACH (AuthMethod, method, &state->tables[TABLE_AUTH_METHODS])
        if (method->config->client_secret && id_equal(method->config->client_secret->key_id, key->id))
            return error_new(ERROR_CONFLICT,
                             "auth method \"%s\" is still being moved off key %s; try again in a moment", method->name,
                             ID_TEXT(key->id));
    const RootKey *successor = NULL;
    VEC_EACH (each, keys)
        if (!successor && each->create_index > key->create_index && each->create_index <= active->create_index)
            successor = each;
    const Alloc *holder = successor && !command->forced
                              ? find_holder(state, MAX(successor->create_time_ns, successor->publish_time_ns))
                              : NULL;
    return holder ? error_new(ERROR_CONFLICT,
                              "key %s may have signed the identity of a task that runs, as in allocation %s; replace "
                              "those allocations, or force the removal, after which such identities are refused",
                              ID_TEXT(key->id), ID_TEXT(holder->id))
                  : NULL;
}

static Error *check_addition(const State *state, const RootKey *key)
{
    const RootKeys *keys = &state_cluster(state)->root_keys;
    if (root_keys_find(keys, key->id))
        return error_new(ERROR_CONFLICT, "there is a root key %s already", ID_TEXT(key->id));
    if (key->publish_time_ns && keys->count && vec_last(keys) != root_keys_active(keys, state->time_ns))
        return error_new(ERROR_CONFLICT, "key %s is prepublished already; remove it, or wait until it is active",
                         ID_TEXT(vec_last(keys)->id));
    return NULL;
}

Error *apply_edit_root_key(State *state, EditRootKey *command, Outcome *outcome)
{
    TRY(command->key ? check_addition(state, command->key) : check_removal(state, command));
    Cluster *cluster = record_clone(state_cluster(state));
    if (command->key) {
        command->key->create_time_ns = state->time_ns;
        command->key->create_index = state->index;
        vec_push(&cluster->root_keys, record_ref(command->key));
        outcome->row = record_ref(command->key);
    } else {
        size_t at = 0;
        while (!id_equal(cluster->root_keys.items[at]->id, command->removed))
            at++;
        record_unref(cluster->root_keys.items[at]);
        vec_remove(&cluster->root_keys, at);
        vec_push(&cluster->removed_keys, command->removed);
    }
    state_put(state, TABLE_CLUSTER, cluster);
    return NULL;
}

Error *apply_reseal_variables(State *state, ResealVariables *command, Outcome *outcome)
{
    (void)outcome;
    VEC_EACH (variable, &command->variables) {
        const Variable *present = state_variable(state, variable->namespace_name, variable->path);
        if (present && present->modify_index == variable->modify_index)
            state_put(state, TABLE_VARIABLES, record_ref(variable));
    }
    VEC_EACH (method, &command->methods) {
        const AuthMethod *present = state_auth_method(state, method->name);
        if (present && present->modify_index == method->modify_index)
            state_put(state, TABLE_AUTH_METHODS, record_ref(method));
    }
    return NULL;
}
