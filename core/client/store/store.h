/* The client's state on disk: its allocations and their progress. Changes are written in batches, off the loop.
 *
 * What is saved survives a crash of the agent at once, and a loss of power within a second. A start need not wait for
 * the disk: no task survives a loss of power, and the servers know what was to run. Only the node knows how a run
 * ended, so that is synced at once, though no more than ten times a second. */
#pragma once

#include "base/loop/workers.h"
#include "client/lifecycle/progress.h"

typedef struct Store Store;

/* Lives inside the allocation's runner. The owner sets the two records, and keeps its references to them. */
typedef struct {
    Alloc *alloc;
    AllocProgress *progress;
    Link in_store, in_queue;
    bool alloc_changed;
} Stored;

typedef struct {
    /* For each allocation that an earlier agent left. Takes both references, and returns where they now live. */
    Stored *(*restore)(void *context, Alloc *alloc, AllocProgress *progress);
    /* Its latest changes have been saved, or store_failure says why not. It must not call the store. */
    void (*settled)(void *context, Stored *stored);
} StoreOwner;

/* Blocks while it reads the file. */
MUST_USE Error *store_open(uv_loop_t *loop, Workers *workers, const char *path, const StoreOwner *owner, void *context,
                           Store **store);
/* Before the workers stop: it submits no more work, and tells the owner nothing more. Accepts NULL. */
void store_halt(Store *store);
/* After they have stopped. Saves what is left, blocking. Accepts NULL. */
void store_close(Store *store);

/* Adds the allocation, or notes that its progress, and perhaps the allocation itself, has changed. */
void store_put(Store *store, Stored *stored, bool alloc_changed);
void store_remove(Store *store, Stored *stored);

static inline bool stored_is_saved(const Stored *stored)
{
    return stored->in_queue.list == NULL;
}

/* Why the last write failed, or NULL. It is tried again until it works. */
const Error *store_failure(const Store *store);
