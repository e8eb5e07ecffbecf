/* What a client and its server say to each other. Every call is safe to repeat. */
#pragma once

#include "base/data/hash.h"
#include "model/cluster/alloc.h"

/* The numbers never change. Those from 100 belong to forwarding and streams. */
typedef enum {
    METHOD_REGISTER = 1,       /* RegisterRequest, HeartbeatReply. Also sent whenever the node's description changes. */
    METHOD_HEARTBEAT = 2,      /* HeartbeatRequest, HeartbeatReply */
    METHOD_PULL = 3,           /* PullRequest, PullReply */
    METHOD_REPORT = 4,         /* ReportRequest; an empty reply once the reports are logged */
    METHOD_HELLO = 5,          /* between servers: see server/peers.c */
    METHOD_WATCH = 6,          /* WatchRequest, WatchReply: see model/cluster/query.h */
    METHOD_SIGN = 7,           /* SignRequest, SignReply; from cluster version 2 */
    METHOD_TURN = 8,           /* TurnRequest; an empty reply once it is the allocation's turn; likewise */
    METHOD_CERTIFY = 9,        /* HeartbeatRequest; a new certificate and its key, in PEM form; likewise */
    METHOD_REPORT_VOLUME = 11, /* VolumeReportRequest; an empty reply once it is logged; likewise */
    METHOD_DRAIN = 10,         /* DrainRequest, DrainReply; likewise */
} Method;

/* Each call names its node and gives that node's secret. An unknown node gets ERROR_NOT_FOUND and must
 * register, and so does an instance (model/cluster/instance.h) that does not hold the node; a wrong secret gets
 * ERROR_DENIED; a server that does not lead gives ERROR_UNAVAILABLE. A registration gets ERROR_CONFLICT if another
 * instance holds the node and is alive. */

typedef struct {
    Record record;
    Node *node;
    Id secret;
} RegisterRequest;

typedef struct {
    Record record;
    Id node_id, secret, instance;
} HeartbeatRequest;

typedef struct {
    Record record;
    int64_t interval_ns; /* send the next heartbeat within this time */
    char *region;
    Strings servers;
    char *leader;            /* set by a server that does not lead, which has then done nothing but point the way */
    int64_t newest_version;  /* the highest cluster version that the server knows; 0 means the first */
    int64_t cluster_version; /* the one in force; likewise */
} HeartbeatReply;

/* Answered once the node's desired allocations differ from the cursor's, or after `wait_ns`. */
typedef struct {
    Record record;
    Id node_id, secret, instance;
    Id epoch; /* the cursor: both from the last reply, or zero for everything */
    int64_t index;
    int64_t wait_ns;
    /* For the next piece of a reply, with the same cursor: the last allocation of the piece before. */
    int64_t after_create_index;
    Id after_id;
} PullRequest;

/* Packed apart, so that a server does that once for many nodes. It may have only the groups that its piece of the reply
 * needs, and those allocations then name them by their positions here. */
typedef struct {
    Record record;
    int64_t revision;
    Buf bytes;
} PackedJob;

/* The allocations come without their reports, and `status` is the server's view. One that the server counts
 * as ended, or does not want, must not run.
 *
 * They come oldest first, and in pieces if their jobs are large. The whole has the index of its first piece, and is
 * full only if each piece is. */
typedef struct {
    Record record;
    Id epoch;
    int64_t index;
    bool full; /* these are all: any other allocation on the node was collected */
    Allocs allocs;
    VEC(PackedJob *) jobs;
    bool more;             /* another piece follows */
    int64_t drain_left_ns; /* until the deadline of the node's drain, and at least 1; 0 if it has none */
    Volumes volumes;       /* all of the node's that have an operation; in the first piece */
} PullReply;

enum {
    MOST_REPORTS_PER_CALL = 500
};

typedef struct {
    Record record;
    Id node_id, secret, instance;
    VEC(AllocReport *) reports;
} ReportRequest;

typedef struct {
    Record record;
    Id secret; /* of the report's node */
    VolumeReport *report;
} VolumeReportRequest;
extern const Type volume_report_request_type;

/* Asks for one identity of a task that is on the node. */
typedef struct {
    Record record;
    Id node_id, secret, alloc_id;
    char *task, *identity;
} SignRequest;

typedef struct {
    Record record;
    char *jwt;
    int64_t ttl_ns; /* 0 if it does not expire */
} SignReply;

typedef enum {
    TURN_NONE,
    TURN_WANTED,
    TURN_HELD,
} TurnStage;

/* Says where an allocation stands with its turn to restart. One that wants or holds a turn is answered only if that
 * changes, or with ERROR_TIMEOUT after a while, and then says so again. So a new leader soon knows all. */
typedef struct {
    Record record;
    Id node_id, secret, alloc_id;
    int64_t stage; /* TurnStage */
} TurnRequest;

/* A node asks to be drained, and then, with no `drain`, whether that is over. */
typedef struct {
    Record record;
    Id node_id, secret, instance;
    Drain *drain;
} DrainRequest;

typedef struct {
    Record record;
    bool is_draining;
} DrainReply;

extern const Type drain_request_type, drain_reply_type;
extern const Type turn_request_type, sign_request_type, sign_reply_type, register_request_type, heartbeat_request_type,
    heartbeat_reply_type, pull_request_type, packed_job_type, pull_reply_type, report_request_type;

/* Points each allocation at its job. `known` holds jobs by their bytes: it is read first, and gains what was unpacked.
 */
MUST_USE Error *pull_reply_link_jobs(PullReply *reply, Hash *known);
void known_jobs_free(Hash *known);
