/* A durable, replicated log of commands that drives a state machine. It hides libraft. Everything runs on the loop,
 * but for `snapshot_encode`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uv.h>

#include "base/data/buf.h"
#include "base/data/error.h"

typedef struct Consensus Consensus;
typedef struct SnapshotWriter SnapshotWriter;

/* Appends to the snapshot being encoded, in pieces of any size. It waits for the disk. */
void snapshot_write(SnapshotWriter *writer, const void *data, size_t size);

/* The state machine. `apply` and `restore` may be called before consensus_start returns; the others are not. */
typedef struct {
    /* Applies one committed command, borrowed for the call. Indexes rise, with gaps. `result` is NULL unless the
     * command was submitted here and is still awaited; what is stored in it goes to that ConsensusDone.
     * An error means that this server cannot follow the log: nothing more is applied, and `failed` is called.
     * A command that is merely refused is a result. It must not call back into this header. */
    Error *(*apply)(void *context, uint64_t index, const void *data, size_t size, void **result);
    /* Replaces the whole state with a snapshot's bytes, borrowed for the call. */
    Error *(*restore)(void *context, const void *data, size_t size);
    /* Returns a view of the state as it is now, which later commands leave alone. One is pinned at a time. */
    void *(*snapshot_pin)(void *context);
    /* ON ANOTHER THREAD: writes the view with snapshot_write. */
    void (*snapshot_encode)(void *view, SnapshotWriter *writer);
    void (*snapshot_release)(void *context, void *view);
    /* With true: this server leads, and has applied every command of earlier terms. With false: it no longer does.
     * The two alternate. Stopping does not call it. */
    void (*leadership)(void *context, bool leading);
    /* The log cannot go on, and the agent should stop. Owns the error. Called at most once. */
    void (*failed)(void *context, Error *error);
    /* consensus_leader_address has changed. May be NULL. */
    void (*leader_changed)(void *context);
} ConsensusMachine;

/* Applies a command of consensus_submit_large in two steps, so that most of the work is done off the loop. */
typedef struct {
    /* ON ANOTHER THREAD: does what needs no state. After NULL, the machine's own `apply` gets the command. */
    void *(*prepare)(const void *data, size_t size);
    /* One of these takes what `prepare` gave. `apply` is otherwise as the machine's. */
    Error *(*apply)(void *context, uint64_t index, void *prepared, void **result);
    void (*discard)(void *prepared);
} ConsensusPreparer;

typedef struct {
    const char *folder;            /* Made if it is missing. */
    const char *bind_address;      /* "IP:PORT" */
    const char *advertise_address; /* "IP:PORT", as peers dial it; NULL for the bind address. */
    bool awaits_cluster; /* With an empty folder, wait for consensus_join instead of founding a cluster of one. */
    bool recovers_alone; /* Keep the log, but found a new cluster with it: the way back from a lost quorum. */
    bool keeps_reserve;  /* Set disk space aside, to go on when others have filled the disk. */
    const char *identity_answer;       /* See identity_query.h. May be NULL. */
    int64_t snapshot_threshold;        /* Commands between snapshots; 0 for the default. */
    int64_t trailing_commands;         /* Commands kept behind a snapshot; 0 for the default. */
    const ConsensusMachine *machine;   /* Must outlive the log. */
    const ConsensusPreparer *preparer; /* The same. May be NULL. */
    void *context;
} ConsensusOptions;

/* Loads the last snapshot and the log, or makes a new cluster in an empty folder. After an error, run the loop to
 * let go of what was opened. */
Error *consensus_start(uv_loop_t *loop, const ConsensusOptions *options, Consensus **consensus);
/* Fails whatever is awaited, waits for a snapshot in progress, frees the log and then calls `done`, from a later
 * turn of the loop. The machine must live until then. */
void consensus_stop(Consensus *consensus, void (*done)(void *context), void *context);

/* Owns `error`, which is NULL on success, and `result`. It may submit more. */
typedef void ConsensusDone(void *context, Error *error, uint64_t index, void *result);

/* Copies a command into the log, and calls `done` (which may be NULL) once it is on a quorum's disks and has been
 * applied here. `done` is called exactly once, in the order of submission, and never before this returns. After an
 * error other than "not the leader", the command may yet be applied. */
void consensus_submit(Consensus *consensus, const void *data, size_t size, ConsensusDone *done, void *context);
/* The same for a command of any size, whose bytes it takes. Commands that are submitted later may overtake it. One
 * goes at a time, and `done` is called unless this fails. */
MUST_USE Error *consensus_submit_large(Consensus *consensus, Buf *command, ConsensusDone *done, void *context);
/* Calls `done` once the state here holds every write that was acknowledged before this call, or fails if this server
 * does not lead. Callers that wait together share one barrier. A sole voter needs none, so for it `done` is called
 * BEFORE THIS RETURNS. */
void consensus_read_barrier(Consensus *consensus, ConsensusDone *done, void *context);
/* Hands leadership to that voter, or with 0 to the one that is furthest along. Returns false, and does nothing, if
 * there is none or this server does not lead. consensus_stop waits for it, briefly. */
bool consensus_step_down(Consensus *consensus, uint64_t successor);

uint64_t consensus_id(const Consensus *consensus);
/* This server's own, as peers dial it. */
const char *consensus_address(const Consensus *consensus);
/* Says where a server has been found. It is dialled there, and its messages from any other address are dropped, since
 * those are from a copy of it. */
void consensus_locate(Consensus *consensus, uint64_t id, const char *address);
/* Where it was found, or else its address in the configuration, or NULL. Valid until the loop turns. */
const char *consensus_peer_address(const Consensus *consensus, uint64_t id);
/* 0 while it awaits a cluster. */
uint64_t consensus_cluster(const Consensus *consensus);
/* Binds a server that awaits a cluster to this one, for good. Its leader can then add it. */
MUST_USE Error *consensus_join(Consensus *consensus, uint64_t cluster);

typedef enum {
    CONSENSUS_ADD,
    CONSENSUS_REPLICATE, /* to one that was added: it gets the log, and no vote */
    CONSENSUS_PROMOTE,
    CONSENSUS_REMOVE,
    CONSENSUS_READDRESS, /* every server gets its consensus_peer_address */
} ConsensusChange;
/* Owns the error. */
typedef void ConsensusChanged(void *context, Error *error);
/* On the leader, one at a time. `done` is called unless this fails. `address` is for CONSENSUS_ADD. */
MUST_USE Error *consensus_change(Consensus *consensus, ConsensusChange what, uint64_t id, const char *address,
                                 ConsensusChanged *done, void *context);

/* True between leadership(true) and leadership(false). */
bool consensus_is_leader(const Consensus *consensus);
/* The leader's advertised address, or NULL if none is known. Valid until the loop turns. */
const char *consensus_leader_address(const Consensus *consensus);
/* For how long no leader has been heard: 0 on the leader. */
int64_t consensus_leader_silence_ms(const Consensus *consensus);
/* Whether a write has waited for the disk for seconds. */
bool consensus_disk_is_stuck(const Consensus *consensus);

typedef struct {
    uint64_t id;
    const char *address; /* In the configuration. Valid until the loop turns. */
    bool voter, replicates;
    int64_t lag;       /* Known to the leader: the commands that it lacks. */
    int64_t silent_ms; /* Since its last message to this server; -1 if there was none. */
    bool leader;
    bool self;
} ConsensusPeer;

/* Describes the servers of the cluster, counting from 0. Returns false past the last. */
bool consensus_peer(const Consensus *consensus, size_t nth, ConsensusPeer *peer);

typedef struct {
    const char *role; /* "Leader", "Follower", "Candidate" or "Shutdown" */
    uint64_t term;
    uint64_t last_index;
    uint64_t commit_index;
    uint64_t applied_index;
    uint64_t snapshots_taken;
    size_t awaited; /* commands and barriers that were submitted here */
} ConsensusStatus;

ConsensusStatus consensus_status(const Consensus *consensus);
