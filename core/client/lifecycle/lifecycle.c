/* The order in which a group's tasks start and stop. */
#include "client/lifecycle/lifecycle.h"

#include "client/lifecycle/task_machine.h"

TaskRole task_role(const Task *task)
{
    const char *hook = task->lifecycle ? task->lifecycle->hook : NULL;
    if (text_equal(hook, "prestart"))
        return ROLE_PRESTART;
    if (text_equal(hook, "poststart"))
        return ROLE_POSTSTART;
    return text_equal(hook, "poststop") ? ROLE_POSTSTOP : ROLE_MAIN;
}

bool task_is_sidecar(const Task *task)
{
    return (task_role(task) == ROLE_PRESTART || task_role(task) == ROLE_POSTSTART) && task->lifecycle->sidecar;
}

bool task_runs_to_completion(const Job *job, const Task *task)
{
    return task_role(task) == ROLE_MAIN ? job_is_batch(job) : !task_is_sidecar(task);
}

/* Tasks stop in this order. */
typedef enum {
    RANK_LEADER,
    RANK_WORKER,
    RANK_SIDECAR,
    RANK_POSTSTOP,
} StopRank;

static StopRank stop_rank(const Task *task)
{
    if (task_role(task) == ROLE_POSTSTOP)
        return RANK_POSTSTOP;
    return task->leader ? RANK_LEADER : task_is_sidecar(task) ? RANK_SIDECAR : RANK_WORKER;
}

static const Task *task_of(const Group *group, const TaskProgress *task)
{
    return records_find(&group->tasks, task->name);
}

static bool is_any_alive_below(const Group *group, const AllocProgress *alloc, StopRank rank)
{
    VEC_EACH (other, &alloc->tasks)
        if (other->stage != STAGE_DEAD && stop_rank(task_of(group, other)) < rank)
            return true;
    return false;
}

/* Why the group as a whole is ending, if it is. */
static StopCause group_stop_cause(const Group *group, const AllocProgress *alloc, const char **culprit)
{
    if (alloc->stop_ns)
        return STOP_ALLOC;
    StopCause cause = is_any_alive_below(group, alloc, RANK_SIDECAR) ? STOP_NOT : STOP_MAIN_TASKS_DEAD;
    VEC_EACH (other, &alloc->tasks) {
        if (other->stage != STAGE_DEAD || !(other->state->failed || task_of(group, other)->leader))
            continue;
        *culprit = other->name;
        if (other->state->failed)
            return STOP_SIBLING_FAILED;
        cause = STOP_LEADER_DEAD;
    }
    return cause;
}

bool lifecycle_is_ending(const Group *group, const AllocProgress *alloc)
{
    const char *culprit = NULL;
    return group_stop_cause(group, alloc, &culprit) != STOP_NOT;
}

static bool has_anything_started(const AllocProgress *alloc)
{
    VEC_EACH (task, &alloc->tasks)
        if (task->state->started_ns || task->stage == STAGE_STARTING)
            return true;
    return false;
}

StopCause lifecycle_stop_cause(const Group *group, const AllocProgress *alloc, const TaskProgress *task,
                               const char **culprit)
{
    if (task->stage == STAGE_DEAD || task->intent == INTENT_STOP)
        return STOP_NOT;
    StopRank rank = stop_rank(task_of(group, task));
    if (rank == RANK_POSTSTOP) /* It is there to clean up after a stop, if there is anything to clean up. */
        return alloc->abandoned || alloc->timed_out || (alloc->stop_ns && !has_anything_started(alloc)) ? STOP_ALLOC
                                                                                                        : STOP_NOT;
    return is_any_alive_below(group, alloc, rank) ? STOP_NOT : group_stop_cause(group, alloc, culprit);
}

bool lifecycle_is_restarting(const Group *group, const AllocProgress *alloc)
{
    bool any = false;
    VEC_EACH (task, &alloc->tasks) {
        if (task->state->phase != TASK_RUNNING || task_role(task_of(group, task)) != ROLE_MAIN)
            continue;
        if (!task_is_restarting(task))
            return false;
        any = true;
    }
    return any;
}

bool lifecycle_may_end_for_restart(const Group *group, const AllocProgress *alloc, const TaskProgress *task)
{
    if (task->stage != STAGE_LINGERING || !task_is_restarting(task) || task->deadline_ns)
        return false;
    StopRank rank = stop_rank(task_of(group, task));
    if (rank != RANK_POSTSTOP && lifecycle_is_ending(group, alloc))
        return false; /* It is stopped instead, in its turn. */
    VEC_EACH (other, &alloc->tasks)
        if (other->state->phase == TASK_RUNNING && task_is_restarting(other) && stop_rank(task_of(group, other)) < rank)
            return false;
    return true;
}

/* Whether an earlier task no longer holds back those of the next role. */
static bool has_made_way(const Task *task, const TaskProgress *progress)
{
    if (task_role(task) == ROLE_PRESTART && !task_is_sidecar(task))
        return progress->stage == STAGE_DEAD;
    return progress->state->started_ns && progress->intent != INTENT_RESTART && progress->stage != STAGE_WAITING &&
           progress->stage != STAGE_STARTING;
}

bool lifecycle_may_start(const Group *group, const AllocProgress *alloc, const TaskProgress *task)
{
    TaskRole role = task_role(task_of(group, task));
    if (role == ROLE_POSTSTOP)
        return !is_any_alive_below(group, alloc, RANK_POSTSTOP);
    if (lifecycle_is_ending(group, alloc))
        return false;
    VEC_EACH (other, &alloc->tasks)
        if (task_role(task_of(group, other)) < role && !has_made_way(task_of(group, other), other))
            return false;
    return true;
}

ClientStatus lifecycle_status(const AllocProgress *alloc)
{
    bool alive = false, failed = false, backing_off = false;
    VEC_EACH (task, &alloc->tasks) {
        if (task->state->phase == TASK_RUNNING)
            return CLIENT_RUNNING;
        alive |= task->stage != STAGE_DEAD;
        failed |= task->state->failed;
        backing_off |= task->stage == STAGE_BACKING_OFF;
    }
    if (!alive)
        return failed ? CLIENT_FAILED : CLIENT_COMPLETE;
    /* The moment between one task and the next is not worth a change. */
    return alloc->status == CLIENT_RUNNING && !backing_off ? CLIENT_RUNNING : CLIENT_PENDING;
}
