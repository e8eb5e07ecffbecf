/* Finds everything that is wrong with a job, and what in it orch would not act on. */
#pragma once

#include "model/job/job.h"

/* What a server's configuration decides. */
typedef struct {
    int64_t max_priority;
    int64_t max_count; /* of all groups together; 0 for no limit but each group's */
} JobLimits;

/* Those of a server that sets none, and the widest that any server can set. */
extern const JobLimits job_default_limits, job_widest_limits;

enum {
    JOB_MAX_GROUP_COUNT = 1000000,
    JOB_MAX_GANG_SIZE = 1000,
    JOB_MAX_AFTER = 1000, /* names in one `after` */
    JOB_MAX_DEPTH = 12    /* of records inside each other */
};
/* Of cpu, cores, memory, disk or devices, in a task and in a whole group. */
#define JOB_MAX_QUANTITY (INT64_C(1) << 40)

typedef struct {
    bool is_warning;
    char *where; /* such as `group "web", task "app", resources`; "" for the job itself */
    char *message;
    const void *records[JOB_MAX_DEPTH]; /* borrowed: from the job inwards */
    const Field *fields[JOB_MAX_DEPTH]; /* of each record, the one that leads on; the last may be NULL */
    size_t depth;
} JobProblem;
typedef VEC(JobProblem) JobProblems;

/* The job is canonical. Reads the time zone of a periodic job from disk. */
void job_find_problems(const Job *job, const JobLimits *limits, JobProblems *problems);
void job_problems_free(JobProblems *problems);
/* Where and what, as one line. */
char *job_problem_text(const JobProblem *problem);

/* The same as one ERROR_INVALID, with a line for each problem. Warnings are appended, if they are wanted. */
MUST_USE Error *job_validate(const Job *job, const JobLimits *limits, Strings *warnings);

/* How many datacenters, constraints, affinities, spreads and volumes apply to the group. */
size_t group_rule_count(const Job *job, const Group *group);
