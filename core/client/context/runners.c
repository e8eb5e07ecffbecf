/* What any part of the client may ask of a runner. */
#include "client/context/runners.h"

#include "client/context/wall_clock.h"
#include "client/lifecycle/lifecycle.h"

enum {
    PURGE_KILL_TIMEOUT_MS = 1000,
};

void alloc_runner_wake(AllocRunner *runner, bool changed)
{
    runner->changed |= changed;
    if (runner->in_queue.list != &runner->client->awake)
        list_append(&runner->client->awake, &runner->in_queue);
    deferred_schedule(runner->client->advance);
}

void alloc_runner_park(AllocRunner *runner)
{
    if (!runner->in_queue.list)
        list_append(&runner->client->parked, &runner->in_queue);
}

Error *alloc_runner_find_task(const AllocRunner *runner, const char *name, TaskRunner **task)
{
    AUTO_STRINGS Strings names = {0};
    VEC_EACH (candidate, &runner->tasks) {
        if (text_is_empty(name) ? runner->tasks.count == 1 : text_equal(candidate->progress->name, name)) {
            *task = candidate;
            return NULL;
        }
        strings_add(&names, candidate->progress->name);
    }
    AUTO_FREE char *list = strings_join(&names, ", ");
    if (text_is_empty(name))
        return error_new(ERROR_INVALID, "name one of the allocation's tasks: %s", list);
    return error_new(ERROR_INVALID, "the allocation has no task \"%s\"; it has: %s", name, list);
}

bool task_runner_is_running(const TaskRunner *task)
{
    return task->progress->state->phase == TASK_RUNNING && task->driver && task->owner->client->node;
}

Error *task_runner_require_running(const TaskRunner *task)
{
    return task_runner_is_running(task)
               ? NULL
               : error_new(ERROR_INVALID, "the task \"%s\" is not running", task->progress->name);
}

TaskContext task_runner_context(const TaskRunner *runner)
{
    Client *client = runner->owner->client;
    const Task *task = task_runner_task(runner);
    int64_t longest_ns =
        client->purging ? PURGE_KILL_TIMEOUT_MS * MILLISECOND : client->config->client.max_kill_timeout_ns;
    return (TaskContext){
        .now_ns = client_now_ns(client),
        .random = random_next(&client->random),
        .restart = task->restart,
        .runs_to_completion = task_runs_to_completion(runner->owner->stored.alloc->job, task),
        .kill_timeout_ns = MIN(task->kill_timeout_ns, longest_ns),
    };
}

bool alloc_runner_use_turn(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    const Group *group = alloc_group(alloc);
    int64_t most = group->update && !job_is_batch(alloc->job) ? group->update->max_parallel : 0;
    if (!most || (group->count <= most && !job_is_per_node(alloc->job)))
        return true;
    if (runner->turn == TURN_NONE) {
        runner->turn = TURN_WANTED;
        alloc_runner_wake(runner, false);
    }
    return runner->turn == TURN_HELD;
}
