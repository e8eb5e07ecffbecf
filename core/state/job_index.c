/* What is derived for each job: its allocations and evaluations, its summary, and its status.
 * The status is never stored, so a job cannot be recorded as dead while it has work to do. */
#include "model/cluster/reschedule.h"
#include "state/batch.h"
#include "state/charges.h"
#include "state/rows.h"

/* A job of this many allocations is worth a short cut, for a few versions at a time. */
enum {
    SHORT_CUT_ALLOCS = 4,
    SHORT_CUTS = 8
};

static JobEntry *job_entry_for(State *state, const char *namespace_name, const char *id)
{
    JobEntry *entry = state_job_entry(state, namespace_name, id);
    if (!entry) {
        entry = NEW(JobEntry);
        entry->namespace_name = xstrdup(namespace_name);
        entry->id = xstrdup(id);
        entry->namespace_entry = namespace_entry_for(state, namespace_name);
        entry->dependents.order = state->job_entries.order;
        tree_put(&state->job_entries, entry);
    }
    return entry;
}

static void forget_revisions(State *state, JobEntry *entry)
{
    VEC_EACH (revision, &entry->revisions)
        hash_remove(&state->job_entries_by_revision, &revision, sizeof revision);
    vec_free(&entry->revisions);
}

static JobEntry *short_cut(const State *state, int64_t revision)
{
    return hash_get(&state->job_entries_by_revision, &revision, sizeof revision);
}

static JobEntry *job_entry_of(State *state, const Alloc *alloc)
{
    JobEntry *entry = short_cut(state, alloc->job_revision);
    if (entry)
        return entry;
    entry = job_entry_for(state, alloc->job->namespace_name, alloc->job->id);
    if (entry->allocs.count < SHORT_CUT_ALLOCS)
        return entry;
    if (entry->revisions.count == SHORT_CUTS)
        forget_revisions(state, entry);
    vec_push(&entry->revisions, alloc->job_revision);
    hash_put(&state->job_entries_by_revision, &alloc->job_revision, sizeof alloc->job_revision, entry);
    return entry;
}

void job_entry_free(JobEntry *entry)
{
    hash_free(&entry->children_by_token);
    tree_free(&entry->dependents);
    quota_use_free(&entry->use);
    vec_free(&entry->revisions);
    vec_free(&entry->allocs);
    vec_free(&entry->evals);
    vec_free(&entry->deployments);
    free(entry->tallies);
    free(entry->namespace_name);
    free(entry->id);
    free(entry);
}

static bool has_children(const JobEntry *entry)
{
    for (size_t status = 0; status < COUNT_OF(entry->children); status++)
        if (entry->children[status])
            return true;
    return false;
}

/* Adds the entry to the sums above it, or takes it out of them. */
static void count_job(State *state, const JobEntry *entry, int64_t sign)
{
    if (entry->status != JOB_UNSUBMITTED)
        state->jobs_by_status[entry->status] += sign;
    if (entry->busy)
        entry->namespace_entry->living_jobs += sign;
    if (entry->parent) {
        entry->parent->children[entry->status] += sign;
        entry->parent->children_by_phase[entry->phase] += sign;
        entry->parent->failed_children += entry->outcome == JOB_FAILED ? sign : 0;
        entry->parent->busy_children += entry->busy ? sign : 0;
        entry->parent->index = state->index;
    }
}

void job_entry_drop_if_empty(State *state, JobEntry *entry)
{
    if (entry->row || entry->allocs.count || entry->evals.count || entry->deployments.count || has_children(entry) ||
        entry->dependents.count)
        return;
    assert(!entry->live && !entry->unended && !entry->use.allocations);
    VEC_EACH (each, &state->observers)
        if (each.observer->job_leaving)
            each.observer->job_leaving(each.context, entry);
    count_job(state, entry, -1);
    forget_revisions(state, entry);
    tree_remove(&state->job_entries, entry);
    job_entry_free(entry);
}

static JobStatus derive_status(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (!job)
        return JOB_UNSUBMITTED;
    if (entry->live || (!job->stop && (job_is_parent(job) || job->kind == JOB_SYSTEM)))
        return JOB_RUNNING;
    if (job->stop)
        return JOB_DEAD;
    if (job->kind == JOB_SYSBATCH)
        return entry->row->closed ? JOB_DEAD : JOB_PENDING;
    /* What follows a step that has failed is not to come, unless an operator resumes it. */
    AUTO_PIPELINE Pipeline pipeline = pipeline_of(job, entry->tallies);
    for (size_t group = 0; group < job->groups.count; group++) {
        const GroupTally *counts = &entry->tallies[group];
        bool retries = counts->retrying && !(job->groups.items[group]->gang && counts->given_up);
        if ((retries || job_entry_queued(entry, group)) && pipeline_awaited(&pipeline, group) < 0)
            return JOB_PENDING;
    }
    return JOB_DEAD;
}

static JobOutcome derive_outcome(const JobEntry *entry, JobStatus status)
{
    const Job *job = job_entry_job(entry);
    if (status != JOB_DEAD || job->stop)
        return status == JOB_DEAD ? JOB_STOPPED : JOB_UNDECIDED;
    for (size_t group = 0; group < job->groups.count; group++) {
        const GroupTally *counts = &entry->tallies[group];
        if (counts->given_up || (job->kind != JOB_SYSBATCH && counts->finished < job->groups.items[group]->count))
            return JOB_FAILED;
    }
    return job_is_batch(job) ? JOB_SUCCEEDED : JOB_UNDECIDED;
}

static ChildPhase derive_phase(const JobEntry *entry, JobStatus status)
{
    if (!entry->parent || entry->unended)
        return entry->parent ? CHILD_RUNNING : CHILD_IDLE;
    for (size_t group = 0; status == JOB_PENDING && group < job_entry_job(entry)->groups.count; group++)
        if (entry->tallies[group].filled)
            return CHILD_BETWEEN_STEPS;
    return CHILD_IDLE;
}

static void refresh(State *state, JobEntry *entry)
{
    entry->index = state->index;
    /* Lists of jobs show the status and summary. */
    state->table_index[TABLE_JOBS] = state->index;
    JobStatus status = derive_status(entry);
    bool busy = status == JOB_PENDING || status == JOB_RUNNING || entry->unended;
    ChildPhase phase = derive_phase(entry, status);
    JobOutcome outcome = derive_outcome(entry, status);
    if (status == entry->status && busy == entry->busy && phase == entry->phase && outcome == entry->outcome)
        return;
    count_job(state, entry, -1);
    entry->status = (uint8_t)status;
    entry->busy = busy;
    entry->phase = (uint8_t)phase;
    entry->outcome = (uint8_t)outcome;
    count_job(state, entry, 1);
}

static void tally(JobEntry *entry, const Alloc *alloc, int64_t group, int64_t sign)
{
    const Job *job = job_entry_job(entry);
    if (group < 0)
        return;
    GroupTally *counts = &entry->tallies[group];
    if (!alloc_has_ended(alloc) || alloc->job_revision >= job->create_index)
        counts->by_status[alloc->status] += sign;
    if (alloc->deployed && alloc->health == HEALTH_UNDECIDED && alloc->job_revision == job->revision &&
        alloc_is_live(alloc) && alloc->status != CLIENT_UNKNOWN)
        counts->unproven += sign;
    if (alloc_fills_slot(alloc, entry->row) && alloc->number < job->groups.items[group]->count) {
        counts->filled += sign;
        if (alloc->status == CLIENT_COMPLETE && job_is_batch(job))
            counts->finished += sign;
        else if (alloc_has_ended(alloc))
            *(alloc_retry_time(alloc, entry->row) == NEVER ? &counts->given_up : &counts->retrying) += sign;
    }
}

static void tally_all(JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    free(entry->tallies);
    entry->tallies = xcalloc(job ? job->groups.count : 0, sizeof(GroupTally));
    if (!job)
        return;
    AUTO_RECORD_INDEX RecordIndex groups = {.list = &job->groups}, ledgers = {.list = &entry->row->ledgers};
    for (size_t at = 0; at < job->groups.count; at++) {
        const Group *group = job->groups.items[at];
        const GroupLedger *ledger = ledger_index_find(&ledgers, group->name);
        entry->tallies[at].by_status[CLIENT_COMPLETE] = ledger->complete;
        entry->tallies[at].by_status[CLIENT_FAILED] = ledger->failed;
        entry->tallies[at].by_status[CLIENT_LOST] = ledger->lost;
        VEC_EACH (number, &ledger->finished_numbers)
            entry->tallies[at].finished += number < group->count;
        entry->tallies[at].filled = entry->tallies[at].finished;
    }
    VEC_EACH (alloc, &entry->allocs)
        tally(entry, alloc, group_index_position(&groups, alloc), 1);
}

static void adopt(State *state, JobEntry *entry, const Job *before, const Job *after)
{
    if (before && entry->parent && !text_is_empty(before->idempotency_token))
        hash_remove_text(&entry->parent->children_by_token, before->idempotency_token);
    JobEntry *former = entry->parent;
    count_job(state, entry, -1);
    entry->parent = !after || text_is_empty(after->parent_id)
                        ? NULL
                        : job_entry_for(state, after->namespace_name, after->parent_id);
    count_job(state, entry, 1);
    if (entry->parent && !text_is_empty(after->idempotency_token))
        hash_put_text(&entry->parent->children_by_token, after->idempotency_token, entry);
    if (former)
        job_entry_drop_if_empty(state, former);
}

static const Strings *awaited_by(const JobRow *row)
{
    static const Strings none;
    return row && !job_row_job(row)->stop ? &row->awaited : &none;
}

static void index_awaited(State *state, JobEntry *entry, const JobRow *before, const JobRow *after)
{
    VEC_EACH (id, awaited_by(before)) {
        JobEntry *awaited = state_job_entry(state, entry->namespace_name, id);
        if (awaited && tree_remove(&awaited->dependents, entry) && awaited != entry)
            job_entry_drop_if_empty(state, awaited);
    }
    VEC_EACH (id, awaited_by(after))
        tree_put(&job_entry_for(state, entry->namespace_name, id)->dependents, entry);
}

void index_job(State *state, Change *change)
{
    const Job *before = job_row_job(change->before), *after = job_row_job(change->after), *job = after ? after : before;
    JobEntry *entry = change->job = job_entry_for(state, job->namespace_name, job->id);
    charge_kept_places(state, entry, -1);
    entry->row = (JobRow *)change->after;
    adopt(state, entry, before, after);
    index_awaited(state, entry, change->before, change->after);
    tally_all(entry);
    charge_kept_places(state, entry, 1);
    refresh(state, entry);
}

static void count_eval(JobEntry *entry, const Eval *eval, int64_t sign)
{
    entry->pending_evals += eval && eval->status == EVAL_PENDING ? sign : 0;
    entry->blocked_evals += eval && eval->status == EVAL_BLOCKED ? sign : 0;
}

void index_eval(State *state, Change *change)
{
    Eval *after = (Eval *)change->after;
    const Eval *before = change->before, *eval = after ? after : before;
    JobEntry *entry = change->job = job_entry_for(state, eval->namespace_name, eval->job_id);
    count_eval(entry, before, -1);
    count_eval(entry, after, 1);
    assert(entry->pending_evals >= 0 && entry->blocked_evals >= 0);
    if (after && after->status == EVAL_DELAYED)
        entry->delayed_eval = after;
    else if (entry->delayed_eval == before)
        entry->delayed_eval = NULL;
    if (!before) {
        vec_push(&entry->evals, after);
    } else {
        size_t at = entry->evals.count - 1;
        while (entry->evals.items[at] != before)
            at--;
        Eval *successor = after ? after : vec_pop(&entry->evals);
        entry->evals.items[at] = successor;
    }
    refresh(state, entry);
}

void index_deployment(State *state, Change *change)
{
    Deployment *after = (Deployment *)change->after;
    const Deployment *before = change->before, *row = after ? after : before;
    JobEntry *entry = change->job =
        short_cut(state, row->job_revision) ?: job_entry_for(state, row->namespace_name, row->job_id);
    size_t at = entry->deployments.count;
    while (before && entry->deployments.items[--at] != before)
        continue;
    if (before)
        vec_remove(&entry->deployments, at);
    if (after)
        vec_push(&entry->deployments, after);
    entry->deployment = NULL;
    VEC_EACH (each, &entry->deployments)
        if (!entry->deployment || each->job_revision > entry->deployment->job_revision)
            entry->deployment = each;
    refresh(state, entry);
}

static void count_alloc(State *state, JobEntry *entry, const Alloc *alloc, int64_t sign, bool same_use)
{
    if (!alloc)
        return;
    tally(entry, alloc, job_find_group(job_entry_job(entry), alloc), sign);
    entry->unended += alloc_has_ended(alloc) ? 0 : sign;
    entry->live += alloc_is_live(alloc) ? sign : 0;
    if (!same_use)
        charge_alloc(state, entry, alloc, sign);
}

void index_alloc_by_job(State *state, Change *change)
{
    const Alloc *before = change->before;
    Alloc *after = (Alloc *)change->after;
    JobEntry *entry = change->job = job_entry_of(state, after ? after : before);
    /* Most changes are reports, which leave what it takes of its quota as it is. */
    bool same_use = before && after && before->job == after->job && before->history == after->history &&
                    !alloc_has_ended(after) && !alloc_has_ended(before);
    count_alloc(state, entry, before, -1, same_use);
    count_alloc(state, entry, after, 1, same_use);
    assert(0 <= entry->live && entry->live <= entry->unended && entry->use.allocations >= 0);
    assert(!before || entry->allocs.items[before->job_slot] == before);
    if (!before) {
        after->job_slot = (uint32_t)entry->allocs.count;
        vec_push(&entry->allocs, after);
    } else {
        Alloc *successor = after ? after : vec_pop(&entry->allocs);
        successor->job_slot = before->job_slot;
        entry->allocs.items[before->job_slot] = successor;
    }
    refresh(state, entry);
}
