/* The step that fetches a migrating disk from the node that had the allocation's predecessor, by way of the servers.
 * The disk is written beside the allocation's folders, and moved into place once it is whole. */
#include "api/acl/secrets.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/sync.h"
#include "client/context/allocs.h"
#include "client/files/disk_stream.h"
#include "client/files/folders.h"
#include "client/steps/tables.h"
#include "net/http/transport.h"

enum {
    RETRY_MS = 250,
    /* For how long the other node may fail, or not have heard of the stop. Its tasks may take their time to end. */
    IDLE_TIMEOUT_MS = 60000,
    /* A live node takes less to read a piece. */
    SILENCE_MS = 60000,
    STILL_STOPPING = 409,
};

typedef struct {
    AllocRunner *runner;
    Exchange *exchange;
    Deferred *output_ready;
    Alarm *alarm; /* for the next try or, while there is an exchange, for its silence */
    int64_t give_up_ns, breaks;
    bool is_working;

    /* The worker's while it is working. */
    Work work;
    const Alloc *alloc;
    char *dir, *staging;
    DiskWriter *writer;
    Buf input;
    bool is_whole;
    Error *failure; /* once it is given up */
} DiskMigration;

/* NULL unless the disk is on its way. */
static DiskMigration **migration_slot(const AllocRunner *runner)
{
    return (DiskMigration **)step_walk_state(runner->steps, &disk_migration_step);
}

static DiskMigration *disk_migration_of(Work *work)
{
    return CONTAINER_OF(work, DiskMigration, work);
}

static void disk_migration_free(void *runner)
{
    DiskMigration *migration = TAKE(*migration_slot(runner));
    if (!migration)
        return;
    exchange_detach(migration->exchange);
    deferred_free(migration->output_ready);
    alarm_free(migration->alarm);
    if (migration->is_working) /* Its thread is stuck on the disk. */
        return;
    record_unref(migration->alloc);
    disk_writer_free(migration->writer);
    buf_free(&migration->input);
    error_free(migration->failure);
    free(migration->dir);
    free(migration->staging);
    free(migration);
}

static void add_event_to_all(AllocRunner *runner, const char *type, const char *message)
{
    VEC_EACH (task, &runner->stored.progress->tasks)
        task_add_event(task, clock_unix_ns(), type, "%s", message);
    alloc_runner_wake(runner, true);
}

/* Synced before it is moved, since a later try leaves alone what it finds in place. */
static Error *install(const DiskMigration *migration)
{
    TRY(sync_tree(migration->staging, ""));
    return folders_inherit(migration->dir, migration->staging, alloc_group(migration->alloc));
}

static Error *run_conclude(Work *work)
{
    DiskMigration *migration = disk_migration_of(work);
    if (!migration->failure)
        migration->failure = install(migration);
    return folders_remove(migration->staging);
}

static void on_concluded(Work *work, Error *result)
{
    DiskMigration *migration = disk_migration_of(work);
    AllocRunner *runner = migration->runner;
    error_free(result); /* What is left goes with the allocation's folder. */
    migration->is_working = false;
    if (runner->client->halted)
        return;
    IdText from = id_format(alloc_history(migration->alloc)->previous);
    AUTO_FREE char *message = migration->failure ? xasprintf("The data of the allocation %.8s stays behind: %s",
                                                             from.text, migration->failure->message)
                                                 : xasprintf("The data of the allocation %.8s has arrived", from.text);
    add_event_to_all(runner, migration->failure ? "Disk Not Migrated" : "Task Setup", message);
    runner->stored.progress->disk_settled = true;
    disk_migration_free(runner);
}

static void submit(DiskMigration *migration, const WorkKind *kind)
{
    migration->is_working = true;
    alarm_clear(migration->alarm);
    workers_submit(migration->runner->client->workers, &migration->work, kind, NULL);
}

/* Takes the error, if there is one. */
static void conclude(DiskMigration *migration, Error *failure)
{
    static const WorkKind kind = {"migration", WORK_SESSION, 0, run_conclude, on_concluded, NULL};
    exchange_detach(TAKE(migration->exchange));
    migration->failure = failure;
    submit(migration, &kind);
}

static void try_again(DiskMigration *migration, Error *failure)
{
    exchange_detach(TAKE(migration->exchange));
    if (clock_monotonic_ns() >= migration->give_up_ns) {
        conclude(migration, failure);
        return;
    }
    error_free(failure);
    disk_writer_free(TAKE(migration->writer));
    buf_free(&migration->input);
    alarm_set(migration->alarm, RETRY_MS);
}

static void renew_timeout(DiskMigration *migration)
{
    migration->give_up_ns = clock_monotonic_ns() + IDLE_TIMEOUT_MS * MILLISECOND;
}

static Error *run_write(Work *work)
{
    DiskMigration *migration = disk_migration_of(work);
    if (!migration->writer) {
        TRY(folders_make(migration->dir, alloc_group(migration->alloc)));
        TRY(folders_remove(migration->staging));
        TRY(folder_make(migration->staging, 0700));
        migration->writer = disk_writer_new(migration->staging);
    }
    return disk_writer_write(migration->writer, &migration->input, &migration->is_whole);
}

static void on_written(Work *work, Error *error)
{
    DiskMigration *migration = disk_migration_of(work);
    migration->is_working = false;
    if (migration->runner->client->halted)
        error_free(error);
    else if (error || migration->is_whole)
        conclude(migration, error);
    else
        deferred_schedule(migration->output_ready);
}

static void take_refusal(DiskMigration *migration, const char *text)
{
    const Exchange *exchange = migration->exchange;
    Error *error = error_new(ERROR_FAILED, "%.500s", text);
    bool is_final = exchange->status == 404 || exchange->status == 500;
    VEC_EACH (header, &exchange->answer_headers)
        is_final |= text_equal(header.key, NODE_DOWN_HEADER);
    if (exchange->status == STILL_STOPPING)
        renew_timeout(migration);
    (is_final ? conclude : try_again)(migration, error);
}

static void on_output(void *context)
{
    static const WorkKind kind = {"migration", WORK_SESSION, 0, run_write, on_written, NULL};
    DiskMigration *migration = context;
    Exchange *exchange = migration->exchange;
    if (migration->is_working)
        return;
    if (migration->runner->stored.progress->stop_ns) {
        conclude(migration, error_new(ERROR_CANCELED, "this allocation was stopped"));
        return;
    }
    if (!exchange)
        return;
    size_t size;
    const char *data = exchange_output(exchange, &size);
    if (exchange->status == 200 && size) {
        buf_add(&migration->input, data, size);
        exchange_consume(exchange, size);
        submit(migration, &kind);
    } else if (!exchange->ended) {
        alarm_set(migration->alarm, SILENCE_MS);
    } else if (exchange->status == 200 || exchange->aborted) {
        if (!migration->breaks++)
            renew_timeout(migration);
        try_again(migration, error_new(ERROR_FAILED, "the other node broke the transfer off"));
    } else {
        take_refusal(migration, data);
    }
}

static void forward(void *context, Exchange *exchange)
{
    const DiskMigration *migration = context;
    Client *client = migration->runner->client;
    AUTO_FREE char *token = workload_token_make(client->identity.secret, migration->alloc->id, "");
    exchange_add_request_header(exchange, TOKEN_HEADER, token);
    tunnel_forward(client->tunnel, exchange);
}

static void on_alarm(void *context)
{
    DiskMigration *migration = context;
    if (migration->exchange) {
        try_again(migration, error_new(ERROR_TIMEOUT, "the other node has fallen silent"));
        return;
    }
    AUTO_FREE char *target =
        xasprintf("/v1/client/allocation/%s/disk", ID_TEXT(alloc_history(migration->alloc)->previous));
    migration->exchange = exchange_ask(target, forward, migration, migration->output_ready);
    alarm_set(migration->alarm, SILENCE_MS);
}

/* The first call sends for the disk. A task event says when it has come or been given up. */
static bool delays_start(void *context, TaskProgress *task)
{
    (void)task;
    AllocRunner *runner = context;
    const Alloc *alloc = runner->stored.alloc;
    AllocProgress *progress = runner->stored.progress;
    Id previous = alloc_history(alloc)->previous;
    if (*migration_slot(runner))
        return true;
    /* Decided once, since a predecessor on this node may be forgotten later, and an update may set `migrate`. */
    progress->disk_settled |=
        !alloc_group(alloc)->disk->migrate || !id_is_set(previous) || allocs_find(runner->client, previous);
    if (progress->disk_settled)
        return false;
    DiskMigration *migration = *migration_slot(runner) = NEW(DiskMigration);
    *migration = (DiskMigration){.runner = runner,
                                 .output_ready = deferred_new(runner->client->loop, on_output, migration),
                                 .alarm = alarm_new(runner->client->loop, on_alarm, migration),
                                 .alloc = record_ref(alloc),
                                 .dir = xstrdup(runner->dir),
                                 .staging = xasprintf("%s/.migrating", runner->dir)};
    renew_timeout(migration);
    alarm_set(migration->alarm, 0);
    AUTO_FREE char *message = xasprintf("Waiting for the data of the allocation %.8s", ID_TEXT(previous));
    add_event_to_all(runner, "Task Setup", message);
    return true;
}

static void advance(void *context)
{
    const AllocRunner *runner = context;
    if (runner->stored.progress->stop_ns && *migration_slot(runner)) /* on_output gives it up */
        deferred_schedule((*migration_slot(runner))->output_ready);
}

static StepResult release(void *runner)
{
    return (StepResult){.waits = *migration_slot(runner) != NULL};
}

const RunnerStep disk_migration_step = {
    .delays_start = delays_start,
    .advance = advance,
    .release = release,
    .free = disk_migration_free,
};
