/* The scheduler's work is counted, is bounded in each time slice, and grows no faster than what it places. */
#include "scheduler/eval_pass.h"
#include "support/cluster.h"

static Job *job_with_ports(const char *id, int64_t count, int ports)
{
    AUTO_BUF Buf network = {0};
    buf_add_text(&network, ",'Networks':[{'DynamicPorts':[");
    for (int at = 0; at < ports; at++)
        buf_printf(&network, "%s{'Label':'p%d'}", at ? "," : "", at);
    buf_add_text(&network, "]}]");
    return world_job(id, "service", count, 1, 10, "", buf_text(&network), "");
}

static Node *node_with_ports(int number, int64_t ports)
{
    Node *node = world_node(number, 100000, 100000);
    node->min_dynamic_port = 20000;
    node->max_dynamic_port = 20000 + ports - 1;
    return node;
}

typedef struct {
    int64_t placed, slices, effort, longest_slice;
} Work;

/* Registers the job, and counts the work of one whole pass over it. */
static Work work_of(Job *job)
{
    AUTO_FREE char *id = xstrdup(job->id);
    assert_null(world_register(world, job)->refusal);
    CLEANUP(scheduler_free) Scheduler scheduler = {.state = world->state, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    EvalPass *pass = pass_begin(&plan_context, job_named(id), job_named(id)->row);
    Work work = {0};
    for (; !pass->finished; work.slices++) {
        pass_run_slice(pass, INT64_MAX);
        work.longest_slice = MAX(work.longest_slice, plan_context.effort - work.effort);
        work.effort = plan_context.effort;
    }
    VEC_EACH (group, &pass->groups)
        work.placed += group.placed;
    return work;
}

static void every_free_dynamic_port_is_found_among_the_reserved_ones(void **state)
{
    (void)state;
    Node *node = node_with_ports(1, 200);
    for (int64_t number = 19990; number < 20210; number++) {
        if (number % 10 < 3)
            vec_push(&node->reserved_ports, number);
        if (number % 10 >= 2 && number % 10 < 5)
            vec_push(&node->addresses.items[0]->reserved_ports, number);
    }
    add_node(node);
    for (int round = 0; round < 2; round++) {
        run(job_with_ports("wide", 11, 10));
        assert_int_equal(job_named("wide")->live, 10);
        const Ints *taken = &world->state->node_slots.items[0]->usage.ports;
        assert_int_equal(taken->count, 100);
        bool seen[200] = {0};
        VEC_EACH (alloc, &job_named("wide")->allocs) {
            for (size_t at = 0; alloc_is_live(alloc) && at < alloc->assignment->ports.count; at++) {
                const AssignedPort *port = alloc->assignment->ports.items[at];
                assert_in_range(port->value, 20000, 20199);
                assert_true(port->value % 10 >= 5 && !seen[port->value - 20000]);
                assert_true(ints_contain(taken, port_key(port)));
                seen[port->value - 20000] = true;
            }
        }
        stop("wide");
        assert_int_equal(taken->count, 0);
    }
}

static void a_plan_has_fewer_allocations_when_each_has_many_ports(void **state)
{
    (void)state;
    for (int number = 0; number < 5; number++)
        add_node(node_with_ports(number, 12000));
    assert_null(world_register(world, job_with_ports("wide", 500, 100))->refusal);
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    assert_in_range(plan->parts.items[0]->placements.count, 1, 100);
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    world_settle(world);
    assert_int_equal(job_named("wide")->live, 500);
}

static void picking_ports_counts_as_effort_and_ends_a_time_slice(void **state)
{
    (void)state;
    for (int number = 0; number < 10; number++)
        add_node(node_with_ports(number, 12000));
    Work work = work_of(job_with_ports("wide", 1205, 100));
    assert_int_equal(work.placed, 1200);
    assert_true(work.effort > 1200 * 100);
    assert_in_range(work.longest_slice, 1, 2 * SLICE_EFFORT);
    world_settle(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(every_free_dynamic_port_is_found_among_the_reserved_ones),
        cluster_test(a_plan_has_fewer_allocations_when_each_has_many_ports),
        cluster_test(picking_ports_counts_as_effort_and_ends_a_time_slice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
