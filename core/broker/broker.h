/* The leader's index of which jobs to evaluate next. It holds no work: all of it is rebuilt from the state, so whatever
 * it forgot would only be late, and the audit would find it. It reads no clock and does no I/O. */
#pragma once

#include "scheduler/plan_context.h"
#include "state/command.h"

/* Work that has made no progress for this long has room reserved for it. */
#define RESERVE_AFTER (2 * MINUTE)

typedef struct Broker Broker;

/* Watches the state, and begins with a pass over every job that may have work. Borrows its arguments. */
Broker *broker_new(State *state, const Policies *policies, Random random);
void broker_free(Broker *broker);
/* Short time slices let the simulator's small jobs be treated as huge ones are. */
void broker_set_slice_effort(Broker *broker, int64_t effort);

/* When broker_next_plan has something to do: 0 for at once, or NEVER. While a plan is out, NEVER. */
int64_t broker_next_time(const Broker *broker);
/* Does a few milliseconds of work. If that gives a plan, it is out, and borrowed, until broker_plan_done. */
const Plan *broker_next_plan(Broker *broker, int64_t now_ns);
/* With an outcome that is NULL or a refusal, the plan may or may not have been applied. */
void broker_plan_done(Broker *broker, const Outcome *outcome, int64_t now_ns);

/* Whether a plan is out, or a job is ready for its time slice. */
bool broker_has_work(const Broker *broker);
/* Rises with each plan that is applied, and each plan context that needed none. */
int64_t broker_progress(const Broker *broker);

/* Starts a pass over every job, in idle moments, that does and counts whatever the index missed. */
void broker_begin_audit(Broker *broker);

/* What is being reserved for work that has waited long. */
Reservation broker_reservation(const Broker *broker);

/* The work that waits in one namespace for room, or else for its quota. */
typedef struct {
    const char *namespace_name;
    bool for_quota;
    int64_t jobs, allocs;
    Amounts amounts;
} WaitingWork;

typedef struct {
    /* Counted since the broker was made. The last two are faults in orch. */
    int64_t plans, placements, dropped_parts, reservations, audits, rejected_placements, audit_repairs;
    int64_t ready_jobs, waiting_jobs;
    int64_t oldest_waiting_since_ns; /* 0 if nothing waits */
    VEC(WaitingWork) waiting;        /* valid until the state changes; the caller frees the array */
} BrokerStats;

BrokerStats broker_stats(const Broker *broker);
int64_t broker_audit_repairs(const Broker *broker);
