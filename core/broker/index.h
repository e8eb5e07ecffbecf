/* The broker's parts. Private to this folder.
 *
 * A job that may have something to do is READY, in a ready queue. One with work that cannot be placed WAITS, in a queue
 * for each such group. A queue is woken by any change after which its work could be placed. While it is awake its first
 * job is ready, so its jobs are evaluated one by one until one of them finds no room. */
#pragma once

#include "base/data/list.h"
#include "broker/broker.h"
#include "broker/throttle.h"
#include "model/cluster/reschedule.h"
#include "scheduler/eval_pass.h"

typedef struct QueueEntry QueueEntry;
typedef struct ReadyQueue ReadyQueue;

/* The children of one parent in one ready queue. Only the first is among its entries, so parents take turns. */
typedef struct {
    const JobEntry *parent; /* only a key */
    Tree entries;           /* by ticket */
} Siblings;

typedef struct {
    Link link; /* in the broker's queues */
    PlacementClass *placement_class;
    List waits;
    List lines; /* the same waits, in the order in which they are tried */
    Hash lines_by_parent;
    bool awake;
    /* False only while it is known that no node has room, which only a change to a node can undo. */
    bool may_have_room;
    bool alone, brings_room; /* see GroupPass */
    int64_t allocs;          /* that wait here */
    int64_t reserve_at_ns, reserve_for_ns;
    /* For queue_view.c: a WaitReason if its work would not fit on the nodes even were they empty, or 0. */
    uint8_t lasting_reason;
    int64_t judged_index, judged_ns;
} BlockedQueue;

/* The waits of one parent's children that have not begun, or else of one job. The lines of a queue take turns. */
typedef struct {
    Link link;
    const JobEntry *parent; /* or NULL. Only a key: it may have been freed */
    List waits;
} Line;

typedef struct {
    Link link, line_link;
    BlockedQueue *queue;
    Line *line;
    QueueEntry *queued;
    size_t group;
    int64_t allocs, since_ns;
} Wait;

/* What the broker knows of one job. A job with nothing to come has none. */
struct QueueEntry {
    JobEntry *job;
    ReadyQueue *ready;  /* while it is ready */
    Siblings *siblings; /* while it is ready, if it is a child */
    int64_t ticket;     /* its place in line, which it keeps while it waits */
    int64_t turn;       /* its place in its ready queue: that, or its parent's last turn if that is later */
    int64_t retry_ns;
    Wait **waits; /* one for each group, NULL where nothing waits */
    size_t wait_count;
    Link per_node;          /* in the broker's list of the jobs that any node's change concerns */
    Link held;              /* in the broker's list of the batch jobs that have work which is not wanted yet */
    bool paced;             /* see EvalPass */
    EvalPass *pass;         /* while a plan is made */
    PassProgress *progress; /* NULL unless its last pass was left unfinished */
    bool stale; /* something has happened that its progress, or its pass on a pinned view, does not know of */
};

/* The ready jobs of one priority and size, and if a policy orders namespaces, of one namespace. */
struct ReadyQueue {
    int64_t priority;
    bool large; /* a pass over any of them takes milliseconds */
    char *namespace_name;
    Tree entries;  /* by turn */
    Hash siblings; /* by parent */
};

typedef struct {
    Id node_id;
    int64_t until_ns;
} Backoff;

/* The changes that the blocked queues are being tested against, which may take several turns of the loop. */
typedef struct {
    Ids nodes;
    bool facts_changed, rules_changed;
    Link *next_queue; /* NULL when all are done */
    size_t next_node;
    bool active;
} QueueReview;

/* Makes ready, a slice at a time, a job's cancelled children or the jobs that await it. */
typedef struct {
    char *namespace_name, *id;
    bool of_children;
    char *next_id; /* NULL at the start */
} Fanout;

typedef struct PinnedPass PinnedPass;

struct Broker {
    State *state;
    Scheduler scheduler;
    Plan *plan;              /* the one that is out */
    PinnedPass *pinned_pass; /* while the next one is made over several turns */
    BrokerStats counts;
    int64_t progress;

    Tree ready_queues; /* by falling priority */
    Tree retries;      /* entries, by retry_ns */
    List queues, per_node, held;
    int64_t last_ticket;
    Throttle throttle;
    VEC(Fanout) fanouts;

    /* What changed since the queues were last considered. */
    Hash changed_nodes; /* as a set of ids */
    bool use_changed, facts_changed, rules_changed;
    QueueReview review;
    /* When a policy that has refused some work is to be asked again, or NEVER; and the wall clock's offset that the
     * time was worked out with. */
    int64_t ask_again_ns, asked_offset_ns;

    BlockedQueue *reserved;
    int64_t reserved_until_ns, next_reservation_ns;
    VEC(Backoff) backoffs;

    bool was_judging_cut; /* see queue_view.c */
    bool auditing;
    int64_t audited_index;            /* while the state is at it, only the audit has made a job ready */
    char *audit_namespace, *audit_id; /* where it goes on */
};

static inline bool broker_has_news(const Broker *broker)
{
    return broker->changed_nodes.count || broker->use_changed || broker->rules_changed;
}

/* ready_queues.c */
void ready_queues_init(Broker *broker);
void enqueue_job(Broker *broker, JobEntry *job);
/* For one whose turn came to nothing: it goes before those that were behind it. */
void enqueue_job_first(Broker *broker, JobEntry *job);
void queue_entry_make_ready(Broker *broker, QueueEntry *queued);
void queue_entry_make_unready(Broker *broker, QueueEntry *queued);
/* Sends an entry that is not ready to the back of the line. */
void queue_entry_renew_ticket(Broker *broker, QueueEntry *queued);
/* The same for any entry, which is then ready. */
void queue_entry_send_back(Broker *broker, QueueEntry *queued);
void queue_entry_set_retry(Broker *broker, QueueEntry *queued, int64_t retry_ns);
/* When a ready job can have a time slice: 0 for at once, or NEVER. */
int64_t ready_queues_next_time(const Broker *broker);
/* The ready job whose time slice is next, or NULL, and how many rows it may have before the others get theirs. */
QueueEntry *ready_queues_next(Broker *broker, PlanContext *plan_context, int64_t *slice_rows);
void broker_note_node(Broker *broker, Id node_id);

/* blocked_queues.c */
void queue_entry_free(Broker *broker, QueueEntry *queued);
/* Frees the entry if nothing is to come of it. */
void queue_entry_tidy(Broker *broker, QueueEntry *queued);
/* Puts the job in the queues that its pass calls for, and if that is finished, takes it out of the others. */
void queues_settle(Broker *broker, QueueEntry *queued, const EvalPass *pass);
void queues_leave(Broker *broker, QueueEntry *queued);
/* The wait that is tried next, or NULL if caps hold all back. */
Wait *queue_first_wait(const BlockedQueue *queue);
/* Wakes each queue that the latest changes could help. Returns false if the effort ran out first. */
bool queues_consider(Broker *broker, PlanContext *plan_context);

/* passes.c */
/* Begins a pass over the job, from its progress. `entry` is the job's own, or that of a pinned view. */
EvalPass *queue_entry_begin_pass(QueueEntry *queued, PlanContext *plan_context, const JobEntry *entry);
/* Takes note of a pass that will get no more time slices. The entry may be freed. */
void queue_entry_end_pass(Broker *broker, QueueEntry *queued, const EvalPass *pass);
void queue_entry_forget_progress(QueueEntry *queued);
/* Whether the job is too large to be reconciled in one turn of the loop. */
bool needs_pinned_pass(const Broker *broker, const QueueEntry *queued);
/* Begins a plan of at most about `rows` rows, for this job alone. No other is made until it is done. */
void pinned_pass_begin(Broker *broker, QueueEntry *queued, int64_t rows, int64_t now_ns);
/* Gives it a time slice. After the last, the plan is out if it has any part. */
void pinned_pass_continue(Broker *broker);
/* Drops the pinned pass, if there is one and it is this job's. */
void pinned_pass_cancel(Broker *broker, const QueueEntry *queued);

/* Puts the plan out if it has any part. */
void broker_take_plan(Broker *broker, const PlanContext *plan_context);

/* In nodes and allocations looked at: some milliseconds. */
static inline int64_t broker_plan_effort(const Broker *broker)
{
    return 2 * scheduler_slice_effort(&broker->scheduler);
}

/* fanout.c */
void fanout_begin(Broker *broker, const JobEntry *job, bool of_children);
/* Returns the effort. */
int64_t fanouts_continue(Broker *broker);
void fanouts_free(Broker *broker);

/* reservation.c */
void reservation_release(Broker *broker);
/* Ends a reservation whose time is up, and begins one that is due. Returns the effort. */
int64_t reservation_review(Broker *broker, int64_t now_ns);
/* The queue is new, or has placed something. */
void reservation_restart_clock(Broker *broker, BlockedQueue *queue, int64_t now_ns);

/* waiting_amounts.c */
void amounts_add_queued(Amounts *sum, const BlockedQueue *queue, int64_t allocs);

/* changes.c */
extern const StateObserver broker_observer;
