/* The differences between two versions of a job, in the form that plans and histories have in the API. */
#pragma once

#include "base/data/json_writer.h"
#include "model/job/job.h"

typedef enum {
    DIFF_NONE,
    DIFF_ADDED,
    DIFF_DELETED,
    DIFF_EDITED
} DiffKind;

typedef struct {
    Record record;
    uint8_t kind; /* DiffKind */
    char *name, *old_text, *new_text;
    Strings annotations;
} FieldDiff;

/* Of a job, a group, a task or a block. */
typedef struct Diff Diff;
typedef VEC(Diff *) Diffs;
struct Diff {
    Record record;
    char *name;
    uint8_t kind; /* DiffKind */
    VEC(FieldDiff *) fields;
    Diffs objects;
    Diffs parts;         /* a job's groups, or a group's tasks; records_find finds one by name */
    Strings annotations; /* of a task */
    IntMap updates;      /* of a group: what a plan does to its allocations, as "create" or "in-place update" */
};

/* Either job may be NULL. With `context`, a changed block lists its unchanged fields too. */
Diff *job_diff(const Job *old, const Job *new, bool context);

/* For a plan, which sends its diff a group at a time. First comes the diff of all but the groups, with context. */
Diff *job_diff_without_groups(const Job *old, const Job *new);
/* The diff of one group, which is NULL in a version that lacks it. Notes in `job` whether it changed.
 * Takes over `updates`, by which it says what each change of a count or task forces. */
Diff *job_diff_group(Diff *job, const Group *old, const Group *new, IntMap *updates);
/* Once the groups are written: the other members of the job's diff. */
void job_diff_write_rest(JsonWriter *json, const Diff *job);
