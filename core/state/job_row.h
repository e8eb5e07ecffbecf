/* All that is stored about one job: its versions, and what must outlast its collected allocations. */
#pragma once

#include "model/cluster/alloc.h"
#include "model/record/record_index.h"

/* The file that a version was made from. */
typedef struct {
    Record record;
    char *source, *format, *variables;
    StringMap variable_flags;
} Submission;

typedef struct {
    Record record;
    Job *job;
    Submission *submission; /* may be NULL */
    bool stable;            /* its deployment succeeded. The newest such version is always kept */
    VersionTag *tag;        /* may be NULL. A version that has one is kept, and so is its job */
} JobVersion;

typedef struct {
    Record record;
    int64_t time_ns, count, previous_count, create_index;
    char *message;
    bool error;
    Value *meta;
    Id eval_id;
} ScalingEvent;

typedef struct {
    Record record;
    char *group;
    /* Batch work that finished and was then collected: by number (ascending), or for sysbatch by node. */
    Ints finished_numbers;
    Ids finished_nodes;
    int64_t complete, failed, lost; /* collected allocations, which the summary still counts */
    VEC(ScalingEvent *) scalings;   /* newest first */
} GroupLedger;

typedef struct {
    Record record;
    VEC(JobVersion *) versions; /* newest first; never empty */
    /* Allocations of an earlier revision than this that have ended leave their work to be done again.
     * Each new version sets it, except one that only scales. */
    int64_t work_revision;
    VEC(GroupLedger *) ledgers;
    bool closed;            /* a sysbatch job has run on all of its nodes, and does not run on later ones */
    int64_t last_launch_ns; /* of a periodic job */
    int64_t forced_index;   /* allocations that had failed by then are replaced at once, whatever the policy */
    int64_t collected_children;
    /* The jobs in its `after` that have not been seen to succeed. One that has may then be collected. */
    Strings awaited;
    int64_t cancel_index, cancel_pending_index; /* of the last StopChildren of each kind */
    Ids rebalanced; /* sorted: the allocations that the last RebalanceJob for this version is to move */
} JobRow;

extern const Type submission_type, job_version_type, scaling_event_type, group_ledger_type, job_row_type;

/* NULL for NULL. */
static inline Job *job_row_job(const JobRow *row)
{
    return row ? row->versions.items[0]->job : NULL;
}

/* NULL if that version is not kept. */
const JobVersion *job_row_version(const JobRow *row, int64_t version);

const JobVersion *job_row_revision(const JobRow *row, int64_t revision);
/* The newest, or NULL. */
const JobVersion *job_row_stable_version(const JobRow *row);
/* The version that has this tag, or NULL. */
const JobVersion *job_row_tagged(const JobRow *row, const char *name);
size_t job_row_count_tags(const JobRow *row);

typedef struct {
    int64_t index, time_ns;
    int64_t versions_kept; /* 0: as many as there are */
    Submission *submission;
    bool only_scales;
    const JobRow *parent; /* of a new child */
} VersionOptions;

/* A new row with `job` as its newest version. `row` is NULL for a new job. Sets the job's bookkeeping. */
JobRow *job_row_next(const JobRow *row, Job *job, const VersionOptions *options);
/* Only the server makes children, so a submitted job is one just if its present version, which may be NULL, is. */
void job_inherit_parent(Job *job, const Job *present);

/* An empty one if the group has none. */
const GroupLedger *job_row_ledger(const JobRow *row, const char *group);
/* The same, from an index of the row's ledgers. */
const GroupLedger *ledger_index_find(RecordIndex *ledgers, const char *group);
/* For a row that is not shared yet: the group's ledger, ready to be changed. */
GroupLedger *job_row_edit_ledger(JobRow *row, const char *group);

/* The position of the allocation's group in this version of its job, or -1. */
int64_t job_find_group(const Job *job, const Alloc *alloc);
/* The same for many allocations, from an index of the job's groups. */
int64_t group_index_position(RecordIndex *groups, const Alloc *alloc);

/* Whether the allocation stands for one unit of the job's work, so that no other is placed for that unit. It does
 * while it is live, and also after it finished or failed, until it is replaced. A canary runs beside the one that
 * does. `row` may be NULL. */
bool alloc_fills_slot(const Alloc *alloc, const JobRow *row);
/* For one that fills a slot and has ended: when to replace it, or NEVER. */
int64_t alloc_retry_time(const Alloc *alloc, const JobRow *row);
