/* Whether an allocation has come up well. */
#include "client/lifecycle/health.h"

#include "client/lifecycle/lifecycle.h"

typedef struct {
    const char *method; /* NULL if nothing is to be judged */
    int64_t min_healthy_ns, deadline_ns;
} Policy;

static Policy policy_of(const Alloc *alloc, bool is_of_restart)
{
    static const Policy usual = {"checks", 10 * SECOND, 5 * MINUTE};
    const UpdateStrategy *update = alloc_group(alloc)->update;
    const MigrateStrategy *migrate = alloc_group(alloc)->migrate;
    if (job_is_batch(alloc->job))
        return (Policy){0};
    if (alloc->deployed || is_of_restart)
        return update ? (Policy){update->health_check, update->min_healthy_time_ns, update->healthy_deadline_ns}
                      : usual;
    if (alloc->job->kind != JOB_SERVICE || !id_is_set(alloc_history(alloc)->previous))
        return (Policy){0};
    return migrate ? (Policy){migrate->health_check, migrate->min_healthy_time_ns, migrate->healthy_deadline_ns}
                   : usual;
}

bool health_is_wanted(const Alloc *alloc, const AllocProgress *progress)
{
    const char *method = policy_of(alloc, false).method;
    return method && !text_equal(method, "manual") && !progress->stop_ns &&
           (progress->health == HEALTH_UNDECIDED || progress->health_revision != alloc->job_revision);
}

/* Since when a task has been as it should be, or 0 if it is not. One that prepares has to finish, and one that follows
 * the start may. */
static int64_t steady_since_ns(const Job *job, const Task *task, const TaskProgress *progress)
{
    bool is_brief = task_runs_to_completion(job, task);
    if (is_brief && progress->stage == STAGE_DEAD)
        return progress->state->started_ns;
    if (is_brief && task_role(task) == ROLE_PRESTART)
        return 0;
    return progress->stage == STAGE_RUNNING ? progress->state->started_ns : 0;
}

HealthVerdict health_judge(const Alloc *alloc, const AllocProgress *progress, const HealthContext *context)
{
    Policy policy = policy_of(alloc, context->is_of_restart);
    int64_t since_ns = context->began_ns;
    size_t newest = 0, unsteady = SIZE_MAX;
    for (size_t at = 0; at < progress->tasks.count; at++) {
        const TaskProgress *each = progress->tasks.items[at];
        const Task *task = records_find(&alloc_group(alloc)->tasks, each->name);
        if (each->state->failed)
            return (HealthVerdict){HEALTH_BAD, .task = at, .reason = xstrdup("The task has failed")};
        if (task_role(task) == ROLE_POSTSTOP)
            continue;
        int64_t steady_ns = steady_since_ns(alloc->job, task, each);
        if (!steady_ns && (unsteady == SIZE_MAX || progress->tasks.items[unsteady]->stage == STAGE_WAITING))
            unsteady = at;
        if (each->state->started_ns > progress->tasks.items[newest]->state->started_ns)
            newest = at;
        since_ns = MAX(since_ns, steady_ns);
    }

    bool by_checks = text_equal(policy.method, "checks");
    const char *failing_check = by_checks ? context->failing_check : NULL;
    if (context->unregistered_service)
        return (HealthVerdict){
            HEALTH_BAD, .reason = xasprintf("The service \"%s\" cannot be registered", context->unregistered_service)};
    if (by_checks)
        since_ns = MAX(since_ns, context->checks_passing_ns);
    int64_t deadline_ns = saturating_add(context->began_ns, policy.deadline_ns);
    int64_t good_ns =
        unsteady != SIZE_MAX || failing_check ? INT64_MAX : saturating_add(since_ns, policy.min_healthy_ns);
    if (good_ns <= context->now_ns)
        return (HealthVerdict){.health = HEALTH_GOOD};
    if (context->now_ns < deadline_ns)
        return (HealthVerdict){HEALTH_UNDECIDED, .next_ns = MIN(good_ns, deadline_ns)};

    ShortText deadline = duration_format(policy.deadline_ns);
    HealthVerdict verdict = {HEALTH_BAD, .task = unsteady == SIZE_MAX ? newest : unsteady};
    if (unsteady != SIZE_MAX)
        verdict.reason = xasprintf("The task is not running at the healthy_deadline of %s", deadline.text);
    else if (failing_check)
        verdict.reason =
            xasprintf("The check \"%s\" does not pass at the healthy_deadline of %s", failing_check, deadline.text);
    else
        verdict.reason = xasprintf("It has not been well for the min_healthy_time of %s at the healthy_deadline of %s",
                                   duration_format(policy.min_healthy_ns).text, deadline.text);
    return verdict;
}
