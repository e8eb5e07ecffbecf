/* The one way to run work off the loop: threads that start when there is work, and end when there has been none for a
 * while. libuv's pool is left to the log, whose writes must not wait. Everything here is called on the loop, and every
 * callback but `run` runs there. */
#pragma once

#include "base/data/list.h"
#include "base/loop/call.h"
#include "base/loop/mailbox.h"

/* Each class has threads of its own, so that slow work of one kind holds up no other. Work that reports progress, as a
 * download does, is taken to be waiting for something far away, and gives its place in the class to the next. */
typedef enum {
    WORK_QUICK,   /* reading state, and signals */
    WORK_START,   /* may wait for a download */
    WORK_STOP,    /* stopping and removing */
    WORK_SESSION, /* lasts as long as a user likes */
    WORK_COMPUTE, /* parsing and encoding, which may recurse deeply */
    WORK_CLASS_COUNT,
} WorkClass;

typedef struct Workers Workers;
typedef struct Work Work;

typedef struct {
    const char *name; /* for messages, such as "start" */
    WorkClass work_class;
    int64_t deadline_ns; /* from the beginning of `run`, or its last progress; 0 for none. See plugin_call too */
    Error *(*run)(Work *work);
    /* Called exactly once. Owns the error, and may free the work. */
    void (*done)(Work *work, Error *error);
    /* Optional. */
    void (*progress)(Work *work, const char *message);
} WorkKind;

/* Lives inside the submitter's own struct. `run` uses `call`; the rest belongs to the workers. */
struct Work {
    Call call;
    const WorkKind *kind;
    const char *key;
    Workers *workers;
    Link link;
    MailboxMessage mail;
    Deadline deadline;
    int64_t due_ns;
    bool overdue, yielded;
    Error *error;
};

/* Told of the first work that overruns its deadline, and with NULL when none is overdue any more. */
typedef void OverdueHandler(void *context, const Deadline *deadline);

/* `on_overdue` may be NULL. */
Workers *workers_new(uv_loop_t *loop, OverdueHandler *on_overdue, void *context);
/* Works with the same key, which is borrowed until `done` and may be NULL, never overlap. */
void workers_submit(Workers *workers, Work *work, const WorkKind *kind, const char *key);
/* Work that has not begun ends with ERROR_CANCELED; the rest is asked to end. Only between submit and `done`. */
void work_cancel(Work *work);
/* Whether every `done` has been called. */
bool workers_are_idle(const Workers *workers);
/* Cancels everything, waits for it, and calls each `done`, which must submit nothing. Returns false if a thread did
 * not come back within a few seconds: its `done` is then never called. Accepts NULL. */
bool workers_stop(Workers *workers);
/* The other way to end: returns at once, and frees the workers after the last `done`. Nothing is cancelled, and the
 * loop does not end before that. Accepts NULL. */
void workers_close(Workers *workers);
