/* A cluster in memory for each cmocka test, and ways to look at it. Jobs are in the default namespace unless their
 * name is NAMESPACE:ID. */
#pragma once

#include "sim/world.h"
#include "support/loop.h"

/* For a group that is updated without a deployment. */
#define AT_ONCE ",'Update':{'MaxParallel':0}"

static World *world;

static inline int cluster_make(void **state)
{
    (void)state;
    world = world_new(1, NULL);
    return 0;
}

/* Every test also requires that the audit finds nothing. */
static inline int cluster_free(void **state)
{
    (void)state;
    int64_t faults = world_faults(world);
    world_free(world);
    return faults ? -1 : 0;
}
#define cluster_test(test) cmocka_unit_test_setup_teardown(test, cluster_make, cluster_free)

/* No command lowers it, so this writes to the row. */
static inline void set_cluster_version(int64_t version)
{
    ((Cluster *)state_cluster(world->state))->version = version;
}

static inline JobEntry *job_named(const char *name)
{
    const char *colon = strchr(name, ':');
    AUTO_FREE char *namespace_name = colon ? xmemdup(name, (size_t)(colon - name)) : xstrdup(DEFAULT_NAMESPACE);
    JobEntry *entry = state_job_entry(world->state, namespace_name, colon ? colon + 1 : name);
    assert_non_null(entry);
    return entry;
}

static inline void run(Job *job)
{
    assert_null(world_register(world, job)->refusal);
    world_settle(world);
}

static inline Node *node_in_rack(int number, int64_t cpu_mhz, const char *rack)
{
    Node *node = world_node(number, cpu_mhz, 8192);
    string_map_set(&node->meta, "rack", rack);
    return node;
}

static inline void add_node(Node *node)
{
    world_add_node(world, node);
    world_settle(world);
}

/* Its newest live allocation. */
static inline const Alloc *live_alloc(const char *name)
{
    const Alloc *newest = NULL;
    VEC_EACH (alloc, &job_named(name)->allocs)
        if (alloc_is_live(alloc) && (!newest || alloc->create_index > newest->create_index))
            newest = alloc;
    assert_non_null(newest);
    return newest;
}

static inline void end_one(const char *name, ClientStatus status)
{
    world_report(world, live_alloc(name), status);
    world_settle(world);
}

/* Stops a job, whose tasks then end. */
static inline void stop(const char *name)
{
    JobEntry *job = job_named(name);
    world_stop(world, job->namespace_name, job->id, false);
    world_settle(world);
    for (size_t at = 0; at < job->allocs.count; at++)
        world_report(world, job->allocs.items[at], CLIENT_COMPLETE);
    world_settle(world);
}

static inline int live_on(const char *name, const char *node_name)
{
    int count = 0;
    VEC_EACH (alloc, &job_named(name)->allocs)
        count += alloc_is_live(alloc) && text_equal(state_node(world->state, alloc->node_id)->name, node_name);
    return count;
}
