/* Fills one piece of the reply to a pull. */
#include "server/pull_jobs.h"

#include "model/record/record_wire.h"

/* A node's jobs may together be larger than a message. */
enum {
    PIECE_ALLOCS = 5000,
    PIECE_BYTES = 2 << 20,
    MOST_PACKED_BYTES = 16 << 20,
};

void packed_jobs_free(PackedJobs *packed)
{
    HASH_EACH (slot, &packed->by_key)
        record_unref(slot->value);
    hash_free(&packed->by_key);
    packed->bytes = 0;
}

/* Without an excerpt, it has all of its groups. */
static PackedJob *pack(const Job *job, const Ints *excerpt)
{
    AUTO_VEC VEC(Group *) groups = {0};
    Job view = *job; /* It owns nothing. */
    if (excerpt) {
        VEC_EACH (position, excerpt)
            vec_push(&groups, job->groups.items[position]);
        view.groups.items = groups.items;
        view.groups.count = groups.count;
    }
    PackedJob *packed = record_new(&packed_job_type);
    packed->revision = job->revision;
    record_pack(&packed->bytes, &view);
    return packed;
}

static PackedJob *packed_job(PackedJobs *known, const Job *job, const Ints *excerpt)
{
    AUTO_BUF Buf key = {0};
    buf_add(&key, &job->revision, sizeof job->revision);
    if (excerpt)
        buf_add(&key, excerpt->items, excerpt->count * vec_item_size(excerpt));
    PackedJob *packed = hash_get(&known->by_key, key.data, key.size);
    if (packed)
        return record_ref(packed);
    if (known->bytes > MOST_PACKED_BYTES)
        packed_jobs_free(known);
    packed = pack(job, excerpt);
    known->bytes += packed->bytes.capacity;
    hash_put(&known->by_key, key.data, key.size, packed);
    return record_ref(packed);
}

/* By the revision of each job that has several groups: its excerpt, which is the sorted positions of those in use. */
static Hash find_excerpts(Alloc *const *allocs, size_t count)
{
    Hash excerpts = {0};
    for (size_t at = 0; at < count; at++) {
        const Alloc *alloc = allocs[at];
        if (alloc->job->groups.count == 1)
            continue;
        Ints *groups = hash_get(&excerpts, &alloc->job_revision, sizeof alloc->job_revision);
        if (!groups)
            hash_put(&excerpts, &alloc->job_revision, sizeof alloc->job_revision, groups = NEW(Ints));
        if (!ints_contain(groups, alloc->group))
            ints_insert(groups, alloc->group);
    }
    return excerpts;
}

static void excerpts_free(Hash *excerpts)
{
    HASH_EACH (slot, excerpts) {
        vec_free((Ints *)slot->value);
        free(slot->value);
    }
    hash_free(excerpts);
}

/* It has no report, and names its group by the position in the excerpt, if there is one. */
static Alloc *alloc_as_sent(const Alloc *alloc, const Ints *excerpt)
{
    if (!alloc->report && !excerpt)
        return record_ref(alloc);
    Alloc *sent = record_clone(alloc);
    record_replace(&sent->report, NULL);
    if (excerpt)
        sent->group = (int64_t)ints_first_not_below(excerpt, alloc->group);
    return sent;
}

void pull_reply_fill(PullReply *reply, const Allocs *due, PackedJobs *packed)
{
    size_t count = MIN(due->count, PIECE_ALLOCS), job_bytes = 0;
    CLEANUP(excerpts_free) Hash excerpts = find_excerpts(due->items, count);
    AUTO_VEC Ints sent_revisions = {0};
    for (size_t at = 0; at < count && job_bytes < PIECE_BYTES; at++) {
        const Alloc *alloc = due->items[at];
        const Ints *excerpt = hash_get(&excerpts, &alloc->job_revision, sizeof alloc->job_revision);
        vec_push(&reply->allocs, alloc_as_sent(alloc, excerpt));
        if (ints_contain(&sent_revisions, alloc->job_revision))
            continue;
        ints_insert(&sent_revisions, alloc->job_revision);
        vec_push(&reply->jobs, packed_job(packed, alloc->job, excerpt));
        job_bytes += vec_last(&reply->jobs)->bytes.size;
    }
    reply->more = reply->allocs.count < due->count;
}
