/* Finds where an allocation's own volumes are. What it gathers for a group lasts for one plan. */
#include "scheduler/volume_sites.h"

#include "state/volumes.h"

/* Beside a node's 1: a name is put together, and looked up. */
enum {
    LOOKUP_EFFORT = 10
};

struct VolumeSites {
    Hash by_name; /* a VolumeSiteList for each volume of the group's first per_alloc block */
    bool has_names;
    Ids kept; /* sorted: the volumes that an absent instance of a service sticks to as their only writer */
    bool has_kept;
    VolumeSiteList suiting, claimed;
    size_t first_waiting; /* of the group's requests */
};

bool group_binds_volumes(const GroupPass *group)
{
    VEC_EACH (request, &group->group->volumes)
        if (request->per_alloc || volume_request_sticks(request, group->job))
            return true;
    return false;
}

static VolumeSites *sites_of(GroupPass *group)
{
    return group->volume_sites = group->volume_sites ?: NEW(VolumeSites);
}

void volume_sites_free(VolumeSites *sites)
{
    if (!sites)
        return;
    HASH_EACH (slot, &sites->by_name) {
        vec_free((VolumeSiteList *)slot->value);
        free(slot->value);
    }
    hash_free(&sites->by_name);
    vec_free(&sites->kept);
    vec_free(&sites->suiting);
    vec_free(&sites->claimed);
    free(sites);
}

static const VolumeClaim *find_claim(EvalPass *pass, const GroupPass *group, const VolumeRequest *request,
                                     int64_t number)
{
    if (!volume_request_sticks(request, group->job))
        return NULL;
    pass->plan_context->effort += LOOKUP_EFFORT;
    VolumeClaim probe = claim_probe(group->job, group->group->name, request->source, number);
    return tree_find(&pass->plan_context->state->claims_by_owner, &probe);
}

static const VolumeSiteList *suiting_nodes(EvalPass *pass, GroupPass *group)
{
    VolumeSites *sites = sites_of(group);
    if (sites->suiting.items)
        return &sites->suiting;
    vec_reserve(&sites->suiting, 1);
    const PlacementClass *placement_class = pass_class(pass, group);
    pass->plan_context->effort += (int64_t)pass->plan_context->state->node_slots.count;
    VEC_EACH (node, &pass->plan_context->state->node_slots)
        if (class_suits(placement_class, node))
            vec_push(&sites->suiting, node);
    return &sites->suiting;
}

static const VolumeSiteList *nodes_with(EvalPass *pass, GroupPass *group, const VolumeRequest *request, int64_t number)
{
    static const VolumeSiteList none;
    VolumeSites *sites = sites_of(group);
    if (!sites->has_names) {
        sites->has_names = true;
        AUTO_FREE char *prefix = xasprintf("%s[", text_or_empty(request->source));
        const VolumeSiteList *suiting = suiting_nodes(pass, group);
        VEC_EACH (node, suiting) {
            size_t next = 0;
            for (const HostVolume *volume; (volume = node_next_volume(node->node, prefix, &next));) {
                VolumeSiteList *list = hash_get_text(&sites->by_name, volume->name);
                if (!list)
                    hash_put_text(&sites->by_name, volume->name, list = NEW(VolumeSiteList));
                vec_push(list, node);
                pass->plan_context->effort += LOOKUP_EFFORT;
            }
        }
    }
    pass->plan_context->effort += LOOKUP_EFFORT;
    AUTO_FREE char *name = volume_request_source(request, number);
    return hash_get_text(&sites->by_name, name) ?: &none;
}

static void add_kept(EvalPass *pass, GroupPass *group, const VolumeRequest *request)
{
    const State *state = pass->plan_context->state;
    const VolumeClaim first = claim_probe(group->job, group->group->name, request->source, 0),
                      beyond = claim_probe(group->job, group->group->name, request->source, group->group->count);
    TreeCursor cursor;
    for (const VolumeClaim *claim = tree_seek(&state->claims_by_owner, &first, &cursor);
         claim && claim_owner_order.compare(claim, &beyond) < 0; claim = tree_next(&cursor)) {
        /* One that is there keeps the others out by itself. */
        const Alloc *latest = state_alloc(state, claim->alloc_id);
        if (!latest || !alloc_holds_room(latest))
            vec_push(&group->volume_sites->kept, claim->volume_id);
        pass->plan_context->effort += LOOKUP_EFFORT;
    }
}

static const Ids *kept_volumes(EvalPass *pass, GroupPass *group)
{
    VolumeSites *sites = sites_of(group);
    if (sites->has_kept)
        return &sites->kept;
    sites->has_kept = true;
    VEC_EACH (request, &group->group->volumes)
        if (group->job->kind == JOB_SERVICE && volume_request_sticks(request, group->job) &&
            volume_request_use(request) == VOLUME_USE_SOLE_WRITE)
            add_kept(pass, group, request);
    vec_sort(&sites->kept, compare_id_items);
    return &sites->kept;
}

const VolumeSiteList *pass_volume_sites(EvalPass *pass, GroupPass *group, int64_t number)
{
    if (!group_binds_volumes(group))
        return NULL;
    const State *state = pass->plan_context->state;
    VEC_EACH (request, &group->group->volumes) {
        const VolumeClaim *claim = find_claim(pass, group, request, number);
        if (!claim)
            continue;
        const Volume *volume = state_volume(state, claim->volume_id);
        const NodeEntry *node = volume ? state_node_entry(state, volume->node_id) : NULL;
        VolumeSiteList *only = &sites_of(group)->claimed;
        only->count = 0;
        if (node)
            vec_push(only, node);
        return only;
    }
    VEC_EACH (request, &group->group->volumes)
        if (request->per_alloc)
            return nodes_with(pass, group, request, number);
    return kept_volumes(pass, group)->count ? suiting_nodes(pass, group) : NULL;
}

static VolumeFault numbered_fault(const GroupPass *group, const VolumeRequest *request, int64_t number,
                                  const Node *node, const Usage *usage)
{
    AUTO_FREE char *name = volume_request_source(request, number);
    const HostVolume *volume = node_volume(node, name);
    VolumeFault fault = volume_fault(volume, request, group->job->namespace_name);
    if (fault != VOLUME_SUITS)
        return fault;
    return volume_is_free(volume->id, volume_request_use(request), &usage->writers) ? VOLUME_SUITS : VOLUME_IN_USE;
}

VolumeObjection pass_volume_objection(EvalPass *pass, GroupPass *group, int64_t number, const NodeEntry *node,
                                      const Usage *usage)
{
    VEC_EACH (request, &group->group->volumes) {
        VolumeObjection found = {VOLUME_SUITS, request, find_claim(pass, group, request, number)};
        if (request->per_alloc) {
            pass->plan_context->effort += LOOKUP_EFFORT;
            found.fault = numbered_fault(group, request, number, node->node, usage);
        } else if (volume_request_sticks(request, group->job)) {
            const HostVolume *volume = node_volume(node->node, request->source);
            if (volume && found.claim && !id_equal(volume->id, found.claim->volume_id))
                found.fault = VOLUME_NOT_CLAIMED;
            else if (volume && !found.claim && sorted_ids_have(kept_volumes(pass, group), volume->id))
                found.fault = VOLUME_KEPT_FOR_SIBLING;
        }
        if (found.fault != VOLUME_SUITS)
            return found;
    }
    return (VolumeObjection){VOLUME_SUITS, .request = NULL};
}

VolumeObjection pass_waiting_volume_objection(EvalPass *pass, GroupPass *group, const NodeEntry *node, int64_t *number)
{
    if (!group_binds_volumes(group))
        return (VolumeObjection){VOLUME_SUITS, .request = NULL};
    size_t *at = &sites_of(group)->first_waiting;
    while (*at < group->tried && !group->requests.items[*at].waits)
        ++*at;
    const PlacementRequest *request =
        *at < group->requests.count ? &group->requests.items[*at] : &(PlacementRequest){0};
    *number = request->number;
    const Usage *usage = draft_usage(&pass->plan_context->draft, node);
    const Alloc *previous = request->previous;
    AUTO_USAGE Usage without_previous = {0};
    if (previous && alloc_holds_room(previous) && id_equal(previous->node_id, node->id)) {
        without_previous = usage_copy(usage);
        usage_release(&without_previous, previous);
        usage = &without_previous;
    }
    return pass_volume_objection(pass, group, request->number, node, usage);
}

size_t alloc_assign_volumes(Alloc *alloc, const State *state, const Node *node)
{
    VEC_EACH (request, &alloc_group(alloc)->volumes) {
        AUTO_FREE char *name = volume_request_source(request, alloc->number);
        const HostVolume *offered = node_volume(node, name);
        const Volume *volume = offered && id_is_set(offered->id) ? state_volume(state, offered->id) : NULL;
        if (!volume)
            continue;
        alloc->assignment = alloc->assignment ?: record_new(&assignment_type);
        AssignedVolume *assigned = records_add_new(&alloc->assignment->volumes, &assigned_volume_type);
        assigned->label = xstrdup(request->name);
        assigned->volume = record_ref(volume);
        assigned->use = (uint8_t)volume_request_use(request);
    }
    return alloc_assignment(alloc)->volumes.count;
}
