/* Modes and single writers. Neither applies to a static volume, which has no id. */
#include "model/fit/volumes.h"

VolumeFault volume_fault(const HostVolume *volume, const VolumeRequest *request, const char *namespace_name)
{
    if (!volume)
        return VOLUME_ABSENT;
    if (!id_is_set(volume->id))
        return volume->read_only && !request->read_only ? VOLUME_READ_ONLY : VOLUME_SUITS;
    if (!text_equal(volume->namespace_name, namespace_name))
        return VOLUME_ABSENT;
    int64_t wanted = volume_mode_bit(volume_request_access(request), volume_request_attachment(request));
    return volume->modes & wanted ? VOLUME_SUITS : VOLUME_LACKS_MODE;
}

VolumeFault node_volume_fault(const Node *node, const VolumeRequest *request, const char *namespace_name)
{
    if (!request->per_alloc)
        return volume_fault(node_volume(node, request->source), request, namespace_name);
    AUTO_FREE char *prefix = xasprintf("%s[", text_or_empty(request->source));
    return node_next_volume(node, prefix, &(size_t){0}) ? VOLUME_SUITS : VOLUME_ABSENT;
}

int64_t volume_writer_key(Id id, VolumeUse use)
{
    return (int64_t)(id_sort_key(id) >> 2 << 1) | (use == VOLUME_USE_SOLE_WRITE);
}

bool volume_is_free(Id id, VolumeUse use, const Ints *writers)
{
    if (use == VOLUME_USE_READ || !id_is_set(id))
        return true;
    if (ints_contain(writers, volume_writer_key(id, VOLUME_USE_SOLE_WRITE)))
        return false;
    return use != VOLUME_USE_SOLE_WRITE || !ints_contain(writers, volume_writer_key(id, VOLUME_USE_WRITE));
}

const VolumeRequest *group_busy_volume(const Group *group, const Node *node, const Ints *writers)
{
    for (size_t at = 0; writers->count && at < group->volumes.count; at++) {
        const VolumeRequest *request = group->volumes.items[at];
        const HostVolume *volume = request->per_alloc ? NULL : node_volume(node, request->source);
        if (volume && !volume_is_free(volume->id, volume_request_use(request), writers))
            return request;
    }
    return NULL;
}

bool allocs_contend_for_volume(const Alloc *a, const Alloc *b)
{
    VEC_EACH (ours, &alloc_assignment(a)->volumes) {
        VEC_EACH (theirs, &alloc_assignment(b)->volumes) {
            int64_t key = volume_writer_key(theirs->volume->id, theirs->use);
            if (theirs->use != VOLUME_USE_READ && !volume_is_free(ours->volume->id, ours->use, &(Ints){&key, 1, 1}))
                return true;
        }
    }
    return false;
}
