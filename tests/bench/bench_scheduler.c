/* How fast the scheduler places, and what one finished task costs while many dispatches wait.
 * Times are this thread's CPU time, so that other load on the machine counts for little. */
#include <stdio.h>

#include "base/os/clock.h"
#include "sim/world.h"

enum {
    NODES = 5000,
    RACKS = 50,
    WAITING = 100000,
    FINISHES = 1000
};

static int64_t cpu_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static World *cluster(int64_t cpu_mhz)
{
    World *world = world_new(1, NULL);
    world->keeps_log = false;
    for (int number = 0; number < NODES; number++) {
        Node *node = world_node(number, cpu_mhz, 65536);
        AUTO_FREE char *rack = xasprintf("r%d", number % RACKS);
        string_map_set(&node->meta, "rack", rack);
        world_add_node(world, node);
    }
    world_settle(world);
    return world;
}

static void place(const char *name, int jobs, int count, const char *wishes)
{
    World *world = cluster(32000);
    for (int number = 0; number < jobs; number++) {
        AUTO_FREE char *id = xasprintf("j%d", number);
        world_register(world, world_job(id, "service", count, 500, 512, wishes, "", ""));
    }
    int64_t planning_ns = 0, longest_ns = 0, began_ns = cpu_ns();
    while (broker_next_time(world->broker) <= world->now_ns) {
        int64_t plan_context_ns = cpu_ns();
        const Plan *plan = broker_next_plan(world->broker, world->now_ns);
        plan_context_ns = cpu_ns() - plan_context_ns;
        planning_ns += plan_context_ns;
        longest_ns = MAX(longest_ns, plan_context_ns);
        if (plan)
            broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    }
    double placed = (double)world->state->tables[TABLE_ALLOCS].count, all_ns = (double)(cpu_ns() - began_ns);
    assert(placed == (double)jobs * count);
    printf("%-34s %9.0f/s scheduling alone, %8.0f/s with encoding and applying; longest round %.1f ms\n", name,
           placed * 1e9 / (double)planning_ns, placed * 1e9 / all_ns, (double)longest_ns / 1e6);
    world_free(world);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void follow_up(void)
{
    World *world = cluster(1000);
    world_register(world, world_job("work", "batch", 1, 1000, 512, ",'ParameterizedJob':{}", "", ""));
    for (int number = 0; number < NODES + WAITING; number++)
        world_dispatch(world, "default", "work");
    world_settle(world);
    const JobEntry *parent = state_job_entry(world->state, "default", "work");
    assert(parent->children[JOB_PENDING] == WAITING);

    AUTO_VEC Ints times = {0};
    for (size_t slot = 0; slot < FINISHES; slot++) {
        int64_t began_ns = cpu_ns();
        world_report(world, world->state->node_slots.items[slot]->allocs.items[0], CLIENT_COMPLETE);
        world_settle(world);
        vec_push(&times, cpu_ns() - began_ns);
    }
    assert(parent->children[JOB_PENDING] == WAITING - FINISHES);
    vec_sort(&times, compare_times);
    int64_t median_ns = times.items[FINISHES / 2], high_ns = times.items[FINISHES * 99 / 100];
    printf("%-34s %9.3f ms from its report to its successor's placement (99th percentile %.3f ms)\n",
           "one task ends, 100,000 wait", (double)median_ns / 1e6, (double)high_ns / 1e6);
    world_free(world);
}

int main(void)
{
    printf("On 5,000 simulated nodes, with no disk or network:\n");
    place("1,000 jobs of 200", 1000, 200, "");
    place("1,000 jobs of 200, with spread", 1000, 200,
          ",'Spreads':[{'Attribute':'${meta.rack}','Weight':100}],'Constraints':[{'LTarget':'${attr.kernel.name}','"
          "RTarget':'linux'}]");
    place("4 jobs of 50,000", 4, 50000, "");
    place("50,000 jobs of 1", 50000, 1, "");
    follow_up();
    return 0;
}
