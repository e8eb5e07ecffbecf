/* What batch work waits for besides room: earlier steps, other jobs, and its parent's cap. It follows from the rows. */
#pragma once

#include "state/state.h"

/* Which of a job's groups may run, by their `after`. */
typedef struct {
    const Job *job;
    const GroupTally *tallies; /* NULL for a job that has done nothing */
    RecordIndex groups;
    uint8_t *verdicts; /* of the groups with a count of 0, which are done once those before them are */
} Pipeline;

Pipeline pipeline_of(const Job *job, const GroupTally *tallies);
void pipeline_free(Pipeline *pipeline);
#define AUTO_PIPELINE CLEANUP(pipeline_free)
/* The position of a group that this one comes after and that is not done, or -1. */
int64_t pipeline_awaited(Pipeline *pipeline, size_t group);

/* Whether a job may come after these jobs: each is known, can succeed, and does not itself wait for it. `earlier` is
 * the row of its present version, or NULL. */
MUST_USE Error *state_check_after(const State *state, const char *namespace_name, const char *id, const Strings *after,
                                  const JobRow *earlier);
/* Sets `awaited` for a row's newest version. `earlier` is the row before it, or its parent's, or NULL. */
void job_row_set_awaited(const State *state, JobRow *row, const JobRow *earlier);
/* Whether the job of this name has succeeded. */
bool state_job_has_succeeded(const State *state, const char *namespace_name, const char *id);
/* A job that this one has yet to see succeed, or NULL. */
const char *job_entry_awaited(const State *state, const JobEntry *entry);

/* Its parent's max_running, or 0. */
int64_t job_entry_cap(const JobEntry *entry);
/* Whether it must wait for other children to end, given that `starting` more are about to run. A child that is between
 * steps keeps its place from those that have not begun. */
bool job_entry_is_capped(const JobEntry *entry, int64_t starting);
/* Whether it is a child that StopChildren has cancelled, and that is yet to be stopped. */
bool job_entry_is_cancelled(const JobEntry *entry);

/* The entries of a job's children, in the order of their ids, from `from_id` or with NULL from the first. It may give
 * other jobs too, whose ids begin as a child's does. Both give NULL at the end. */
JobEntry *children_first(const State *state, const JobEntry *parent, const char *from_id, TreeCursor *cursor);
JobEntry *children_next(const JobEntry *parent, TreeCursor *cursor);
bool job_entry_has_cancelled_children(const State *state, const JobEntry *parent);
