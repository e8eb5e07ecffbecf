/* The step that takes over the sticky disk of a predecessor on this node. */
#include "client/context/allocs.h"
#include "client/files/folders.h"
#include "client/steps/tables.h"

typedef struct {
    char *dir, *previous_dir;
    const Alloc *alloc;
} DiskMove;

static Error *move(void *data, Call *call)
{
    (void)call;
    const DiskMove *disk = data;
    return folders_inherit(disk->dir, disk->previous_dir, alloc_group(disk->alloc));
}

static void disk_move_free(void *data)
{
    AUTO_FREE DiskMove *disk = data;
    record_unref(disk->alloc);
    free(disk->dir);
    free(disk->previous_dir);
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"set-up", WORK_QUICK, .run = move, .free = disk_move_free};
    const AllocRunner *runner = context, *previous = allocs_disk_predecessor(runner->client, runner->stored.alloc);
    if (!previous || !previous->settled)
        return (StepResult){0};
    DiskMove *disk = NEW(DiskMove);
    *disk = (DiskMove){xstrdup(runner->dir), xstrdup(previous->dir), record_ref(runner->stored.alloc)};
    return (StepResult){&job, .data = disk};
}

const RunnerStep sticky_disk_step = {.shares_worker = true, .prepare = prepare};
