/* How far the passes over a job have got, when one plan has too little time for all of its requests.
 *
 * What was placed is in the state. What could not be placed leaves no trace there, so the next pass would try it again,
 * and might never reach the rest. It skips those requests instead. The owner must evaluate the job afresh once a pass
 * finishes, if anything has happened since `index` that could have helped them. */
#pragma once

#include "scheduler/plan_context.h"

typedef struct {
    PlacementClass *placement_class; /* held, with its filter; NULL if the group had no need of it */
    int64_t revision;                /* these two say which group it is */
    int32_t position;

    bool searched; /* the rest is set: see GroupPass */
    size_t unplaced;
    bool out_of_room, brings_room;
    OrchVerdict *refusal;
    PlacementFailure *failure;
} GroupProgress;

/* A zeroed one is empty. */
typedef struct {
    int64_t revision, cluster_index; /* it holds for this version of the job, and these settings */
    size_t groups_filtered;
    int64_t index; /* of the state in which the first search failed, or 0 */
    VEC(GroupProgress) groups;
} PassProgress;

/* Empties it. */
void pass_progress_free(PassProgress *progress);
/* Empties it if the job or the cluster's settings have changed. */
void pass_progress_check(PassProgress *progress, const State *state, const JobEntry *entry);
/* Adds what an unfinished pass has found. Returns whether that includes its failed searches: cheap ones are left to be
 * made again. */
bool pass_progress_record(PassProgress *progress, const EvalPass *pass);

/* For the files of this folder: before reconciling, and after. */
void pass_resume_filtering(EvalPass *pass);
void pass_resume_placing(EvalPass *pass);
