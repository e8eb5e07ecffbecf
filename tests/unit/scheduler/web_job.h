/* The job "web" as its versions are released, and the nodes that it runs on. */
#pragma once

#include "support/cluster.h"

/* The CPU tells the versions apart. */
static inline void release(const char *kind, int64_t count, int64_t cpu_mhz, const char *group)
{
    run(world_job("web", kind, count, cpu_mhz, 64, "", group, ""));
}

static inline int live_of(int64_t version)
{
    int count = 0;
    VEC_EACH (alloc, &job_named("web")->allocs)
        count += alloc_is_live(alloc) && alloc->job->version == version;
    return count;
}

/* What was told to stop does, and what is new gets this verdict. */
static inline void judge_all(const char *name, Health health)
{
    const JobEntry *job = job_named(name);
    for (size_t at = 0, count = job->allocs.count; at < count; at++) {
        const Alloc *alloc = job->allocs.items[at];
        if (alloc->desired != DESIRED_RUN)
            world_report(world, alloc, CLIENT_COMPLETE);
        else if (alloc->health == HEALTH_UNDECIDED && alloc->status <= CLIENT_RUNNING)
            world_judge(world, alloc, health);
    }
    world_settle(world);
}

static inline void start(const char *kind, int64_t count, const char *group)
{
    add_node(world_node(1, 4000, 8192));
    release(kind, count, 100, group);
    judge_all("web", HEALTH_GOOD);
}

static inline DeploymentStatus status(void)
{
    return job_named("web")->deployment->status;
}

static inline bool steer(Steering action)
{
    bool taken = !world_steer(world, job_named("web")->deployment, action)->refusal;
    world_settle(world);
    return taken;
}

static inline Id node_id(int number)
{
    AUTO_RECORD Node *node = world_node(number, 1, 1);
    return node->id;
}

static inline void set_node(int number, NodesAction action)
{
    world_set_nodes(world, node_id(number), action);
    world_settle(world);
}
