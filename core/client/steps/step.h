/* A step: one thing that an allocation or a task needs before it can start, and gives back when it has ended. Steps are
 * prepared in the order of their table (tables.c), and released in the opposite order.
 *
 * The walk remembers in memory alone which steps are done, so a new agent prepares and releases each again. Both must
 * therefore be safe to repeat, and a release must cope with a step that was never prepared. That also restores whatever
 * a reboot took. A step that is too costly to repeat notes its result in the stored progress: in its job's `finish`,
 * once `run` has made that result durable. */
#pragma once

#include "base/loop/workers.h"
#include "client/lifecycle/progress.h"

/* The blocking part of a step. */
typedef struct {
    const char *name; /* these three as in a WorkKind */
    WorkClass work_class;
    int64_t deadline_ns;
    /* On a worker. It touches only `data`, never the runner. */
    Error *(*run)(void *data, Call *call);
    /* Optional. On the loop, with the outcome. Not called if an earlier job failed, or the client is stopping. */
    void (*finish)(void *data, void *runner, const Error *error);
    /* On the loop. */
    void (*free)(void *data);
} StepJob;

/* At most one of `job`, `waits` and `error` is set. With none the step is done, and has cost no worker. */
typedef struct {
    const StepJob *job;
    void *data;   /* for the job, which owns it */
    bool waits;   /* it wakes the runner when it is worth asking again */
    Error *error; /* the walk takes it */
} StepResult;

/* When a step is released. Down a table, these may only get earlier. All of a task's are released when it has ended. */
typedef enum {
    RELEASE_WHEN_ENDED,     /* the tasks are dead, and their drivers hold nothing of them */
    RELEASE_WHEN_SETTLED,   /* after those, and with no other allocation kept waiting for it */
    RELEASE_WHEN_COLLECTED, /* the allocation is to leave the node */
} ReleaseTime;

/* `runner` is an AllocRunner or a TaskRunner, by the table. Every function is optional, and is called on the loop. */
typedef struct {
    const char *failure_event; /* the type of the task event for a failed `prepare`; "Setup Failure" if NULL */
    /* `prepare` reads nothing that the jobs above it make, so their job and its own may share a trip to a worker. */
    bool shares_worker;
    /* It is never remembered as done: `prepare` is asked on every walk, and so before each start of a task. */
    bool is_rechecked;
    /* An allocation's step that running tasks need: a new agent prepares it even if no task is to start. */
    bool is_needed_to_adopt;
    ReleaseTime release_time;

    /* Whether a task whose turn has come must stay pending, with no time limit running. Asked again when the
     * allocation is woken or unparked. */
    bool (*delays_start)(void *runner, TaskProgress *task);
    /* Notes in the progress what `prepare` may leave behind. That is saved first, so no crash can hide it. */
    void (*note_intent)(void *runner);
    StepResult (*prepare)(void *runner);
    /* Whenever the runner advances: keeps up what the step provides. */
    void (*advance)(void *runner);
    /* A failure is logged, and the release goes on with the step above. */
    StepResult (*release)(void *runner);
    /* Frees what the step keeps in memory, and undoes nothing: tasks outlive the agent. */
    void (*free)(void *runner);
} RunnerStep;

static inline const char *step_failure_event(const RunnerStep *step)
{
    return step->failure_event ?: "Setup Failure";
}
