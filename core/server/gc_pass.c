/* Walks the jobs and then the nodes, looking for garbage that is old enough. */
#include "server/gc_pass.h"

#include "state/garbage.h"

/* Rows read in one slice: a few milliseconds. */
enum {
    SLICE_EFFORT = 50000
};

static size_t rows_in(const Collect *command)
{
    return command->jobs.count + command->allocs.count + command->evals.count + command->nodes.count +
           command->deployments.count;
}

static bool is_full(const Collect *command)
{
    return rows_in(command) >= COMMAND_ROWS;
}

/* In steady time. */
#define MODIFIED_NS(state, row) state_steady_time_of(state, (row)->modify_time_ns, (row)->modify_index)

static bool is_older(const GcPass *pass, int64_t time_ns, int64_t threshold_ns)
{
    return pass->now_ns - time_ns >= threshold_ns;
}

static int64_t last_activity_ns(const State *state, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    int64_t last_ns = state_steady_time_of(state, job->submit_time_ns, job->revision);
    VEC_EACH (alloc, &entry->allocs)
        last_ns = MAX(last_ns, MODIFIED_NS(state, alloc));
    VEC_EACH (eval, &entry->evals)
        last_ns = MAX(last_ns, MODIFIED_NS(state, eval));
    return last_ns;
}

static int64_t threshold_for(const GcPass *pass, const Job *job)
{
    const ServerConfig *config = pass->config;
    if (!job)
        return MIN(config->eval_gc_threshold_ns, config->job_gc_threshold_ns);
    return job_is_batch(job) ? config->batch_eval_gc_threshold_ns : config->eval_gc_threshold_ns;
}

/* One that never became healthy is stopped rather than failed, and its logs are wanted just as much. */
static bool is_kept_failure(const GcPass *pass, const JobEntry *entry, const Alloc *alloc)
{
    bool failed = alloc->status == CLIENT_FAILED || (alloc_has_ended(alloc) && alloc->health == HEALTH_BAD);
    if (!failed || pass->forced || !entry->row || !pass->config->failed_gc_max_allocs)
        return false;
    return alloc->ended_index > pass->kept_failures_index &&
           !is_older(pass, alloc->ended_ns, pass->config->failed_gc_threshold_ns);
}

/* Returns whether it has any. */
static bool note_kept_failures(GcPass *pass, const JobEntry *entry)
{
    size_t before = pass->failure_indexes.count;
    VEC_EACH (alloc, &entry->allocs)
        if (is_kept_failure(pass, entry, alloc))
            vec_push(&pass->failure_indexes, alloc->ended_index);
    return pass->failure_indexes.count > before;
}

static void gather_job(GcPass *pass, const State *state, const JobEntry *entry, Collect *command)
{
    const Job *job = job_entry_job(entry);
    bool keeps_failures = note_kept_failures(pass, entry);
    bool whole = !keeps_failures && job_is_garbage(entry) &&
                 (pass->forced || is_older(pass, last_activity_ns(state, entry), pass->config->job_gc_threshold_ns));
    if (whole) {
        JobName *name = records_add_new(&command->jobs, &job_name_type);
        name->namespace_name = xstrdup(entry->namespace_name);
        name->job_id = xstrdup(entry->id);
        name->revision = job->revision;
    }

    int64_t threshold_ns = threshold_for(pass, job);
    AUTO_HASH Hash evals_in_use = {0};
    VEC_EACH (alloc, &entry->allocs) {
        /* Its logs go with it, and whoever waits for the rest of the job will want them. */
        bool hurried = pass->forced && !alloc_fills_slot(alloc, entry->row);
        bool goes = whole || (alloc_is_garbage(alloc, entry, pass->now_ns) && !is_kept_failure(pass, entry, alloc) &&
                              (hurried || is_older(pass, MODIFIED_NS(state, alloc), threshold_ns)));
        if (goes && is_full(command))
            return;
        if (goes)
            vec_push(&command->allocs, alloc->id);
        else
            hash_put(&evals_in_use, &alloc->eval_id, sizeof(Id), alloc);
    }
    VEC_EACH (eval, &entry->evals) {
        bool old = whole || pass->forced || is_older(pass, MODIFIED_NS(state, eval), threshold_ns);
        if (old && eval_is_over(eval) && !hash_get(&evals_in_use, &eval->id, sizeof(Id)) && !is_full(command))
            vec_push(&command->evals, eval->id);
    }
    VEC_EACH (deployment, &entry->deployments) {
        bool old =
            pass->forced || is_older(pass, MODIFIED_NS(state, deployment), pass->config->deployment_gc_threshold_ns);
        if ((whole || (old && deployment_is_garbage(deployment, entry))) && !is_full(command))
            vec_push(&command->deployments, deployment->id);
    }
}

static void gather_jobs(GcPass *pass, const State *state, Collect *command)
{
    TreeCursor cursor;
    const JobEntry *entry = tree_seek(&state->job_entries,
                                      &(JobEntry){.namespace_name = pass->namespace_name, .id = pass->job_id}, &cursor);
    for (size_t effort = 0; entry && effort < SLICE_EFFORT; entry = tree_next(&cursor)) {
        effort += 4 + entry->allocs.count + entry->evals.count;
        size_t failures_before = pass->failure_indexes.count;
        gather_job(pass, state, entry, command);
        /* The next slice begins with this job again, for what did not fit. */
        if (is_full(command)) {
            pass->failure_indexes.count = failures_before;
            break;
        }
    }
    text_set(&pass->namespace_name, entry ? entry->namespace_name : NULL);
    text_set(&pass->job_id, entry ? entry->id : NULL);
    pass->jobs_done = !entry;
}

static void gather_nodes(GcPass *pass, const State *state, Collect *command)
{
    VEC_EACH (entry, &state->node_slots) {
        if (is_full(command))
            return;
        if (entry && node_is_garbage(entry) &&
            (pass->forced ||
             is_older(pass, state_node_status_ns(state, entry->node), pass->config->node_gc_threshold_ns)))
            vec_push(&command->nodes, entry->id);
    }
    pass->done = true;
}

Collect *gc_pass_next(GcPass *pass, const State *state)
{
    AUTO_RECORD Collect *command = record_new(&collect_type);
    if (!pass->jobs_done)
        gather_jobs(pass, state, command);
    if (pass->jobs_done)
        gather_nodes(pass, state, command);
    return rows_in(command) ? TAKE(command) : NULL;
}

static int compare_newest_first(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)b, *(const int64_t *)a);
}

int64_t gc_pass_kept_failures_index(GcPass *pass)
{
    int64_t most = pass->config->failed_gc_max_allocs;
    if ((int64_t)pass->failure_indexes.count <= most)
        return pass->kept_failures_index;
    vec_sort(&pass->failure_indexes, compare_newest_first);
    return pass->failure_indexes.items[most];
}

void gc_pass_free(GcPass *pass)
{
    vec_free(&pass->failure_indexes);
    free(pass->namespace_name);
    free(pass->job_id);
    *pass = (GcPass){0};
}
