/* What the followers of evaluations, deployments and drains share. */
#pragma once

#include "base/data/hash.h"
#include "cmd/orch/job_commands/show.h"

enum {
    /* Past this many, allocations are counted and not named. */
    NAMED_ALLOCS = 20
};

typedef enum {
    OUTCOME_PENDING,
    OUTCOME_RUNNING,
    OUTCOME_COMPLETE,
    OUTCOME_STOPPED,
    OUTCOME_UNKNOWN,
    OUTCOME_UNHEALTHY,
    OUTCOME_RESTARTING,
    OUTCOME_FAILED,
    OUTCOME_LOST,
    OUTCOME_COUNT
} Outcome;

extern const char *const outcome_names[OUTCOME_COUNT];

enum {
    STATUS_WORK_WAITS = 2
};

/* A zeroed one has told nothing. Free `told`. */
typedef struct {
    Hash told;
    size_t troubles;
    int64_t counts[OUTCOME_COUNT]; /* of the allocations of the last call */
} Teller;

/* Prints a line for each allocation that has changed since the last call. Unless they are `named`, only for the first
 * few that are in trouble. */
void tell_allocs(const Cli *cli, Teller *teller, const json_t *allocs, bool named);
