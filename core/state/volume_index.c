/* The indexes of volumes and claims, and look-ups in them. */
#include "state/rows.h"
#include "state/volumes.h"

static int compare_by_node(const void *a, const void *b)
{
    const Volume *left = a, *right = b;
    return id_compare(left->node_id, right->node_id) ?: text_compare(left->name, right->name);
}

static int compare_by_owner(const void *a, const void *b)
{
    const VolumeClaim *left = a, *right = b;
    int order = text_compare(left->namespace_name, right->namespace_name) ?: text_compare(left->job_id, right->job_id);
    order = order ?: text_compare(left->group, right->group) ?: text_compare(left->volume_name, right->volume_name);
    return order ?: COMPARE(left->number, right->number);
}

static int compare_by_volume(const void *a, const void *b)
{
    const VolumeClaim *left = a, *right = b;
    return id_compare(left->volume_id, right->volume_id) ?: id_compare(left->id, right->id);
}

/* They borrow the rows of the tables. */
const TreeOrder volume_node_order = {.compare = compare_by_node}, claim_owner_order = {.compare = compare_by_owner},
                claim_volume_order = {.compare = compare_by_volume};

static void replace_in(Tree *index, const void *before, const void *after)
{
    if (before)
        tree_remove(index, before);
    if (after)
        tree_put(index, (void *)after);
}

static int64_t megabytes(int64_t bytes)
{
    return (bytes + MEBIBYTE - 1) / MEBIBYTE;
}

void index_volume(State *state, Change *change)
{
    const Volume *before = change->before, *after = change->after, *either = after ?: before;
    const Volume *was_busy = before && before->operation ? before : NULL,
                 *is_busy = after && after->operation ? after : NULL;
    replace_in(&state->volumes_by_node, before, after);
    replace_in(&state->volume_operations, was_busy, is_busy);
    NamespaceEntry *space = namespace_entry_for(state, either->namespace_name);
    space->volumes += !before - !after;
    space->volume_mb += megabytes(volume_bytes(after)) - megabytes(volume_bytes(before));
    change->node = state_node_entry(state, either->node_id);
    if (change->node && (was_busy || is_busy))
        change->node->desired_index = state->index;
}

void index_claim(State *state, const Change *change)
{
    replace_in(&state->claims_by_owner, change->before, change->after);
    replace_in(&state->claims_by_volume, change->before, change->after);
}

const Volume *state_volume(const State *state, Id id)
{
    return tree_find(&state->tables[TABLE_VOLUMES], &(Volume){RECORD_OF(volume_type), .id = id});
}

const Volume *state_volume_on(const State *state, Id node_id, const char *name)
{
    return tree_find(&state->volumes_by_node, &(Volume){.node_id = node_id, .name = (char *)name});
}

const VolumeClaim *state_claim(const State *state, Id id)
{
    return tree_find(&state->tables[TABLE_VOLUME_CLAIMS], &(VolumeClaim){RECORD_OF(volume_claim_type), .id = id});
}

Volumes volumes_of_node(const Tree *index, Id node_id)
{
    Volumes found = {0};
    TreeCursor cursor;
    for (Volume *volume = tree_seek(index, &(Volume){.node_id = node_id}, &cursor);
         volume && id_equal(volume->node_id, node_id); volume = tree_next(&cursor))
        vec_push(&found, volume);
    return found;
}

Allocs volume_users(const State *state, const Volume *volume)
{
    Allocs users = {0};
    const NodeEntry *node = state_node_entry(state, volume->node_id);
    for (size_t at = 0; node && at < node->allocs.count; at++)
        if (!alloc_has_ended(node->allocs.items[at]) && alloc_has_volume(node->allocs.items[at], volume->id))
            vec_push(&users, node->allocs.items[at]);
    return users;
}

int64_t state_quota_volume_mb(const State *state, const char *quota, int64_t more_bytes)
{
    int64_t sum_mb = megabytes(more_bytes);
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->quota, quota))
            sum_mb = saturating_add(sum_mb, state_namespace_entry(state, each->name)->volume_mb);
    return sum_mb;
}
