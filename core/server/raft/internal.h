/* What the files of this folder share. */
#pragma once

#include <raft.h>
#include <raft/uv.h>

#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/vec.h"
#include "base/loop/alarm.h"
#include "base/loop/workers.h"
#include "server/raft/consensus.h"

/* Of the folder, of each command's envelope and of each snapshot's header. */
enum {
    CONSENSUS_FORMAT = 1
};

enum {
    HEARTBEAT_MS = 100,
    ELECTION_TIMEOUT_MS = 500,
    SEGMENT_BYTES = 8 << 20,
};

/* The numbers are in the log. */
typedef enum {
    ENTRY_COMMAND,
    ENTRY_PIECE
} EntryKind;

typedef struct Snapshots Snapshots;

typedef struct {
    unsigned threshold, most_trailing;
    uint64_t log_commands, log_bytes; /* since the last snapshot */
    Alarm *lull;
    Deferred *nudge;
    bool in_lull, demanded;
} SnapshotTiming;

typedef struct Preparation Preparation;

typedef struct {
    Buf gathered;
    const ConsensusPreparer *preparer;
    Preparation *preparation; /* of `gathered`, once that is whole */
    Workers *workers;
    Alarm *election_timeout;

    /* On the leader. */
    bool sending;
    Buf outgoing;
    size_t sent;
    raft_term term;    /* in which it began */
    Alarm *last_piece; /* NULL unless the last piece waits for the preparation */
    ConsensusDone *done;
    void *context;
} Pieces;

typedef enum {
    DELIVERY_DUE, /* if libraft finds that the server needs one */
    DELIVERY_UNDER_WAY,
    DELIVERY_MADE,
} DeliveryStage;

/* A server that has been heard. */
typedef struct {
    raft_id id;
    uint64_t time_ms; /* when last, by the loop's clock */
    DeliveryStage snapshot;
    raft_index delivered_index; /* of the last snapshot that was read for it */
    uint64_t heartbeat_ms;      /* when it last got one in the place of a snapshot */
} Contact;

typedef struct {
    raft_id id;
    char *address;
} Relocation;

typedef struct {
    int knock_fd;             /* a connection to a silent leader, while it is being made */
    uint64_t silent_since_ms; /* tells that silence from a later one */
    raft_term term;           /* whose leader has ended, or 0 */
    int voters;               /* without that leader */
    int ticks_to_wait;        /* for this server's turn to stand */
} FastElection;

struct Consensus {
    uv_loop_t *loop;
    const ConsensusMachine *machine;
    void *context;
    char *folder;

    struct raft raft;
    struct raft_io io, backend; /* the second has libraft's own functions, some of which the first wraps */
    raft_io_recv_cb receive;    /* libraft's */
    raft_io_tick_cb tick;       /* libraft's */
    struct raft_fsm fsm;
    struct raft_uv_transport transport;
    Snapshots *snapshots;
    SnapshotTiming timing;
    bool answering_past_term;
    Pieces pieces;
    VEC(Contact) contacts;
    VEC(Relocation) relocations;
    struct {
        Alarm *alarm;
        uint64_t progress;
        int idle_looks;
    } disk;

    List submissions;        /* in the order that their callbacks are owed */
    Hash awaited;            /* log index to submission */
    List readers;            /* waiting for the barrier in flight */
    List next_readers;       /* came after it was submitted, so they need the next one */
    Alarm *election_timeout; /* while stopping: how long a transfer is waited for */
    Deferred *review;        /* for what must not be told from inside a call */
    uv_prepare_t *watcher;   /* libraft has no callback for a change of leader */

    raft_term barrier_term; /* the term for which a new leader's barrier was submitted */
    bool leading;
    struct raft_transfer transfer;
    bool transferring;
    uint64_t cluster;
    bool joining;
    raft_id known_leader;
    uint64_t leader_heard_ms;
    FastElection fast_election;
    struct raft_change change;
    ConsensusChanged *change_done; /* set while one is under way */
    void *change_context;

    Error *failure; /* once set, the machine is left alone */
    bool failure_told;
    bool stopping, closing;
    Callback *stopped;
    void *stopped_context;
};

/* Takes the error. */
void consensus_fail(Consensus *consensus, Error *error);
/* Closes libraft, once stopping has been asked for and no snapshot is being encoded. */
void consensus_close_when_ready(Consensus *consensus);

/* The second gives NULL for one that has not been heard. Valid until another is noted. */
Contact *consensus_note_contact(Consensus *consensus, raft_id id);
Contact *consensus_contact(const Consensus *consensus, raft_id id);

/* addresses.c */
void addresses_free(Consensus *consensus);

/* commands.c */
void commands_submit(Consensus *consensus, EntryKind kind, const void *data, size_t size, ConsensusDone *done,
                     void *context);
int commands_apply(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result);
/* As consensus_submit, for an entry that holds no command and needs no established leader. */
void commands_submit_barrier(Consensus *consensus, ConsensusDone *done, void *context);
/* Calls the callbacks that are due. */
void commands_deliver(Consensus *consensus);

/* pieces.c */
MUST_USE Error *pieces_apply(Consensus *consensus, uint64_t index, const void *data, size_t size, void **result);
/* On the leader: drops the part of a command whose rest will never come. */
void pieces_clear_leftovers(Consensus *consensus);
void pieces_drop_gathered(Pieces *pieces);
void pieces_free(Pieces *pieces);

/* fast_election.c: the first is for each of libraft's ticks, just before it. */
void fast_election_tick(Consensus *consensus);
void fast_election_stop(Consensus *consensus);

/* disk.c */
void disk_watch(Consensus *consensus);

/* reserve.c. It is on or off for the whole process. */
void reserve_enable(bool enabled);
/* Whether it is on, and the disk has no room for this many bytes and a segment. */
bool reserve_is_needed(const char *folder, uint64_t bytes);
bool reserve_is_left(const char *folder);
/* For an open segment that is to go. Returns true if it was unused, and has become a spare since the disk is short. */
bool reserve_take_back(const char *folder, const char *path);

/* write_failures.c: before raft_init. */
void write_failures_intercept(Consensus *consensus);

/* bulk_io.c */
/* A file that has no name yet. */
typedef struct {
    int fd;
    uint64_t size;
    int failure; /* an errno, after which nothing more is written */
} BulkFile;
BulkFile bulk_file_open(const char *folder);
void bulk_file_write(BulkFile *file, const void *data, size_t size);
/* Overwrites its start with the header, and flushes it. */
void bulk_file_finish(BulkFile *file, const void *header, size_t size);
/* As the one buffer of a snapshot, this has libraft take over the file, and not write another. */
struct raft_buffer bulk_file_as_buffer(BulkFile *file);
/* Changes while a large file is being written or removed. */
unsigned bulk_io_progress(void);

/* damage.c */
/* Before libraft reads the folder. */
MUST_USE Error *log_folder_check(const char *folder);
/* Its path, which the caller frees, or NULL. */
char *log_folder_newest_snapshot(const char *folder);

/* folder.c */
/* Checks the folder's format, and reads this server's id and its cluster's. That is 0 until log_folder_seal. */
MUST_USE Error *log_folder_open(const char *folder, uint64_t *id, uint64_t *cluster);
MUST_USE Error *log_folder_seal(const char *folder, uint64_t id, uint64_t cluster);
uint64_t log_new_id(void);
/* Between joining a cluster and getting its log, an empty log is no sign of damage. */
bool log_folder_is_joining(const char *folder);
MUST_USE Error *log_folder_set_joining(const char *folder, bool joining);

/* snapshots.c */
/* Fills in the snapshot half of the state machine, and wraps the I/O backend. Before raft_init. */
Snapshots *snapshots_new(Consensus *consensus);
MUST_USE Error *snapshot_verify(const struct raft_buffer *buffer);
bool snapshots_idle(const Snapshots *snapshots);
bool snapshots_encoding(const Snapshots *snapshots);
uint64_t snapshots_taken(const Snapshots *snapshots);
uint64_t snapshots_last_bytes(const Snapshots *snapshots);
/* Right after raft_close: gives up a snapshot that has not been handed to the disk. */
void snapshots_cancel(Snapshots *snapshots);
void snapshots_free(Snapshots *snapshots);

/* snapshot_timing.c */
/* After raft_init. Either number may be 0, for the default. */
void timing_start(Consensus *consensus, int64_t threshold, int64_t trailing);
void timing_note_command(Consensus *consensus, size_t size);
void timing_note_snapshot(Consensus *consensus);
/* Makes one due at once. False if that was done already. */
bool timing_demand_snapshot(Consensus *consensus);

/* snapshot_delivery.c: the first two take the place of libraft's snapshot_get, and of its send for a snapshot. */
int delivery_give_empty(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb answer);
int delivery_send(Consensus *consensus, const struct raft_message *message, struct raft_io_send *request,
                  raft_io_send_cb answer);
/* The server has refused entries or a heartbeat. */
void delivery_note_refusal(Contact *contact);

/* traffic.c: before raft_init. */
void traffic_intercept(Consensus *consensus);

/* workarounds.c: libraft's CRC-32, which shifts the other way than zlib's. `sum` is that of the bytes before. */
uint32_t log_checksum(const void *data, size_t size, uint32_t sum);
