/* The client's state on disk, as a journal of changes that is rewritten when most of it is out of date. */
#include "client/store/store.h"

#include "base/data/hash.h"
#include "base/loop/alarm.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/store/journal.h"
#include "model/record/record_wire.h"

enum {
    SYNC_DELAY_MS = 1000,
    EXIT_SYNC_INTERVAL_MS = 100,
    RETRY_DELAY_MS = 500,
    SMALLEST_REWRITE_BYTES = 1 << 20,
    REWRITE_GROWTH = 4,
};

typedef struct {
    Record record;
    Job *job;     /* the job of this entry's allocation, and of those that follow without one */
    Alloc *alloc; /* only if it is new or has changed */
    AllocProgress *progress;
    Id removed;
} Entry;

/* clang-format off */
static const Type entry_type = TYPE(Entry,
    FIELD(Entry, job, RECORD, 1, NULL, .type = &job_type),
    FIELD(Entry, alloc, RECORD, 2, NULL, .type = &alloc_type),
    FIELD(Entry, progress, RECORD, 3, NULL, .type = &alloc_progress_type),
    FIELD(Entry, removed, ID, 4, NULL));
/* clang-format on */

struct Store {
    Journal journal; /* the worker's while `busy` */
    Workers *workers;
    const StoreOwner *owner;
    void *context;
    Deferred *deferred_write;
    Alarm *alarm; /* for a sync, or another try */

    List all, changed, writing;
    Ids removed;
    Job *last_job;
    Buf batch; /* stays after a failed append, to go before the next */
    Work work;
    bool busy, unsynced, halted, batch_has_exit;
    int64_t rewrite_at_bytes, sync_at_ns, synced_ns;
    Error *failure;
};

static void encode_entry(Store *store, const Entry *entry)
{
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, entry);
    journal_frame(&store->batch, bytes.data, bytes.size);
}

static void encode(Store *store, const Stored *stored, bool with_alloc)
{
    Entry entry = {RECORD_OF(entry_type), .progress = stored->progress, .alloc = with_alloc ? stored->alloc : NULL};
    if (with_alloc && stored->alloc->job != store->last_job) {
        entry.job = stored->alloc->job;
        record_replace(&store->last_job, record_ref(entry.job));
    }
    encode_entry(store, &entry);
}

static void encode_changes(Store *store)
{
    VEC_EACH (id, &store->removed)
        encode_entry(store, &(Entry){RECORD_OF(entry_type), .removed = id});
    vec_free(&store->removed);
    while (store->changed.first) {
        Stored *stored = CONTAINER_OF(store->changed.first, Stored, in_queue);
        encode(store, stored, stored->alloc_changed);
        stored->alloc_changed = false;
        VEC_EACH (task, &stored->progress->tasks)
            store->batch_has_exit |= task->spent_runs.count > 0;
        list_append(&store->writing, &stored->in_queue);
    }
}

static Store *store_of(Work *work)
{
    return CONTAINER_OF(work, Store, work);
}

static Error *run_append(Work *work)
{
    return journal_append(&store_of(work)->journal, &store_of(work)->batch);
}

static Error *run_rewrite(Work *work)
{
    return journal_rewrite(&store_of(work)->journal, &store_of(work)->batch);
}

static Error *run_sync(Work *work)
{
    return journal_sync(&store_of(work)->journal);
}

static bool has_changes(const Store *store)
{
    return store->changed.first || store->removed.count || store->batch.size;
}

/* The last work is done. */
static void schedule(Store *store)
{
    store->busy = false;
    if (store->halted)
        return;
    if (store->failure)
        alarm_set(store->alarm, RETRY_DELAY_MS);
    else if (has_changes(store))
        deferred_schedule(store->deferred_write);
    else if (store->unsynced)
        alarm_set(store->alarm, MAX(store->sync_at_ns - clock_monotonic_ns(), 0) / MILLISECOND);
}

static void note_change(Store *store)
{
    if (!store->failure && !store->halted)
        deferred_schedule(store->deferred_write);
}

static void on_appended(Work *work, Error *error)
{
    Store *store = store_of(work);
    if (error && !store->failure && !store->halted)
        log_error("client", "no task can start until its state can be saved: %s", error->message);
    error_free(store->failure);
    store->failure = error;
    if (!error) {
        buf_free(&store->batch);
        if (!store->unsynced)
            store->sync_at_ns = clock_monotonic_ns() + SYNC_DELAY_MS * MILLISECOND;
        if (store->batch_has_exit)
            store->sync_at_ns = MIN(store->sync_at_ns, store->synced_ns + EXIT_SYNC_INTERVAL_MS * MILLISECOND);
        store->unsynced = true;
        store->batch_has_exit = false;
    }
    for (Link *link = store->writing.first, *next; link && !store->halted; link = next) {
        next = link->next;
        if (!error)
            link_remove(link);
        store->owner->settled(store->context, CONTAINER_OF(link, Stored, in_queue));
    }
    schedule(store);
}

static void on_rewritten(Work *work, Error *error)
{
    Store *store = store_of(work);
    log_failure(store->halted ? LEVEL_DEBUG : LEVEL_WARN, "client", error);
    store->rewrite_at_bytes = MAX(SMALLEST_REWRITE_BYTES, store->journal.size * REWRITE_GROWTH);
    record_replace(&store->last_job, NULL); /* It is not known which of the two files the next entry follows. */
    buf_free(&store->batch);
    schedule(store);
}

static void on_synced(Work *work, Error *error)
{
    Store *store = store_of(work);
    log_failure(store->halted ? LEVEL_DEBUG : LEVEL_WARN, "client", error);
    store->unsynced = false;
    store->synced_ns = clock_monotonic_ns();
    schedule(store);
}

static void write_next(void *context)
{
    static const WorkKind append = {"saving", WORK_QUICK, 0, run_append, on_appended, NULL};
    static const WorkKind rewrite = {"rewriting", WORK_QUICK, 0, run_rewrite, on_rewritten, NULL};
    static const WorkKind sync = {"syncing", WORK_QUICK, 0, run_sync, on_synced, NULL};
    Store *store = context;
    if (store->busy || store->halted || !(has_changes(store) || store->unsynced))
        return;
    const WorkKind *kind = &append;
    if (!store->failure && store->unsynced && (!has_changes(store) || clock_monotonic_ns() >= store->sync_at_ns)) {
        kind = &sync;
    } else if (!store->failure && store->journal.size >= store->rewrite_at_bytes) {
        kind = &rewrite;
        record_replace(&store->last_job, NULL);
        for (Link *link = store->all.first; link; link = link->next)
            encode(store, CONTAINER_OF(link, Stored, in_store), true);
    } else {
        encode_changes(store);
    }
    store->busy = true;
    workers_submit(store->workers, &store->work, kind, NULL);
}

void store_put(Store *store, Stored *stored, bool alloc_changed)
{
    stored->alloc_changed |= alloc_changed || !stored->in_store.list;
    if (!stored->in_store.list)
        list_append(&store->all, &stored->in_store);
    list_append(&store->changed, &stored->in_queue);
    note_change(store);
}

void store_remove(Store *store, Stored *stored)
{
    link_remove(&stored->in_store);
    link_remove(&stored->in_queue);
    vec_push(&store->removed, stored->progress->id);
    note_change(store);
}

const Error *store_failure(const Store *store)
{
    return store->failure;
}

/* While the journal is read: the latest entry of each allocation, with the allocation filled in. */
typedef struct {
    Hash entries;
    Job *job;
} Replay;

static Error *replay_entry(void *context, const void *data, size_t size)
{
    Replay *replay = context;
    AUTO_RECORD Entry *entry = NULL;
    TRY(record_unpack(&entry_type, data, size, WIRE_STORED, &entry));
    if (!entry->progress) {
        record_unref(hash_remove(&replay->entries, &entry->removed, sizeof(Id)));
        return NULL;
    }
    if (entry->job)
        record_replace(&replay->job, TAKE(entry->job));
    const Entry *earlier = hash_get(&replay->entries, &entry->progress->id, sizeof(Id));
    if (entry->alloc)
        TRY(alloc_link_job(entry->alloc, replay->job));
    else if (earlier)
        entry->alloc = record_ref(earlier->alloc);
    if (!entry->alloc || !alloc_progress_fits(entry->progress, entry->alloc))
        return error_new(ERROR_INVALID, "the progress of %s fits no stored allocation", ID_TEXT(entry->progress->id));
    record_unref(hash_put(&replay->entries, &entry->progress->id, sizeof(Id), record_ref(entry)));
    return NULL;
}

Error *store_open(uv_loop_t *loop, Workers *workers, const char *path, const StoreOwner *owner, void *context,
                  Store **opened)
{
    Store *store = NEW(Store);
    *store =
        (Store){.workers = workers, .owner = owner, .context = context, .rewrite_at_bytes = SMALLEST_REWRITE_BYTES};
    Replay replay = {0};
    Error *error = journal_open(&store->journal, path, replay_entry, &replay);
    HASH_EACH (slot, &replay.entries) {
        AUTO_RECORD Entry *entry = slot->value;
        if (!error)
            list_append(&store->all, &owner->restore(context, TAKE(entry->alloc), TAKE(entry->progress))->in_store);
    }
    hash_free(&replay.entries);
    record_unref(replay.job);
    if (error) {
        journal_close(&store->journal);
        free(store);
        return error;
    }
    store->deferred_write = deferred_new(loop, write_next, store);
    store->alarm = alarm_new(loop, write_next, store);
    *opened = store;
    return NULL;
}

void store_halt(Store *store)
{
    if (!store)
        return;
    store->halted = true;
    deferred_free(TAKE(store->deferred_write));
    alarm_free(TAKE(store->alarm));
}

void store_close(Store *store)
{
    if (!store)
        return;
    encode_changes(store);
    if (!log_failure(LEVEL_ERROR, "client", journal_append(&store->journal, &store->batch)))
        log_failure(LEVEL_ERROR, "client", journal_sync(&store->journal));
    while (store->writing.first)
        link_remove(store->writing.first);
    while (store->all.first)
        link_remove(store->all.first);
    journal_close(&store->journal);
    buf_free(&store->batch);
    record_unref(store->last_job);
    error_free(store->failure);
    free(store);
}
