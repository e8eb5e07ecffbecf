/* What dynamic volumes promise, worked out from the rows alone: an allocation gets a volume that is ready, is its
 * namespace's and has its mode; a single writer is alone; and a sticky instance stays with its volume. */
#include "sim/checker.h"

static bool writes(const VolumeRequest *request)
{
    return !request->read_only;
}

static bool writes_alone(const VolumeRequest *request)
{
    return writes(request) && text_equal(request->access_mode, "single-node-single-writer");
}

/* The simulator's groups have one block at most, and only those for dynamic volumes name a mode. */
static const VolumeRequest *request_of(const Group *group)
{
    return group->volumes.count && group->volumes.items[0]->access_mode ? group->volumes.items[0] : NULL;
}

static const Volume *given_to(const Alloc *alloc)
{
    return alloc->assignment && alloc->assignment->volumes.count ? alloc->assignment->volumes.items[0]->volume : NULL;
}

static const Volume *offered(const State *state, const Job *job, const VolumeRequest *request, int64_t number,
                             const Node *node)
{
    AUTO_FREE char *name =
        request->per_alloc ? xasprintf("%s[%lld]", request->source, (long long)number) : xstrdup(request->source);
    TREE_EACH (Volume, volume, &state->tables[TABLE_VOLUMES]) {
        if (!id_equal(volume->node_id, node->id) || !text_equal(volume->name, name) || volume->operation ||
            volume->state != VOLUME_READY || !text_equal(volume->namespace_name, job->namespace_name))
            continue;
        VEC_EACH (capability, &volume->options.capabilities)
            if (text_equal(capability->access_mode, request->access_mode))
                return volume;
    }
    return NULL;
}

static bool has_rival(const State *state, const VolumeRequest *request, Id volume_id, const Alloc *self)
{
    TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS]) {
        const VolumeRequest *theirs = request_of(other->job->groups.items[other->group]);
        if (other == self || !given_to(other) || !id_equal(given_to(other)->id, volume_id) ||
            other->status > CLIENT_UNKNOWN || (other->history && other->history->handed_over))
            continue;
        if (writes(request) && writes(theirs) && (writes_alone(request) || writes_alone(theirs)))
            return true;
    }
    return false;
}

static char *instance_key(const char *namespace_name, const char *job_id, const char *group, int64_t number)
{
    return xasprintf("%s %s %s %lld", namespace_name, job_id, group, (long long)number);
}

/* The volume that the instance last had, unless a user has undone that. */
static const Volume *stuck_to(const Checker *checker, const Job *job, const Group *group, int64_t number)
{
    AUTO_FREE char *key = instance_key(job->namespace_name, job->id, group->name, number);
    return request_of(group)->sticky && !naive_is_per_node(job) ? hash_get_text(&checker->stuck, key) : NULL;
}

bool volumes_suit(const Checker *checker, const Job *job, const Group *group, const Node *node)
{
    const VolumeRequest *request = request_of(group);
    return !request || request->per_alloc || offered(checker->world->state, job, request, 0, node);
}

bool volumes_allow(const Checker *checker, const Job *job, const Group *group, int64_t number, const Node *node,
                   const Alloc *gone)
{
    const State *state = checker->world->state;
    const VolumeRequest *request = request_of(group);
    if (!request)
        return true;
    const Volume *volume = offered(state, job, request, number, node), *own = stuck_to(checker, job, group, number);
    if (!volume || (own && !id_equal(own->id, volume->id)) || has_rival(state, request, volume->id, gone))
        return false;
    for (int64_t sibling = 0; !own && job->kind == JOB_SERVICE && writes_alone(request) && sibling < group->count;
         sibling++) {
        const Volume *theirs = stuck_to(checker, job, group, sibling);
        if (theirs && id_equal(theirs->id, volume->id))
            return false;
    }
    return true;
}

void volumes_check_placement(Checker *checker, const Alloc *alloc, const Node *node)
{
    const Job *job = alloc->job;
    const Group *group = job->groups.items[alloc->group];
    const VolumeRequest *request = request_of(group);
    if (!request)
        return;
    const Volume *volume = offered(checker->world->state, job, request, alloc->number, node);
    if (!volume || !given_to(alloc) || !id_equal(volume->id, given_to(alloc)->id))
        sim_fail("job %s was not given the volume that it asks for", job->id);
    if (has_rival(checker->world->state, request, volume->id, alloc))
        sim_fail("job %s: the volume %s has a single writer, and another", job->id, volume->name);
    const Volume *own = stuck_to(checker, job, group, alloc->number);
    if (own && !id_equal(own->id, volume->id))
        sim_fail("job %s: a sticky instance has left its volume", job->id);
    AUTO_FREE char *key = instance_key(job->namespace_name, job->id, group->name, alloc->number);
    if (request->sticky && !naive_is_per_node(job))
        record_unref(hash_put_text(&checker->stuck, key, record_ref(volume)));
}

void checker_note_unstuck(Checker *checker, const VolumeClaim *claim)
{
    AUTO_FREE char *key = instance_key(claim->namespace_name, claim->job_id, claim->group, claim->number);
    record_unref(hash_remove_text(&checker->stuck, key));
}

/* Forgets the instances whose keys have the prefix, or that have the volume. */
static void unstick(Checker *checker, const char *prefix, Id volume_id)
{
    AUTO_STRINGS Strings keys = {0};
    HASH_EACH (slot, &checker->stuck)
        if (prefix ? text_after(hash_key(slot).bytes, prefix) != NULL
                   : id_equal(((Volume *)slot->value)->id, volume_id))
            strings_add(&keys, hash_key(slot).bytes);
    VEC_EACH (key, &keys)
        record_unref(hash_remove_text(&checker->stuck, key));
}

void volumes_changed(Checker *checker, const Change *change)
{
    if (change->table == TABLE_JOBS && !change->after) {
        AUTO_FREE char *prefix = xasprintf("%s %s ", change->job->namespace_name, change->job->id);
        unstick(checker, prefix, (Id){{0}});
    }
    if (change->table != TABLE_VOLUMES)
        return;
    const Volume *before = change->before, *after = change->after;
    if (!after)
        unstick(checker, NULL, before->id);
    TREE_EACH (Alloc, alloc, &checker->world->state->tables[TABLE_ALLOCS])
        if ((!after || after->operation) && before && given_to(alloc) && id_equal(given_to(alloc)->id, before->id) &&
            alloc->status <= CLIENT_UNKNOWN)
            sim_fail("the volume %s is changed or deleted while job %s uses it", before->name, alloc->job->id);
}

void volume_checker_free(Checker *checker)
{
    unstick(checker, "", (Id){{0}});
    hash_free(&checker->stuck);
}
