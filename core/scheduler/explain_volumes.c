/* Says what is wrong with a volume, who has it, and what would help. */
#include "scheduler/explain_volumes.h"

#include "state/volumes.h"

static const Alloc *find_writer(const NodeEntry *node, Id volume_id)
{
    VEC_EACH (alloc, &node->allocs)
        VEC_EACH (assigned, &alloc_assignment(alloc)->volumes)
            if (alloc_holds_room(alloc) && assigned->use != VOLUME_USE_READ &&
                id_equal(assigned->volume->id, volume_id))
                return alloc;
    return NULL;
}

static void describe_absent(Obstacle *obstacle, const EvalPass *pass, const Node *node, const char *name)
{
    const Volume *unready = state_volume_on(pass->plan_context->state, node->id, name);
    if (unready && text_equal(unready->namespace_name, pass->job->namespace_name)) {
        obstacle->detail = xasprintf("its host volume %s is not ready", name);
        obstacle->advice = xasprintf("`orch volume status %.8s` says why.", ID_TEXT(unready->id));
        return;
    }
    obstacle->detail = xasprintf("it has no host volume %s", name);
    obstacle->advice =
        xasprintf("Give a client a host_volume \"%s\", or make one in namespace \"%s\" with `orch volume "
                  "create`.",
                  name, pass->job->namespace_name);
}

static void describe_in_use(Obstacle *obstacle, const NodeEntry *node, const char *name)
{
    const HostVolume *volume = node_volume(node->node, name);
    const Alloc *writer = volume ? find_writer(node, volume->id) : NULL;
    obstacle->detail = writer ? xasprintf("its volume %s is being written by allocation %.8s of job \"%s\"", name,
                                          ID_TEXT(writer->id), writer->job->id)
                              : xasprintf("its volume %s has just got a writer", name);
    obstacle->advice =
        xstrdup("Stop that writer, make another volume of that name on another node, or let both jobs ask "
                "for " ACCESS_MULTI_WRITER ".");
}

static void describe_claim(Obstacle *obstacle, const State *state, const VolumeClaim *claim)
{
    const Volume *volume = state_volume(state, claim->volume_id);
    const Node *home = volume ? state_node(state, volume->node_id) : NULL;
    obstacle->detail = xasprintf("the allocation sticks to the volume %.8s, on %s%s", ID_TEXT(claim->volume_id),
                                 home ? "node " : "a node that is gone", home ? home->name : "");
    obstacle->advice = xasprintf("Make room on that node, or give its data up with `orch volume claim delete %.8s`.",
                                 ID_TEXT(claim->id));
}

static void describe(Obstacle *obstacle, const EvalPass *pass, const NodeEntry *node, VolumeObjection objection,
                     const char *name)
{
    const char *access = volume_request_access(objection.request),
               *attachment = volume_request_attachment(objection.request);
    switch (objection.fault) {
    case VOLUME_SUITS:
    case VOLUME_ABSENT:
        describe_absent(obstacle, pass, node->node, name);
        break;
    case VOLUME_READ_ONLY:
        obstacle->detail = xasprintf("its host volume %s is read-only", name);
        obstacle->advice = xasprintf("Give a client a writable host_volume \"%s\".", name);
        break;
    case VOLUME_LACKS_MODE:
        obstacle->detail = xasprintf("its host volume %s has no capability for %s and %s", name, access, attachment);
        obstacle->advice = xstrdup("Change the group's access_mode, or give the volume that capability.");
        break;
    case VOLUME_IN_USE:
        describe_in_use(obstacle, node, name);
        break;
    case VOLUME_NOT_CLAIMED:
        describe_claim(obstacle, pass->plan_context->state, objection.claim);
        break;
    case VOLUME_KEPT_FOR_SIBLING:
        obstacle->detail = xasprintf("another instance of the group sticks to its volume %s", name);
        obstacle->advice = xasprintf("Make a volume \"%s\" on another node.", name);
        break;
    }
}

Obstacle volume_obstacle(const EvalPass *pass, const NodeEntry *node, VolumeObjection objection, int64_t number,
                         bool detailed)
{
    static const char *const kinds[] = {
        [VOLUME_SUITS] = "suits",
        [VOLUME_ABSENT] = "is not there",
        [VOLUME_READ_ONLY] = "is read-only",
        [VOLUME_LACKS_MODE] = "lacks the access mode",
        [VOLUME_IN_USE] = "is in use, and may have only one writer",
        [VOLUME_NOT_CLAIMED] = "is not the one that it sticks to",
        [VOLUME_KEPT_FOR_SIBLING] = "belongs to another instance",
    };
    AUTO_FREE char *name = volume_request_source(objection.request, number);
    bool passes = objection.fault == VOLUME_IN_USE;
    Obstacle obstacle = {passes ? LASTS_UNTIL_ROOM : LASTS_FOR_GOOD,
                         xasprintf("the host volume %s %s", name, kinds[objection.fault]), .miss = passes ? 0.5 : 1};
    if (detailed)
        describe(&obstacle, pass, node, objection, name);
    return obstacle;
}
