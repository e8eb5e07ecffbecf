/* Finds a thing by its id, or by a prefix that only one has. An ambiguous prefix is an error that lists the matches.
 * Each sets the namespace of later requests to that of what it found. The caller frees the result. */
#pragma once

#include "cmd/orch/cli/remote.h"

MUST_USE Error *find_job(Cli *cli, const char *prefix, json_t **job);
MUST_USE Error *find_alloc(Cli *cli, const char *prefix, json_t **alloc);
MUST_USE Error *find_eval(Cli *cli, const char *prefix, json_t **eval);
MUST_USE Error *find_deployment(Cli *cli, const char *prefix, json_t **deployment);
MUST_USE Error *find_scaling_policy(Cli *cli, const char *prefix, json_t **policy);
/* A node's name does as well as its id. With NULL, the node of the agent that is asked. */
MUST_USE Error *find_node(Cli *cli, const char *prefix, json_t **node);

/* Of a list of what has the prefix, borrows the only one, or the one with just that id. */
MUST_USE Error *only_match(const char *kind, const char *prefix, const json_t *matches, json_t **match);

/* What names the job in a command that is suggested: its id, after -namespace if need be. The caller frees it. */
char *job_arguments(const Cli *cli, const char *id);

#define JOB_FLAG                                                                                                       \
    SWITCH("job", "Take the argument for a job, and use its newest allocation, a running one if it has any.")
#define GROUP_FLAG TEXT("group", "NAME", "With -job, use an allocation of this group.")
#define TASK_FLAG TEXT("task", "NAME", "The task, where the allocation has several.")
/* The allocation that the first argument names, minding JOB_FLAG and GROUP_FLAG. */
MUST_USE Error *find_target_alloc(Cli *cli, json_t **alloc);
/* The job's newest allocation, a running one if it has any, that suits -group and -task. */
MUST_USE Error *find_alloc_of_job(Cli *cli, const char *job_prefix, json_t **alloc);
/* The allocation's group in its job; borrowed. */
json_t *group_of_alloc(const json_t *alloc);
/* Checks that the allocation has the task, or with NULL, picks its only one. The name is borrowed. */
MUST_USE Error *find_task(const json_t *alloc, const char *wanted, const char **task);
