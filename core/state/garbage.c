/* Collects garbage, and records on a job what its collected allocations had done. */
#include "state/garbage.h"

#include "state/apply.h"

bool job_is_garbage(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    /* Others wait for it, or its row says which of its children are cancelled. */
    bool is_needed = job && (entry->dependents.count ||
                             (entry->busy_children && (entry->row->cancel_index || entry->row->cancel_pending_index)));
    return job && !is_needed && !entry->busy && !entry->pending_evals && !entry->blocked_evals &&
           (job->stop || job_is_batch(job)) && !job_row_count_tags(entry->row);
}

static bool is_finished_work(const Alloc *alloc, const JobRow *row)
{
    return alloc_fills_slot(alloc, row) && alloc->status == CLIENT_COMPLETE && job_is_batch(alloc->job);
}

/* Until all of a gang have finished, each member may have to run again. */
static bool is_in_unfinished_gang(const Alloc *alloc, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    int64_t group = alloc_group(alloc)->gang ? job_find_group(job, alloc) : -1;
    return group >= 0 && entry->tallies[group].finished < job->groups.items[group]->count;
}

bool alloc_is_garbage(const Alloc *alloc, const JobEntry *entry, int64_t now_ns)
{
    if (!alloc_has_ended(alloc))
        return false;
    if (alloc_fills_slot(alloc, entry->row))
        return is_finished_work(alloc, entry->row) && !is_in_unfinished_gang(alloc, entry);
    /* Until it has a successor, it is the only one that knows when that may start, and how many attempts were made. */
    const AllocHistory *history = alloc_history(alloc);
    const DisconnectStrategy *rules = alloc->status == CLIENT_LOST ? alloc_group(alloc)->disconnect : NULL;
    if (rules && rules->stop_on_client_after_ns && !id_is_set(history->next) &&
        now_ns - alloc->ended_ns < rules->stop_on_client_after_ns)
        return false;
    return !entry->row || alloc->job_revision < entry->row->work_revision || !history->reschedules.count ||
           id_is_set(history->next);
}

/* That of a job's present version stays: without it, that version would be rolled out again. */
bool deployment_is_garbage(const Deployment *deployment, const JobEntry *entry)
{
    return !entry->row || deployment->job_revision != job_entry_job(entry)->revision;
}

bool node_is_garbage(const NodeEntry *entry)
{
    if (!entry->node || entry->node->status != NODE_DOWN)
        return false;
    VEC_EACH (alloc, &entry->allocs)
        if (!alloc_has_ended(alloc))
            return false;
    return true;
}

static void collect_job(State *state, const JobName *name)
{
    const JobEntry *entry = state_job_entry(state, name->namespace_name, name->job_id);
    if (!entry || !job_is_garbage(entry) || job_entry_job(entry)->revision != name->revision)
        return;
    if (entry->parent && entry->parent->row) {
        JobRow *parent = record_clone(entry->parent->row);
        parent->collected_children++;
        state_put(state, TABLE_JOBS, parent);
    }
    remove_job(state, entry->row);
}

static void record_on_job(JobRow *row, const Alloc *alloc)
{
    const Job *job = job_row_job(row);
    if (job_find_group(job, alloc) < 0 || alloc->job_revision < job->create_index)
        return;
    GroupLedger *ledger = job_row_edit_ledger(row, alloc_group(alloc)->name);
    ++*(alloc->status == CLIENT_COMPLETE ? &ledger->complete
        : alloc->status == CLIENT_FAILED ? &ledger->failed
                                         : &ledger->lost);
    if (!is_finished_work(alloc, row))
        return;
    if (job_is_per_node(job))
        vec_push(&ledger->finished_nodes, alloc->node_id);
    else
        ints_insert(&ledger->finished_numbers, alloc->number);
}

/* The collector lists each job's allocations together, so a job's row is written once for all of them. */
static void collect_allocs(State *state, const Ids *ids)
{
    const JobEntry *owner = NULL;
    JobRow *row = NULL;
    VEC_EACH (id, ids) {
        const Alloc *alloc = state_alloc(state, id);
        const JobEntry *entry = alloc ? state_job_of(state, alloc) : NULL;
        if (!alloc || !alloc_is_garbage(alloc, entry, state_steady_ns(state)))
            continue;
        if (row && entry != owner)
            state_put(state, TABLE_JOBS, TAKE(row));
        owner = entry;
        row = row ? row : record_clone(entry->row);
        if (row)
            record_on_job(row, alloc);
        state_remove(state, TABLE_ALLOCS, alloc);
    }
    if (row)
        state_put(state, TABLE_JOBS, row);
}

Error *apply_collect(State *state, Collect *command, Outcome *outcome)
{
    (void)outcome;
    VEC_EACH (name, &command->jobs)
        collect_job(state, name);
    collect_allocs(state, &command->allocs);
    VEC_EACH (id, &command->evals) {
        const Eval *eval = state_eval(state, id);
        if (eval && eval_is_over(eval))
            state_remove(state, TABLE_EVALS, eval);
    }
    VEC_EACH (id, &command->deployments) {
        const Deployment *row = state_deployment(state, id);
        if (row && deployment_is_garbage(row, state_job_entry(state, row->namespace_name, row->job_id)))
            state_remove(state, TABLE_DEPLOYMENTS, row);
    }
    VEC_EACH (id, &command->nodes) {
        const NodeEntry *entry = state_node_entry(state, id);
        if (entry && node_is_garbage(entry))
            state_remove(state, TABLE_NODES, entry->node);
    }
    return NULL;
}
