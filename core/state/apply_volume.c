/* The commands about volumes, and the claims that placements make. */
#include <inttypes.h>

#include "state/apply.h"

/* clang-format off */
const Type edit_volume_type = TYPE(EditVolume,
    FIELD(EditVolume, volume, RECORD, 1, NULL, .flags = FIELD_REQUIRED, .type = &volume_type),
    FIELD(EditVolume, action, ENUM, 2, NULL, .names = volume_action_names),
    FIELD(EditVolume, is_update, BOOL, 3, NULL));

const Type delete_claim_type = TYPE(DeleteClaim, FIELD(DeleteClaim, id, ID, 1, NULL, .flags = FIELD_REQUIRED));
/* clang-format on */

/* `node` is a clone. A static volume hides a dynamic one of its name. */
static void offer(Node *node, const Volume *volume)
{
    if (volume->state != VOLUME_READY || volume->operation || node_volume(node, volume->name))
        return;
    HostVolume offered = {RECORD_OF(host_volume_type), volume->name,        volume->options.host_path, .id = volume->id,
                          volume->namespace_name,      volume_modes(volume)};
    vec_insert(&node->host_volumes, node_dynamic_volume_position(node, volume->name), record_clone(&offered));
}

void node_offer_volumes(const State *state, Node *node)
{
    size_t kept = 0;
    VEC_EACH (volume, &node->host_volumes) {
        if (id_is_set(volume->id))
            record_unref(volume);
        else
            node->host_volumes.items[kept++] = volume;
    }
    node->host_volumes.count = kept;
    AUTO_VEC Volumes volumes = volumes_of_node(&state->volumes_by_node, node->id);
    VEC_EACH (volume, &volumes)
        offer(node, volume);
}

/* Brings the node's row in line with a volume, which is no longer offered if it `goes`. */
static void update_node(State *state, const Volume *volume, bool goes)
{
    const Node *present = state_node(state, volume->node_id);
    if (!present)
        return;
    const HostVolume *offered = node_volume(present, volume->name);
    bool is_wanted = !goes && volume->state == VOLUME_READY && !volume->operation;
    if (offered ? !id_is_set(offered->id) : !is_wanted)
        return;
    Node *node = record_clone(present);
    if (offered) {
        vec_remove(&node->host_volumes, node_dynamic_volume_position(present, volume->name));
        record_unref(offered);
    }
    if (is_wanted)
        offer(node, volume);
    node->modify_index = state->index;
    state_put(state, TABLE_NODES, node);
}

/* Takes over the reference. */
static void put_volume(State *state, Volume *volume, const Volume *present, Outcome *outcome)
{
    volume->create_time_ns = present ? present->create_time_ns : state->time_ns;
    volume->modify_time_ns = state->time_ns;
    outcome->row = record_ref(volume);
    state_put(state, TABLE_VOLUMES, row_stamped(state, volume, present));
    update_node(state, volume, false);
}

static void remove_volume(State *state, const Volume *volume)
{
    const VolumeClaim probe = {.volume_id = volume->id}, *claim;
    TreeCursor cursor;
    while ((claim = tree_seek(&state->claims_by_volume, &probe, &cursor)) && id_equal(claim->volume_id, volume->id))
        state_remove(state, TABLE_VOLUME_CLAIMS, claim);
    update_node(state, volume, true);
    state_remove(state, TABLE_VOLUMES, volume);
}

static void begin_operation(const State *state, Volume *volume, VolumeAction action, const VolumeOptions *options)
{
    VolumeOperation operation = {RECORD_OF(volume_operation_type), (uint8_t)action, state->index, *options};
    record_replace(&volume->operation, record_clone(&operation));
    text_set(&volume->error, NULL);
}

static Error *check_unused(const State *state, const Volume *volume, const char *verb)
{
    AUTO_VEC Allocs users = volume_users(state, volume);
    if (!users.count)
        return NULL;
    const Alloc *first = users.items[0];
    VEC_EACH (alloc, &users)
        first = id_compare(alloc->id, first->id) < 0 ? alloc : first;
    return error_new(ERROR_CONFLICT,
                     "cannot %s volume \"%s\" while it is in use by allocation %.8s of job \"%s\"%s; stop that first",
                     verb, volume->name, ID_TEXT(first->id), first->job->id, users.count > 1 ? ", and by others" : "");
}

static bool is_within(const char *path, const char *folder)
{
    const char *rest = text_is_empty(folder) ? NULL : text_after(text_or_empty(path), folder);
    return rest && (!*rest || *rest == '/');
}

/* The data of a registered or static volume is never removed, even if it lies in one that a plugin made. */
static Error *check_holds_no_other(const State *state, const Volume *volume)
{
    const char *folder = volume->options.host_path;
    AUTO_VEC Volumes neighbours = volumes_of_node(&state->volumes_by_node, volume->node_id);
    VEC_EACH (other, &neighbours)
        if (other->is_registered && is_within(other->options.host_path, folder))
            return error_new(ERROR_CONFLICT,
                             "cannot delete volume \"%s\", which holds the data of the registered volume %.8s; delete "
                             "that first",
                             volume->name, ID_TEXT(other->id));
    const Node *node = state_node(state, volume->node_id);
    for (size_t at = 0; node && at < node->host_volumes.count; at++) {
        const HostVolume *other = node->host_volumes.items[at];
        if (!id_is_set(other->id) && is_within(other->path, folder))
            return error_new(ERROR_CONFLICT,
                             "cannot delete volume \"%s\", which holds the data of its node's host_volume \"%s\"",
                             volume->name, other->name);
    }
    return NULL;
}

static Error *check_new(const State *state, const Volume *volume)
{
    TRY(state_need_namespace(state, volume->namespace_name));
    const Node *node = state_node(state, volume->node_id);
    if (!node || text_is_empty(volume->name))
        return error_new(ERROR_INVALID, "a volume needs a name, and a node that is registered");
    if (state_volume_on(state, node->id, volume->name) || node_volume(node, volume->name))
        return error_new(ERROR_CONFLICT, "node %s has a volume \"%s\" already", node->name, volume->name);
    return NULL;
}

static Error *check_update(const State *state, const Volume *present, const EditVolume *edit)
{
    const VolumeOptions *wanted = &edit->volume->options;
    if (present->operation)
        return error_new(ERROR_CONFLICT, "the node of volume \"%s\" has yet to %s it", present->name,
                         volume_action_names[present->operation->action]);
    if (present->is_registered != (edit->action == VOLUME_REGISTER))
        return error_new(ERROR_INVALID, "volume \"%s\" was %s, so change it with `orch volume %s`", present->name,
                         present->is_registered ? "registered" : "created",
                         present->is_registered ? "register" : "create");
    if (!present->is_registered && wanted->max_bytes && wanted->max_bytes < present->options.capacity_bytes)
        return error_new(ERROR_INVALID, "capacity_max: the volume has %" PRId64 " bytes, and cannot shrink",
                         present->options.capacity_bytes);
    return check_unused(state, present, "update");
}

/* Only growth is refused, so that a namespace over a lowered limit can get back under it. */
static Error *check_quota(const State *state, const Volume *volume, const Volume *present)
{
    const Namespace *space = state_namespace(state, volume->namespace_name);
    const Quota *quota = !space || text_is_empty(space->quota) ? NULL : state_quota(state, space->quota);
    const QuotaResources *limit = quota ? quota_limit_in(quota, state_cluster(state)->region) : NULL;
    int64_t most_mb = limit && limit->storage ? limit->storage->host_volumes_mb : 0;
    int64_t growth = volume_bytes(volume) - volume_bytes(present);
    if (most_mb < 0 && !present)
        return error_new(ERROR_DENIED, "quota \"%s\" allows no host volumes", quota->name);
    if (!most_mb || growth <= 0 || state_quota_volume_mb(state, quota->name, growth) <= most_mb)
        return NULL;
    return error_new(ERROR_DENIED, "quota \"%s\" allows %" PRId64 " MiB of host volumes, and this would exceed that",
                     quota->name, MAX(most_mb, 0));
}

/* The row keeps its options until the node has taken the new ones. */
static Error *provide(State *state, const EditVolume *edit, const Volume *present, Outcome *outcome)
{
    const Volume *asked = edit->volume;
    TRY(present ? check_update(state, present, edit) : check_new(state, asked));
    VolumeOptions options = asked->options;
    if (edit->action == VOLUME_CREATE) {
        options.host_path = present ? present->options.host_path : NULL;
        options.capacity_bytes = present ? present->options.capacity_bytes : 0;
    }
    Volume fresh = {RECORD_OF(volume_type),
                    asked->id,
                    asked->node_id,
                    asked->namespace_name,
                    asked->name,
                    asked->pool,
                    asked->plugin,
                    asked->constraints,
                    options,
                    .is_registered = edit->action == VOLUME_REGISTER};
    AUTO_RECORD Volume *volume = record_clone(present ?: &fresh);
    begin_operation(state, volume, edit->action, &options);
    TRY(check_quota(state, volume, present));
    put_volume(state, TAKE(volume), present, outcome);
    return NULL;
}

Error *apply_edit_volume(State *state, EditVolume *edit, Outcome *outcome)
{
    const Volume *present = state_volume(state, edit->volume->id);
    bool provides = edit->action == VOLUME_CREATE || edit->action == VOLUME_REGISTER;
    if (!present && (edit->is_update || !provides))
        return error_new(ERROR_NOT_FOUND, "volume not found: there is no volume %s", ID_TEXT(edit->volume->id));
    if (provides)
        return provide(state, edit, present, outcome);
    TRY(check_unused(state, present, "delete"));
    if (edit->action == VOLUME_FORGET || !volume_may_have_data(present)) {
        outcome->row = record_ref(present);
        remove_volume(state, present);
        return NULL;
    }
    if (present->operation && present->operation->action == VOLUME_DELETE) {
        outcome->row = record_ref(present);
        return NULL;
    }
    TRY(check_holds_no_other(state, present));
    Volume *volume = record_clone(present);
    begin_operation(state, volume, VOLUME_DELETE, &present->options);
    put_volume(state, volume, present, outcome);
    return NULL;
}

Error *apply_report_volume(State *state, VolumeReport *report, Outcome *outcome)
{
    const Volume *present = state_volume(state, report->id);
    const VolumeOperation *operation = present ? present->operation : NULL;
    if (!operation || operation->index != report->operation_index || !id_equal(present->node_id, report->node_id))
        return NULL;
    bool failed = !text_is_empty(report->error);
    if (operation->action == VOLUME_DELETE && !failed) {
        remove_volume(state, present);
        return NULL;
    }
    Volume *volume = record_clone(present);
    record_replace(&volume->operation, NULL);
    text_set(&volume->error, report->error);
    if (!failed) {
        volume_options_set(&volume->options, &operation->options);
        volume->state = VOLUME_READY;
        volume->is_provisioned = true;
        volume->needs_mount = report->needs_mount;
    } else if (operation->action == VOLUME_DELETE || !present->is_provisioned) {
        volume->state = VOLUME_UNAVAILABLE; /* A deletion may have got part of the way. */
    }
    if (!failed && operation->action == VOLUME_CREATE) {
        text_set(&volume->options.host_path, report->host_path);
        text_set(&volume->handle, report->handle);
        volume->options.capacity_bytes = MAX(report->capacity_bytes, 0);
    }
    put_volume(state, volume, present, outcome);
    return NULL;
}

void call_off_deletions(State *state)
{
    AUTO_VEC Volumes doomed = {0};
    TREE_EACH (Volume, volume, &state->volume_operations)
        if (volume->operation->action == VOLUME_DELETE)
            vec_push(&doomed, volume);
    VEC_EACH (present, &doomed) {
        AUTO_OUTCOME Outcome outcome = {0};
        VolumeReport report = {RECORD_OF(volume_report_type), present->id, present->node_id, present->operation->index,
                               .error = "it was being deleted when the restored backup was made, and may have no data"};
        error_free(apply_report_volume(state, &report, &outcome));
    }
}

Error *apply_delete_claim(State *state, DeleteClaim *command, Outcome *outcome)
{
    (void)outcome;
    const VolumeClaim *claim = state_claim(state, command->id);
    if (!claim)
        return error_new(ERROR_NOT_FOUND, "claim not found: there is no claim %s", ID_TEXT(command->id));
    state_remove(state, TABLE_VOLUME_CLAIMS, claim);
    return NULL;
}

/* Apply may draw no random numbers, and no other claim has both this allocation and this volume. */
static Id claim_id_of(const Alloc *alloc, const Volume *volume)
{
    Random random = {id_sort_key(alloc->id) ^ id_sort_key(volume->id)};
    return id_from(&random);
}

void claim_volumes(State *state, const Alloc *alloc)
{
    const Group *group = alloc_group(alloc);
    VEC_EACH (assigned, &alloc_assignment(alloc)->volumes) {
        const VolumeRequest *request = records_find(&group->volumes, assigned->label);
        if (!request || !volume_request_sticks(request, alloc->job))
            continue;
        VolumeClaim claim = claim_probe(alloc->job, group->name, request->source, alloc->number);
        const VolumeClaim *present = tree_find(&state->claims_by_owner, &claim);
        claim.id = present ? present->id : claim_id_of(alloc, assigned->volume);
        claim.volume_id = assigned->volume->id;
        claim.alloc_id = alloc->id;
        state_put(state, TABLE_VOLUME_CLAIMS, row_stamped(state, record_clone(&claim), present));
    }
}

void remove_job(State *state, const JobRow *row)
{
    const VolumeClaim probe = claim_probe(job_row_job(row), NULL, NULL, 0), *claim;
    TreeCursor cursor;
    while ((claim = tree_seek(&state->claims_by_owner, &probe, &cursor)) && text_equal(claim->job_id, probe.job_id) &&
           text_equal(claim->namespace_name, probe.namespace_name))
        state_remove(state, TABLE_VOLUME_CLAIMS, claim);
    state_remove(state, TABLE_JOBS, row);
}
