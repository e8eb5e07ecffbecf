/* Decides whether a change to a job reaches its running tasks. */
#pragma once

#include "model/job/job.h"
#include "model/record/record_index.h"

typedef VEC(const char *) MetaKeys;

/* Compares an older version of a job with the present one, and keeps the answer for each group. */
typedef struct {
    const Job *old_job, *job;
    bool job_differs;
    MetaKeys job_meta; /* those whose values differ */
    RecordIndex old_groups;
    uint8_t *answers; /* by the position of the present version's group */
} VersionComparison;

/* Borrows both. Each function adds what it cost to `effort`. */
VersionComparison comparison_of_versions(const Job *old_job, const Job *job, int64_t *effort);
void version_comparison_free(VersionComparison *comparison);
/* Whether an allocation of the old version must be replaced to become one of the group, which both versions have. */
bool group_differs_at_runtime(VersionComparison *comparison, size_t position, int64_t *effort);
