/* The step that fails a task whose configuration does not suit its driver, before its artifacts are downloaded. Every
 * task's is checked again as it starts. */
#include "client/environment/task_spec.h"
#include "client/steps/tables.h"

static StepResult prepare(void *runner)
{
    const Task *task = task_runner_task(runner);
    /* The configuration may use what templates set, and those may come from the artifacts. */
    if (task->artifacts.count == 0 || task->templates.count > 0)
        return (StepResult){0};
    TaskSpec *spec = NULL;
    Error *error = task_spec_new(runner, &spec);
    task_spec_free(spec);
    return (StepResult){.error = error};
}

const RunnerStep config_check_step = {.failure_event = "Failed Validation", .prepare = prepare};
