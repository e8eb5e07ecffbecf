/* The step that makes an allocation's folders, and removes them when it is collected. */
#include "client/files/folders.h"

#include "client/steps/tables.h"

typedef struct {
    char *dir;
    const Alloc *alloc;
} Folders;

static Error *make(void *data, Call *call)
{
    (void)call;
    const Folders *folders = data;
    return folders_make(folders->dir, alloc_group(folders->alloc));
}

static void folders_free(void *data)
{
    AUTO_FREE Folders *folders = data;
    record_unref(folders->alloc);
    free(folders->dir);
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"set-up", WORK_QUICK, .run = make, .free = folders_free};
    const AllocRunner *runner = context;
    Folders *folders = NEW(Folders);
    *folders = (Folders){xstrdup(runner->dir), record_ref(runner->stored.alloc)};
    return (StepResult){&job, .data = folders};
}

static Error *remove_all(void *dir, Call *call)
{
    (void)call;
    return error_wrap(folders_remove(dir), "a part of an old allocation is left for you to remove");
}

static void on_removed(void *dir, void *context, const Error *error)
{
    (void)dir, (void)error;
    AllocRunner *runner = context;
    runner->stored.progress->folder_removed = true;
    store_put(runner->client->store, &runner->stored, false);
}

static StepResult release(void *context)
{
    static const StepJob job = {"removal", WORK_STOP, .run = remove_all, .finish = on_removed, .free = free};
    const AllocRunner *runner = context;
    if (runner->stored.progress->folder_removed)
        return (StepResult){0};
    return (StepResult){&job, .data = xstrdup(runner->dir)};
}

const RunnerStep folders_step = {
    .is_needed_to_adopt = true,
    .release_time = RELEASE_WHEN_COLLECTED,
    .prepare = prepare,
    .release = release,
};
