/* The waiting work as users see it: in the order in which it is offered room, and why it waits. */
#pragma once

#include "broker/broker.h"

typedef enum {
    WAIT_FOR_ROOM,
    WAIT_FOR_RESERVED_ROOM,
    WAIT_FOR_QUOTA,
    WAIT_FOR_CAP,
    WAIT_FOR_NODES, /* none in its pool and datacenters takes work */
    WAIT_FOR_EVER,  /* none of those could hold it */
    /* These have no position, since they are not offered room yet. */
    WAIT_FOR_JOB,
    WAIT_FOR_STEP,
    WAIT_FOR_STOP, /* of its last attempt */
} WaitReason;
extern const char *const wait_reason_names[];

/* One group of one job. */
typedef struct {
    const JobEntry *job;
    size_t group;
    int64_t position; /* from 1; 0 for none */
    int64_t allocs, since_ns;
    WaitReason reason;
} QueueItem;

/* Returns whether to go on. */
typedef bool QueueVisitor(void *context, const QueueItem *item);

/* Finds out, for some milliseconds, which work could never fit. Returns whether the reasons are now up to date. */
bool broker_judge_queues(Broker *broker, int64_t now_ns);
/* By priority; then parents take turns, starting with the namespace of the lowest share. Work with no position is last.
 */
void broker_visit_queue(Broker *broker, int64_t now_ns, QueueVisitor *visit, void *context);

/* The work of one placement class that only lacks room. */
typedef struct {
    const PlacementClass *placement_class;
    int64_t jobs, allocs, since_ns;
    WaitReason reason;
} QueueDemand;
typedef VEC(QueueDemand) QueueDemands;

/* Valid until the state changes. The caller frees the array. */
QueueDemands broker_demands(Broker *broker, int64_t now_ns);

/* That of the job's first group in the queue, or 0. */
int64_t broker_position_of(Broker *broker, int64_t now_ns, const JobEntry *job);
