/* Fetches a migrating disk. It is written beside the allocation's folders, and moved into place once it is whole. */
#include "client/arrival.h"

#include "acl/secrets.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/sync.h"
#include "client/allocs.h"
#include "client/disk_stream.h"
#include "client/folders.h"
#include "http/carrier.h"

enum {
    RETRY_MS = 250,
    /* For how long the other node may fail, or not have heard of the stop. Its tasks may take their time to end. */
    PATIENCE_MS = 60000,
    /* A live node takes less to read a piece. */
    SILENCE_MS = 60000,
    STILL_STOPPING = 409,
};

struct Arrival {
    AllocRunner *runner;
    Exchange *exchange;
    Soon *news;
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
};

static Arrival *arrival_of(Work *work)
{
    return CONTAINER_OF(work, Arrival, work);
}

void arrival_free(Arrival *arrival)
{
    if (!arrival)
        return;
    exchange_detach(arrival->exchange);
    soon_free(arrival->news);
    alarm_free(arrival->alarm);
    if (arrival->is_working) /* Its thread is stuck on the disk. */
        return;
    record_unref(arrival->alloc);
    disk_writer_free(arrival->writer);
    buf_free(&arrival->input);
    error_free(arrival->failure);
    free(arrival->dir);
    free(arrival->staging);
    free(arrival);
}

static void tell(AllocRunner *runner, const char *type, const char *message)
{
    VEC_EACH (task, &runner->stored.progress->tasks)
        task_add_event(task, clock_unix_ns(), type, "%s", message);
    alloc_runner_wake(runner, true);
}

/* Synced before it is moved, since a later try leaves alone what it finds in place. */
static Error *install(const Arrival *arrival)
{
    TRY(sync_tree(arrival->staging, ""));
    return folders_inherit(arrival->dir, arrival->staging, alloc_group(arrival->alloc));
}

static Error *run_conclude(Work *work)
{
    Arrival *arrival = arrival_of(work);
    if (!arrival->failure)
        arrival->failure = install(arrival);
    return folders_remove(arrival->staging);
}

static void on_concluded(Work *work, Error *result)
{
    Arrival *arrival = arrival_of(work);
    AllocRunner *runner = arrival->runner;
    error_free(result); /* What is left goes with the allocation's folder. */
    arrival->is_working = false;
    if (runner->client->halted)
        return;
    IdText from = id_format(alloc_history(arrival->alloc)->previous);
    AUTO_FREE char *message = arrival->failure ? xasprintf("The data of the allocation %.8s stays behind: %s",
                                                           from.text, arrival->failure->message)
                                               : xasprintf("The data of the allocation %.8s has arrived", from.text);
    tell(runner, arrival->failure ? "Disk Not Migrated" : "Task Setup", message);
    runner->stored.progress->disk_settled = true;
    arrival_free(TAKE(runner->arrival));
}

static void submit(Arrival *arrival, const WorkKind *kind)
{
    arrival->is_working = true;
    alarm_clear(arrival->alarm);
    workers_submit(arrival->runner->client->workers, &arrival->work, kind, NULL);
}

/* Takes the error, if there is one. */
static void conclude(Arrival *arrival, Error *failure)
{
    static const WorkKind kind = {"migration", WORK_SESSION, 0, run_conclude, on_concluded, NULL};
    exchange_detach(TAKE(arrival->exchange));
    arrival->failure = failure;
    submit(arrival, &kind);
}

static void try_again(Arrival *arrival, Error *failure)
{
    exchange_detach(TAKE(arrival->exchange));
    if (clock_monotonic_ns() >= arrival->give_up_ns) {
        conclude(arrival, failure);
        return;
    }
    error_free(failure);
    disk_writer_free(TAKE(arrival->writer));
    buf_free(&arrival->input);
    alarm_set(arrival->alarm, RETRY_MS);
}

static void renew_patience(Arrival *arrival)
{
    arrival->give_up_ns = clock_monotonic_ns() + PATIENCE_MS * MILLISECOND;
}

static Error *run_write(Work *work)
{
    Arrival *arrival = arrival_of(work);
    if (!arrival->writer) {
        TRY(folders_make(arrival->dir, alloc_group(arrival->alloc)));
        TRY(folders_remove(arrival->staging));
        TRY(folder_make(arrival->staging, 0700));
        arrival->writer = disk_writer_new(arrival->staging);
    }
    return disk_writer_write(arrival->writer, &arrival->input, &arrival->is_whole);
}

static void on_written(Work *work, Error *error)
{
    Arrival *arrival = arrival_of(work);
    arrival->is_working = false;
    if (arrival->runner->client->halted)
        error_free(error);
    else if (error || arrival->is_whole)
        conclude(arrival, error);
    else
        soon_ask(arrival->news);
}

static void take_refusal(Arrival *arrival, const char *text)
{
    const Exchange *exchange = arrival->exchange;
    Error *error = error_new(ERROR_FAILED, "%.500s", text);
    bool is_final = exchange->status == 404 || exchange->status == 500;
    VEC_EACH (header, &exchange->answer_headers)
        is_final |= text_equal(header.key, NODE_DOWN_HEADER);
    if (exchange->status == STILL_STOPPING)
        renew_patience(arrival);
    (is_final ? conclude : try_again)(arrival, error);
}

static void on_news(void *context)
{
    static const WorkKind kind = {"migration", WORK_SESSION, 0, run_write, on_written, NULL};
    Arrival *arrival = context;
    Exchange *exchange = arrival->exchange;
    if (arrival->is_working)
        return;
    if (arrival->runner->stored.progress->stop_ns) {
        conclude(arrival, error_new(ERROR_CANCELED, "this allocation was stopped"));
        return;
    }
    if (!exchange)
        return;
    size_t size;
    const char *data = exchange_output(exchange, &size);
    if (exchange->status == 200 && size) {
        buf_add(&arrival->input, data, size);
        exchange_consume(exchange, size);
        submit(arrival, &kind);
    } else if (!exchange->ended) {
        alarm_set(arrival->alarm, SILENCE_MS);
    } else if (exchange->status == 200 || exchange->aborted) {
        if (!arrival->breaks++)
            renew_patience(arrival);
        try_again(arrival, error_new(ERROR_FAILED, "the other node broke the transfer off"));
    } else {
        take_refusal(arrival, data);
    }
}

static void forward(void *context, Exchange *exchange)
{
    const Arrival *arrival = context;
    Client *client = arrival->runner->client;
    AUTO_FREE char *pass = pass_make(client->identity.secret, arrival->alloc->id, "");
    exchange_add_request_header(exchange, TOKEN_HEADER, pass);
    client_forward(client, exchange);
}

static void on_alarm(void *context)
{
    Arrival *arrival = context;
    if (arrival->exchange) {
        try_again(arrival, error_new(ERROR_TIMEOUT, "the other node has fallen silent"));
        return;
    }
    AUTO_FREE char *target =
        xasprintf("/v1/client/allocation/%s/disk", ID_TEXT(alloc_history(arrival->alloc)->previous));
    arrival->exchange = exchange_ask(target, forward, arrival, arrival->news);
    alarm_set(arrival->alarm, SILENCE_MS);
}

bool arrival_is_awaited(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    AllocProgress *progress = runner->stored.progress;
    Id previous = alloc_history(alloc)->previous;
    if (runner->arrival)
        return true;
    /* Decided once, since a predecessor on this node may be forgotten later, and an update may set `migrate`. */
    progress->disk_settled |=
        !alloc_group(alloc)->disk->migrate || !id_is_set(previous) || allocs_find(runner->client, previous);
    if (progress->disk_settled)
        return false;
    Arrival *arrival = runner->arrival = NEW(Arrival);
    *arrival = (Arrival){.runner = runner,
                         .news = soon_new(runner->client->loop, on_news, arrival),
                         .alarm = alarm_new(runner->client->loop, on_alarm, arrival),
                         .alloc = record_ref(alloc),
                         .dir = xstrdup(runner->dir),
                         .staging = xasprintf("%s/.migrating", runner->dir)};
    renew_patience(arrival);
    alarm_set(arrival->alarm, 0);
    AUTO_FREE char *message = xasprintf("Waiting for the data of the allocation %.8s", ID_TEXT(previous));
    tell(runner, "Task Setup", message);
    return true;
}

void arrival_cancel(AllocRunner *runner)
{
    if (runner->arrival)
        soon_ask(runner->arrival->news);
}
