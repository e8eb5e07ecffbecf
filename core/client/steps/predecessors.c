/* The step that keeps an allocation waiting for those that it replaces, preempts or shares a port or a volume with. */
#include "base/os/clock.h"
#include "client/context/allocs.h"
#include "client/steps/tables.h"

static bool delays_start(void *context, TaskProgress *task)
{
    AllocRunner *runner = context;
    const AllocRunner *blocker = runner->prepared ? NULL : allocs_find_blocker(runner->client, runner->stored.alloc);
    if (blocker && !runner->waited) {
        task_add_event(task, clock_unix_ns(), "Task Setup", "Waiting for the allocation %.8s to stop",
                       ID_TEXT(blocker->stored.alloc->id));
        runner->waited = runner->changed = true;
    }
    return blocker != NULL;
}

const RunnerStep predecessors_step = {.delays_start = delays_start};
