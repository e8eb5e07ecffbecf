/* The step that writes a task's dispatch payload. The file is not synced: each agent writes it anew, which spares every
 * start a wait for the disk. */
#include <unistd.h>

#include "base/os/beneath.h"
#include "base/os/file.h"
#include "client/steps/tables.h"

typedef struct {
    const char *what;
    char *dir, *path; /* the second is relative to the first */
    Buf content;
} TaskFile;

static Error *write_content(const TaskFile *file)
{
    AUTO_CLOSE int fd = -1;
    TRY(beneath_create(file->dir, file->path, 0644, &fd));
    return fd_write_all(fd, file->path, file->content.data, file->content.size);
}

static Error *write_file(void *data, Call *call)
{
    (void)call;
    const TaskFile *file = data;
    return error_wrap(write_content(file), "cannot write %s", file->what);
}

static void task_file_free(void *data)
{
    AUTO_FREE TaskFile *file = data;
    free(file->dir);
    free(file->path);
    buf_free(&file->content);
}

/* Takes `path`, which is relative to the allocation's folder. */
static StepResult writing(const TaskRunner *runner, const char *what, char *path, const void *content, size_t size)
{
    static const StepJob job = {"prepare", WORK_QUICK, .run = write_file, .free = task_file_free};
    TaskFile *file = NEW(TaskFile);
    *file = (TaskFile){what, xstrdup(runner->owner->dir), .path = path};
    buf_add(&file->content, content, size);
    return (StepResult){&job, .data = file};
}

static StepResult prepare_payload(void *context)
{
    const TaskRunner *runner = context;
    const Task *task = task_runner_task(runner);
    const Job *job = runner->owner->stored.alloc->job;
    if (!task->dispatch_payload || text_is_empty(task->dispatch_payload->file) || job->payload.size == 0)
        return (StepResult){0};
    return writing(runner, "the dispatch payload", xasprintf("%s/local/%s", task->name, task->dispatch_payload->file),
                   job->payload.data, job->payload.size);
}

const RunnerStep payload_step = {.shares_worker = true, .prepare = prepare_payload};
