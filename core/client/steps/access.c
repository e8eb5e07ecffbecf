/* The steps that let tasks' users into the allocation's folder, and that mount and wipe their secrets folders. */
#include "client/environment/task_spec.h"
#include "client/files/folders.h"
#include "client/steps/folder_access.h"
#include "client/steps/tables.h"

static Error *apply(void *access, Call *call)
{
    (void)call;
    return folder_access_apply(access);
}

static void free_access(void *access)
{
    folder_access_free(access);
}

static StepResult prepare_alloc(void *runner)
{
    static const StepJob job = {"set-up", WORK_QUICK, .run = apply, .free = free_access};
    return (StepResult){&job, .data = folder_access_new(runner)};
}

static Error *wipe(void *dir, Call *call)
{
    (void)call;
    return error_wrap(folders_wipe_secrets(dir), "secrets of an allocation that has ended are left for you to remove");
}

static StepResult release_alloc(void *context)
{
    static const StepJob job = {"wiping secrets", WORK_STOP, .run = wipe, .free = free};
    const AllocRunner *runner = context;
    if (alloc_runner_is_collected(runner)) /* Removing the folder wipes them. */
        return (StepResult){0};
    return (StepResult){&job, .data = xstrdup(runner->dir)};
}

const RunnerStep folder_access_step = {
    .shares_worker = true,
    .is_needed_to_adopt = true, /* After a reboot the mounts are gone, and templates wait for them. */
    .release_time = RELEASE_WHEN_SETTLED,
    .prepare = prepare_alloc,
    .release = release_alloc,
};

/* The run and the user that access was last given for. A failure ends that run. */
static char **admitted_of(const TaskRunner *runner)
{
    return (char **)step_walk_state(runner->steps, &task_user_step);
}

static StepResult prepare_task(void *context)
{
    /* Looking a user up may ask a server. */
    static const StepJob job = {"start", WORK_START, 2 * MINUTE, .run = apply, .free = free_access};
    const TaskRunner *runner = context;
    const Task *task = task_runner_task(runner);
    if (!task_user_is_interpolated(task))
        return (StepResult){0};
    AUTO_ENVIRONMENT Environment environment = task_environment(runner, false);
    AUTO_FREE char *user = environment_expand(&environment, task->user);
    AUTO_FREE char *wanted = xasprintf("%s %s", ID_TEXT(runner->progress->run_id), user);
    if (text_equal(wanted, *admitted_of(runner)))
        return (StepResult){0};
    text_set(admitted_of(runner), wanted);
    return (StepResult){&job, .data = folder_access_new(runner->owner)};
}

static void free_task(void *runner)
{
    free(*admitted_of(runner));
}

const RunnerStep task_user_step = {
    .failure_event = "Driver Failure",
    .is_rechecked = true,
    .prepare = prepare_task,
    .free = free_task,
};
