/* The step that has a task's templates rendered before each start, and kept up to date until it is dead. */
#include "client/templates/templates.h"

#include "client/steps/tables.h"

static StepResult prepare(void *runner)
{
    bool ready;
    Error *error = templates_prepare(runner, &ready);
    return (StepResult){.waits = !error && !ready, .error = error};
}

static void advance(void *runner)
{
    templates_advance(runner);
}

static StepResult release(void *context)
{
    const TaskRunner *runner = context;
    return (StepResult){.waits = runner->templates != NULL};
}

static void free_templates(void *context)
{
    TaskRunner *runner = context;
    templates_free(runner->templates);
}

const RunnerStep templates_step = {
    .failure_event = "Template Failure",
    .is_rechecked = true,
    .prepare = prepare,
    .advance = advance,
    .release = release,
    .free = free_templates,
};
