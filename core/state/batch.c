/* Derives what batch work waits for. */
#include "state/batch.h"

enum {
    UNJUDGED,
    NOT_DONE,
    DONE
};

Pipeline pipeline_of(const Job *job, const GroupTally *tallies)
{
    return (Pipeline){job, tallies, .groups.list = job ? &job->groups : NULL};
}

void pipeline_free(Pipeline *pipeline)
{
    record_index_free(&pipeline->groups);
    free(pipeline->verdicts);
}

static bool is_done(Pipeline *pipeline, size_t group)
{
    int64_t count = pipeline->job->groups.items[group]->count;
    if (count)
        return pipeline->tallies && pipeline->tallies[group].finished >= count;
    pipeline->verdicts = pipeline->verdicts ?: xcalloc(pipeline->job->groups.count, 1);
    if (pipeline->verdicts[group] == UNJUDGED) {
        pipeline->verdicts[group] = NOT_DONE;
        pipeline->verdicts[group] = pipeline_awaited(pipeline, group) < 0 ? DONE : NOT_DONE;
    }
    return pipeline->verdicts[group] == DONE;
}

int64_t pipeline_awaited(Pipeline *pipeline, size_t group)
{
    VEC_EACH (name, &pipeline->job->groups.items[group]->after) {
        int64_t earlier = record_index_position(&pipeline->groups, name);
        if (earlier >= 0 && !is_done(pipeline, (size_t)earlier))
            return earlier;
    }
    return -1;
}

/* The names in a row's `after` that it no longer awaits. */
static Hash satisfied_in(const JobRow *row)
{
    Hash names = {0};
    if (!row)
        return names;
    VEC_EACH (name, &job_row_job(row)->after)
        hash_put_text(&names, name, name);
    VEC_EACH (name, &row->awaited)
        hash_remove_text(&names, name);
    return names;
}

/* Whether the job of this name awaits `target`, directly or not. */
static bool leads_to(const State *state, const JobEntry *target, const char *id, Hash *seen)
{
    AUTO_VEC VEC(const char *) open = {0};
    vec_push(&open, id);
    while (open.count) {
        const JobEntry *entry = state_job_entry(state, target->namespace_name, vec_pop(&open));
        if (entry == target)
            return true;
        if (entry && entry->row && !hash_put_text(seen, entry->id, seen))
            VEC_EACH (name, &entry->row->awaited)
                vec_push(&open, name);
    }
    return false;
}

Error *state_check_after(const State *state, const char *namespace_name, const char *id, const Strings *after,
                         const JobRow *earlier)
{
    const JobEntry *own = after->count ? state_job_entry(state, namespace_name, id) : NULL;
    AUTO_HASH Hash satisfied = satisfied_in(after->count ? earlier : NULL), seen = {0};
    VEC_EACH (name, after) {
        const Job *other = job_entry_job(state_job_entry(state, namespace_name, name));
        if (!other && hash_get_text(&satisfied, name))
            continue;
        if (!other)
            return error_new(ERROR_INVALID, "after: namespace \"%s\" has no job \"%s\"; submit that one first",
                             namespace_name, name);
        if (job_is_parent(other))
            return error_new(ERROR_INVALID,
                             "after: job \"%s\" is periodic or parameterized, and so never finishes; name its children",
                             name);
        if (other->kind != JOB_BATCH)
            return error_new(ERROR_INVALID, "after: \"%s\" is a %s job, and only a batch job can be waited for", name,
                             job_kind_names[other->kind]);
        if (own && own->dependents.count && leads_to(state, own, name, &seen))
            return error_new(ERROR_INVALID,
                             "after: job \"%s\" waits for \"%s\", so they would wait for each other in a circle", name,
                             id);
    }
    return NULL;
}

/* A job that was purged may have come back as a sysbatch job, whose success lasts only until a node joins. */
static bool has_succeeded(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    return job && job->kind == JOB_BATCH && entry->outcome == JOB_SUCCEEDED;
}

void job_row_set_awaited(const State *state, JobRow *row, const JobRow *earlier)
{
    const Job *job = job_row_job(row);
    AUTO_HASH Hash satisfied = satisfied_in(job->after.count ? earlier : NULL);
    strings_free(&row->awaited);
    VEC_EACH (name, &job->after) {
        const JobEntry *other = state_job_entry(state, job->namespace_name, name);
        if (job_entry_job(other) ? !has_succeeded(other) : !hash_get_text(&satisfied, name))
            strings_add(&row->awaited, name);
    }
}

bool state_job_has_succeeded(const State *state, const char *namespace_name, const char *id)
{
    return has_succeeded(state_job_entry(state, namespace_name, id));
}

const char *job_entry_awaited(const State *state, const JobEntry *entry)
{
    for (size_t at = 0; entry->row && at < entry->row->awaited.count; at++)
        if (!state_job_has_succeeded(state, entry->namespace_name, entry->row->awaited.items[at]))
            return entry->row->awaited.items[at];
    return NULL;
}

int64_t job_entry_cap(const JobEntry *entry)
{
    /* The parent's present version counts, so that the cap of a running sweep can be changed. */
    const Job *job = entry->parent ? job_entry_job(entry->parent) ?: job_entry_job(entry) : NULL;
    return job && job->parameterized ? job->parameterized->max_running : 0;
}

bool job_entry_is_capped(const JobEntry *entry, int64_t starting)
{
    int64_t cap = entry->phase == CHILD_RUNNING ? 0 : job_entry_cap(entry);
    if (!cap)
        return false;
    const int64_t *siblings = entry->parent->children_by_phase;
    return siblings[CHILD_RUNNING] + starting + (entry->phase == CHILD_IDLE ? siblings[CHILD_BETWEEN_STEPS] : 0) >= cap;
}

static bool has_started(const JobEntry *entry)
{
    VEC_EACH (ledger, &entry->row->ledgers)
        if (ledger->complete || ledger->failed || ledger->lost)
            return true;
    return entry->allocs.count;
}

bool job_entry_is_cancelled(const JobEntry *entry)
{
    const JobRow *parent = entry->parent ? entry->parent->row : NULL;
    if (!parent || !entry->row || entry->status == JOB_DEAD || job_entry_job(entry)->stop)
        return false;
    /* One that an operator has submitted or resumed since then is wanted. */
    int64_t asked_index = MAX(entry->row->work_revision, entry->row->forced_index);
    return asked_index < parent->cancel_index || (asked_index < parent->cancel_pending_index && !has_started(entry));
}

static JobEntry *if_named_as_child(const JobEntry *parent, JobEntry *entry)
{
    const char *rest =
        entry && text_equal(entry->namespace_name, parent->namespace_name) ? text_after(entry->id, parent->id) : NULL;
    return rest && *rest == '/' ? entry : NULL;
}

JobEntry *children_first(const State *state, const JobEntry *parent, const char *from_id, TreeCursor *cursor)
{
    AUTO_FREE char *id = from_id ? xstrdup(from_id) : xasprintf("%s/", parent->id);
    return if_named_as_child(parent,
                             tree_seek(&state->job_entries, &(JobEntry){parent->namespace_name, .id = id}, cursor));
}

JobEntry *children_next(const JobEntry *parent, TreeCursor *cursor)
{
    return if_named_as_child(parent, tree_next(cursor));
}

bool job_entry_has_cancelled_children(const State *state, const JobEntry *parent)
{
    if (!parent->busy_children || !(parent->row->cancel_index || parent->row->cancel_pending_index))
        return false;
    TreeCursor cursor;
    for (const JobEntry *each = children_first(state, parent, NULL, &cursor); each;
         each = children_next(parent, &cursor))
        if (each->parent == parent && job_entry_is_cancelled(each))
            return true;
    return false;
}
