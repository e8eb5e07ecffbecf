/* The whole state as bytes: a header, then the rows of each table in order, as MessagePack records. */
#pragma once

#include "base/loop/deferred_free.h"
#include "state/command.h"
#include "state/state.h"

enum {
    SNAPSHOT_FORMAT = 1
};

typedef struct Snapshot Snapshot;

/* A view at the present index. It copies no row. */
Snapshot *snapshot_pin(const State *state);
/* Any thread. Hands over the bytes in pieces. */
void snapshot_encode(const Snapshot *snapshot, void (*write)(void *context, const void *data, size_t size),
                     void *context);
void snapshot_free(Snapshot *snapshot);
/* The same, over as many turns of the loop as it takes. */
void snapshot_free_later(Snapshot *snapshot, uv_loop_t *loop);

/* Reads no further than that. */
MUST_USE Error *snapshot_cluster_version(const void *data, size_t size, int64_t *version);
/* Fills a new state, to be looked at. */
MUST_USE Error *snapshot_read(const void *data, size_t size, State *state);
/* Replaces the state, or after an error leaves it as it was. */
MUST_USE Error *state_restore(State *state, const void *data, size_t size);

/* The two halves of applying a Restore. The first may run on any thread, and gives a state whose index is at least
 * `index`. The second exchanges that with the present one. */
MUST_USE Error *restore_read(const Restore *command, int64_t index, State **restored);
MUST_USE Error *restore_finish(State *state, const Restore *command, State *read, Outcome *outcome);
