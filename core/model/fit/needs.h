/* What a group needs a node to be, whatever else runs there: its place, drivers, volumes and constraints. */
#pragma once

#include "base/data/hash.h"
#include "model/cluster/node.h"
#include "model/job/job.h"
#include "model/record/cluster_version.h"

/* One side of a comparison: a node's fact if it is written "${name}", and otherwise the text itself. */
typedef struct {
    char *text;
    bool is_fact;
} Target;

Target target_parse(const char *text);
/* NULL if the node does not have the fact. */
const char *target_value(Target target, const Node *node, IdText *room);

typedef struct {
    Target left, right;
    const char *operand;
    Matcher *matcher;
    int64_t weight; /* of an affinity */
} Comparison;

typedef enum {
    NEED_DATACENTER,
    NEED_POOL,
    NEED_CONSTRAINT,
    NEED_PROPERTY,
    NEED_DRIVER,
    NEED_VOLUME,
    NEED_NETWORK_MODE,
    NEED_HOST_NETWORK,
    NEED_VERSION, /* an older node would pass over a key that it does not know */
} NeedKind;

typedef struct {
    NeedKind kind;
    char *label; /* such as "${attr.kernel.name} = linux" or "driver docker" */
    const char *name;
    const VolumeRequest *volume;
    int64_t version;
    Comparison comparison;
    bool is_for_starting; /* what runs on a node that does not meet it stays there */
} Need;

/* A distinct_hosts or distinct_property constraint: at most `limit` allocations for each value. */
typedef struct {
    Target target;
    int64_t limit;
    bool whole_job; /* counts the allocations of every group */
    char *label;
} Distinct;

typedef struct {
    const Job *job;
    VEC(Need) all;
    VEC(Distinct) distincts;
    VEC(Comparison) affinities;
    Hash labels; /* while they are gathered */
} Needs;

/* The cluster version that a node must know to run the group. */
static inline VersionNeed group_version_need(const Job *job, const Group *group)
{
    return record_version_need_with(job, &job->groups, group);
}

/* Nodes of the first cluster version take named identities, and give the task none. */
bool group_exposes_named_identities(const Group *group);

/* Borrows the job. */
Needs needs_of(const Job *job, const Group *group);
/* Of something that is no job, and has only these. */
Needs needs_of_constraints(const Constraints *constraints);
void needs_free(Needs *needs);
/* Adds bytes that are the same only for needs that judge every node alike, and in the same order. The distinct_
 * constraints are no part of that. */
void needs_add_key(Buf *key, const Needs *needs);

bool need_is_met(const Needs *needs, const Need *need, const Node *node);
/* NULL if all are met. For an allocation that is `running` already, a plugin's bad spell does not count. */
const Need *needs_first_unmet(const Needs *needs, const Node *node, bool running);
/* What it cost to test one node against the needs and affinities. Call it after each. */
int64_t needs_take_effort(const Needs *needs);
/* How well the node suits the affinities, from -1 to 1. */
double needs_affinity(const Needs *needs, const Node *node);
