/* What several commands print. */
#pragma once

#include "cmd/orch/cli/browser.h"
#include "cmd/orch/cli/find.h"
#include "cmd/orch/cli/print.h"

/* The CPU, Cores, MemoryMB and Devices of a row, such as one of the queue. The caller frees it. */
char *describe_shape(const json_t *row);

/* These sort the array. */
void show_allocs(const Cli *cli, json_t *allocs, bool with_job);
void show_evals(const Cli *cli, json_t *evals);

/* An evaluation's or a plan's "FailedTGAllocs". */
void show_failures(const json_t *failures);
/* Says what becomes of the job's failed allocations, and in short why it waits, if it does. */
MUST_USE Error *show_why_briefly(Cli *cli, const char *job_id, bool *waits);

/* A diff of two versions of a job. What did not change is left out unless `all` is set. */
void show_diff(const json_t *diff, bool all);

/* With -detach prints the evaluation's id. Otherwise follows it, and then its deployment to its end or else its
 * allocations until they have started, and sets the exit status: 2 if work waits, 1 if a deployment or a service's
 * allocation failed. An empty id is nothing to follow. */
MUST_USE Error *follow_eval(Cli *cli, const char *eval_id);
/* Sets the exit status to 1 unless it succeeds. */
MUST_USE Error *follow_deployment(Cli *cli, const char *id);
/* The same for one whose work waits. No deadline runs for a group until some of it is placed, so this gives up, with
 * STATUS_WORK_WAITS, on a group that stays wholly unplaced for as long as its progress deadline. */
MUST_USE Error *follow_waiting_deployment(Cli *cli, const char *id);
#define AWAIT_FLAGS                                                                                                    \
    SWITCH("wait", "Wait until a batch job has ended, and exit with the status of a task that failed, or 0."),         \
        SWITCH("follow", "As -wait, and print its output. With several tasks, each line starts with its task's name.")
/* Whether one of those was given. */
bool wants_to_await_end(const Cli *cli);
/* Does as they say. */
MUST_USE Error *await_end(Cli *cli, const char *job_id, int64_t registered_index);
void show_one_deployment(const Cli *cli, const json_t *deployment);

/* Each prints all about the thing with this id or prefix. */
MUST_USE Error *show_job(Cli *cli, const char *prefix);
MUST_USE Error *show_alloc(Cli *cli, const char *prefix);
MUST_USE Error *show_eval(Cli *cli, const char *prefix);
MUST_USE Error *show_deployment(Cli *cli, const char *prefix);
MUST_USE Error *show_jobs(Cli *cli);

/* Prints a table of a list of jobs. */
void show_job_list(const json_t *jobs, bool with_namespace);

/* An allocation's checks, as its node gives them. */
void show_checks(const Cli *cli, json_t *checks);

/* Whether it still holds its room on its node. */
bool alloc_is_unended(const json_t *alloc);
