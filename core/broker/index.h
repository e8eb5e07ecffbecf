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

typedef struct {
    Link link; /* in the broker's queues */
    PlacementClass *placement_class;
    List waits;
    bool awake;
    /* False only while it is known that no node has room, which only a change to a node can undo. */
    bool may_have_room;
    bool alone, brings_room; /* see GroupPass */
    int64_t allocs;          /* that wait here */
    int64_t reserve_at_ns, reserve_for_ns;
} BlockedQueue;

typedef struct {
    Link link; /* in its queue */
    BlockedQueue *queue;
    QueueEntry *queued;
    size_t group;
    int64_t allocs, since_ns;
} Wait;

/* What the broker knows of one job. A job with nothing to come has none. */
struct QueueEntry {
    JobEntry *job;
    ReadyQueue *ready; /* while it is ready */
    int64_t ticket;    /* its place in line, which it keeps while it waits */
    int64_t retry_ns;
    Wait **waits; /* one for each group, NULL where nothing waits */
    size_t wait_count;
    Link per_node;  /* in the broker's list of the jobs that any node's change concerns */
    bool paced;     /* see EvalPass */
    EvalPass *pass; /* while a plan is made */
};

/* The ready jobs of one priority and size, and if a policy orders namespaces, of one namespace. */
struct ReadyQueue {
    int64_t priority;
    bool large; /* a pass over any of them takes milliseconds */
    char *namespace_name;
    Tree entries; /* by ticket */
};

typedef struct {
    Id node_id;
    int64_t until_ns;
} Backoff;

struct Broker {
    State *state;
    Scheduler scheduler;
    Plan *plan; /* the one that is out */
    BrokerStats counts;
    int64_t progress;

    Tree ready_queues; /* by falling priority */
    Tree retries;      /* entries, by retry_ns */
    List queues, per_node;
    int64_t last_ticket;
    Throttle throttle;

    /* What changed since the queues were last considered. */
    Hash changed_nodes; /* as a set of ids */
    bool use_changed, facts_changed, rules_changed;

    BlockedQueue *reserved;
    int64_t reserved_until_ns, next_reservation_ns;
    VEC(Backoff) backoffs;

    bool auditing;
    char *audit_namespace, *audit_id; /* where it goes on */
};

/* ready_queues.c */
void ready_queues_init(Broker *broker);
void enqueue_job(Broker *broker, JobEntry *job);
void queue_entry_make_ready(Broker *broker, QueueEntry *queued);
void queue_entry_make_unready(Broker *broker, QueueEntry *queued);
/* Sends an entry that is not ready to the back of the line. */
void queue_entry_renew_ticket(Broker *broker, QueueEntry *queued);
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
/* Puts the job in the queues that its finished pass calls for, and takes it out of the others. */
void queues_settle(Broker *broker, QueueEntry *queued, const EvalPass *pass);
void queues_leave(Broker *broker, QueueEntry *queued);
/* Wakes each queue that the changes since the last call could help. */
void queues_consider(Broker *broker, PlanContext *plan_context);

/* reservation.c */
void reservation_release(Broker *broker);
/* Ends a reservation whose time is up, and begins one that is due. */
void reservation_review(Broker *broker, int64_t now_ns);
/* The queue is new, or has placed something. */
void reservation_restart_clock(Broker *broker, BlockedQueue *queue, int64_t now_ns);

/* changes.c */
extern const StateObserver broker_observer;
