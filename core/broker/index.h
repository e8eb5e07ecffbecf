/* The broker's parts. Private to this folder.
 *
 * A job that may have something to do is READY, in a lane. One with work that cannot be placed WAITS, in a queue for
 * each such group. A queue is woken by any change after which its work could be placed. While it is awake its first
 * job is ready, so its jobs are looked at one by one until one of them finds no room. */
#pragma once

#include "base/list.h"
#include "broker/broker.h"
#include "broker/rest.h"
#include "model/reschedule.h"
#include "scheduler/look.h"

typedef struct Mark Mark;
typedef struct Lane Lane;

typedef struct {
    Link link; /* in the broker's queues */
    Shape *shape;
    List waits;
    bool awake;
    /* False only while it is known that no node has room, which only a change to a node can undo. */
    bool may_have_room;
    bool alone, brings_room; /* see GroupLook */
    int64_t allocs;          /* that wait here */
    int64_t hold_due_ns, hold_for_ns;
} Queue;

typedef struct {
    Link link; /* in its queue */
    Queue *queue;
    Mark *mark;
    size_t group;
    int64_t allocs, since_ns;
} Wait;

/* What the broker knows of one job. A job with nothing to come has none. */
struct Mark {
    JobEntry *job;
    Lane *lane;     /* while it is ready */
    int64_t ticket; /* its place in line, which it keeps while it waits */
    int64_t retry_ns;
    Wait **waits; /* one for each group, NULL where nothing waits */
    size_t wait_count;
    Link per_node; /* in the broker's list of the jobs that any node's change concerns */
    bool paced;    /* see Look */
    Look *look;    /* during a round */
};

/* The ready jobs of one priority and size, and if a policy orders namespaces, of one namespace. */
struct Lane {
    int64_t priority;
    bool large; /* a look at any of them takes milliseconds */
    char *namespace_name;
    Tree marks; /* by ticket */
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

    Tree lanes;   /* by falling priority */
    Tree retries; /* marks, by retry_ns */
    List queues, per_node;
    int64_t last_ticket;
    Rest rest;

    /* What changed since the queues were last considered. */
    Hash changed_nodes; /* as a set of ids */
    bool use_changed, facts_changed, rules_changed;

    Queue *held;
    int64_t hold_until_ns, next_hold_ns;
    VEC(Backoff) backoffs;

    bool auditing;
    char *audit_namespace, *audit_id; /* where it goes on */
};

/* marks.c */
void marks_init(Broker *broker);
void mark_job(Broker *broker, JobEntry *job);
void mark_make_ready(Broker *broker, Mark *mark);
void mark_leave_lane(Broker *broker, Mark *mark);
/* Sends a mark that is not ready to the back of the line. */
void mark_renew_ticket(Broker *broker, Mark *mark);
void mark_set_retry(Broker *broker, Mark *mark, int64_t retry_ns);
/* When a ready job can have a turn: 0 for at once, or NEVER. */
int64_t marks_next_time(const Broker *broker);
/* The ready job whose turn it is, or NULL, and how many rows it may have before the others get theirs. */
Mark *marks_next(Broker *broker, Round *round, int64_t *turn_rows);
void broker_note_node(Broker *broker, Id node_id);

/* queues.c */
void mark_free(Broker *broker, Mark *mark);
/* Frees the mark if nothing is to come of it. */
void mark_tidy(Broker *broker, Mark *mark);
/* Puts the job in the queues that its finished look calls for, and takes it out of the others. */
void queues_settle(Broker *broker, Mark *mark, const Look *look);
void queues_leave(Broker *broker, Mark *mark);
/* Wakes each queue that the changes since the last call could help. */
void queues_consider(Broker *broker, Round *round);

/* hold.c */
void hold_release(Broker *broker);
/* Ends a hold whose time is up, and begins one that is due. */
void hold_review(Broker *broker, int64_t now_ns);
/* The queue is new, or has placed something. */
void hold_restart_clock(Broker *broker, Queue *queue, int64_t now_ns);

/* changes.c */
extern const StateObserver broker_observer;
