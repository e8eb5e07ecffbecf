/* The scheduler's work is counted, is bounded in each time slice, and grows no faster than what it places. */
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "state/pinned.h"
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

static Job *job_with_groups(int groups, int64_t cpu_mhz)
{
    Job *job = world_job("many", "service", 5, cpu_mhz, 16, "", "", "");
    for (int number = 1; number < groups; number++) {
        Group *group = record_clone(job->groups.items[0]);
        AUTO_FREE char *name = xasprintf("g%d", number);
        text_set(&group->name, name);
        vec_push(&job->groups, group);
    }
    return job;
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

static void a_spread_by_node_costs_a_step_for_each_rack_and_not_for_each_node(void **state)
{
    (void)state;
    const char *const racks[] = {"a", "b", "c", "d"};
    for (int number = 0; number < 400; number++)
        world_add_node(world, node_in_rack(number, 4000, racks[number % 4]));
    const char *spreads = ",'Spreads':[{'Attribute':'${node.unique.name}'},{'Attribute':'${meta.rack}'}]";
    Work work = work_of(world_job("web", "service", 800, 10, 16, spreads, "", ""));
    assert_in_range(work.effort, 800, 800 * 30);
    world_settle(world);
    VEC_EACH (node, &world->state->node_slots)
        assert_int_equal(node->allocs.count, 2);
}

static void a_value_that_one_node_has_counts_as_much_as_one_that_many_share(void **state)
{
    (void)state;
    const char *const racks[] = {"alone", "shared", "shared", "shared", "single"};
    for (int number = 0; number < 5; number++)
        add_node(node_in_rack(number, 4000, racks[number]));
    run(world_job("web", "service", 18, 10, 16, ",'Spreads':[{'Attribute':'${meta.rack}'}]", "", ""));
    assert_int_equal(live_on("web", "n0"), 6);
    assert_int_equal(live_on("web", "n4"), 6);
}

static void a_search_for_victims_reads_only_the_nodes_that_changed(void **state)
{
    (void)state;
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'ServiceSchedulerEnabled':true}}"));
    for (int number = 0; number < 50; number++)
        world_add_node(world, world_node(number, 3000, 8192));
    run(world_job("low", "service", 50 * 30, 100, 16, ",'Priority':10", "", ""));
    Work work = work_of(world_job("high", "service", 200, 300, 16, ",'Priority':90", "", ""));
    assert_int_equal(work.placed, 200);
    /* Reading the 30 allocations of each of 32 nodes would be about 1,000 for each placement, at the least. */
    assert_in_range(work.effort, 200, 200 * 300);
    world_settle(world);
    assert_int_equal(job_named("high")->live, 200);
    assert_int_equal(job_named("low")->live, 50 * 30 - 200 * 3);
}

static void a_group_does_not_read_the_placements_of_the_others(void **state)
{
    (void)state;
    for (int number = 0; number < 50; number++)
        world_add_node(world, world_node(number, 100000, 100000));
    Job *job = job_with_groups(300, 10);
    Work work = work_of(job);
    assert_int_equal(work.placed, 1500);
    /* Reading them would be 300 * 1500 / 2. */
    assert_in_range(work.effort, 1500, 1500 * 10 + 300 * 50);
    world_settle(world);
}

/* Each asks for a megabyte more than the one before. */
static Job *job_with_unlike_groups(int groups, int64_t least_memory_mb)
{
    Job *job = job_with_groups(groups, 10);
    for (size_t at = 0; at < job->groups.count; at++) {
        record_replace(&job->groups.items[at], record_copy(job->groups.items[at]));
        job->groups.items[at]->tasks.items[0]->resources->memory_mb = least_memory_mb + (int64_t)at;
    }
    return job;
}

static void many_unlike_groups_share_a_filter_and_each_scores_a_part_of_the_nodes(void **state)
{
    (void)state;
    for (int number = 0; number < 3000; number++)
        world_add_node(world, world_node(number, 100000, 100000));
    Job *job = job_with_unlike_groups(1000, 16);
    VEC_EACH (group, &job->groups)
        group->count = 1;
    Work work = work_of(job);
    assert_int_equal(work.placed, 1000);
    /* Scoring every node for each would be 3000 apiece, and filtering them several times that. */
    assert_in_range(work.effort, 1000, 1000 * 600);
    world_settle(world);
    size_t nodes_used = 0;
    VEC_EACH (node, &world->state->node_slots)
        nodes_used += node->allocs.count > 0;
    /* Six would hold them. */
    assert_in_range(nodes_used, 6, 20);
}

static void a_group_of_many_finds_the_last_room_and_the_node_that_it_prefers(void **state)
{
    (void)state;
    for (int number = 0; number < 600; number++)
        world_add_node(world, world_node(number, 100000, number % 300 == 255 ? 10000000 : 100000));
    Job *job = job_with_unlike_groups(1000, 16);
    VEC_EACH (group, &job->groups) {
        group->count = 1;
        if (group_at % 10 == 0)
            group->tasks.items[0]->resources->memory_mb += 100000;
        else if (group_at % 10 == 1)
            vec_push(&group->affinities,
                     world_parse(&affinity_type,
                                 "{'LTarget':'${node.unique.name}','RTarget':'n555','Operand':'=','Weight':100}"));
    }
    run(job);
    assert_int_equal(job_named("many")->live, 1000);
    VEC_EACH (alloc, &job_named("many")->allocs)
        if (alloc->group % 10 == 1)
            assert_string_equal(state_node(world->state, alloc->node_id)->name, "n555");
}

static void a_dry_run_goes_on_from_its_view_while_the_state_changes(void **state)
{
    (void)state;
    add_node(node_with_ports(1, 100));
    run(job_with_ports("web", 4, 10));
    AUTO_STATE State *view = state_pin(world->state);
    const JobEntry *entry = state_pin_job(view, world->state, job_named("web"));
    AUTO_RECORD Job *larger = job_with_ports("web", 12, 10);
    job_canonicalize(larger);
    AUTO_RECORD JobRow *row = job_row_next(entry->row, larger, &(VersionOptions){.index = view->index + 1});
    CLEANUP(scheduler_free) Scheduler scheduler = {.state = view, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    plan_context.dry_run = true;
    EvalPass *pass = pass_begin(&plan_context, entry, row);
    pass_run_slice(pass, 1);

    stop("web");
    world_stop(world, DEFAULT_NAMESPACE, "web", true);
    world_set_nodes(world, world->state->node_slots.items[0]->id, NODES_PURGED);
    world_settle(world);
    world_collect(world, true, 0);
    assert_int_equal(world->state->node_entries.count, 0);
    while (!pass->finished)
        pass_run_slice(pass, 1);
    const GroupPass *group = pass->groups.items;
    assert_true(group->updated == 4 && group->placed == 6 && group->waiting == 2);
}

static void many_waiting_groups_are_explained_in_slices(void **state)
{
    (void)state;
    for (int number = 0; number < 200; number++)
        world_add_node(world, world_node(number, 1000, 1000));
    run(job_with_groups(100, 2000));
    CLEANUP(scheduler_free) Scheduler scheduler = {.state = world->state, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    Explainer *explainer =
        explainer_new(pass_new(&plan_context, job_named("many"), job_named("many")->row, NULL), NULL, world->state);
    AUTO_RECORD Explanation *explanation = NULL;
    int slices = 0;
    for (; !explanation; slices++)
        explanation = record_ref(explain_some(explainer));
    explainer_free(explainer);
    assert_in_range(slices, 4, 10);
    assert_int_equal(explanation->groups.count, 100);
    assert_string_equal(vec_last(&explanation->groups)->name, "g99");
    assert_string_equal(explanation->summary, "500 allocations wait to be placed.");
}

static void take_turn(void)
{
    assert_true(broker_has_work(world->broker));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    if (plan)
        broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
}

static bool any_job_waits(void)
{
    BrokerStats stats = broker_stats(world->broker);
    vec_free(&stats.waiting);
    return stats.waiting_jobs;
}

/* The last of its groups fits, and the others are each too large for any node in a way of their own. */
static void begin_job_whose_searches_outlast_a_plan(void)
{
    for (int number = 0; number < 90; number++)
        world_add_node(world, world_node(number, 1000, 1000));
    world_settle(world);
    broker_set_slice_effort(world->broker, 500);
    Job *job = job_with_unlike_groups(200, 2000);
    vec_last(&job->groups)->tasks.items[0]->resources->memory_mb = 16;
    assert_null(world_register(world, job)->refusal);
    while (!any_job_waits())
        take_turn();
    assert_true(broker_has_work(world->broker));
}

static void groups_that_fit_nowhere_hold_up_neither_the_later_ones_nor_other_jobs(void **state)
{
    (void)state;
    begin_job_whose_searches_outlast_a_plan();
    assert_null(world_register(world, world_job("small", "service", 1, 10, 16, "", "", ""))->refusal);
    while (!job_named("small")->live)
        take_turn();
    assert_int_equal(job_named("many")->live, 0);
    world_settle(world);
    assert_int_equal(job_named("many")->live, 5);
    assert_int_equal(job_entry_blocked_eval(job_named("many"))->failures.count, 199);
}

static void room_that_appears_for_a_group_that_was_searched_already_is_used(void **state)
{
    (void)state;
    begin_job_whose_searches_outlast_a_plan();
    /* The plan that begins its deployment has changed the job, which alone would call for another pass. */
    while (!job_entry_blocked_eval(job_named("many")))
        take_turn();
    world_settle(world);
    broker_begin_audit(world->broker);
    assert_null(broker_next_plan(world->broker, world->now_ns));
    for (int turn = 0; turn < 40; turn++)
        take_turn();
    world_add_node(world, world_node(99, 1000, 2000));
    world_settle(world);
    assert_int_equal(job_named("many")->tallies[0].filled, 1);
}

static void a_job_that_is_purged_and_collected_while_it_is_reconciled_is_forgotten(void **state)
{
    (void)state;
    broker_set_slice_effort(world->broker, 10);
    assert_null(world_register(world, world_job("huge", "service", 1000, 10, 16, "", "", ""))->refusal);
    for (int turn = 0; turn < 2; turn++)
        assert_null(broker_next_plan(world->broker, world->now_ns));
    world_stop(world, DEFAULT_NAMESPACE, "huge", true);
    world_collect(world, true, 0);
    world_settle(world);
    world_collect(world, true, 0);
    assert_int_equal(world->state->job_entries.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(every_free_dynamic_port_is_found_among_the_reserved_ones),
        cluster_test(a_plan_has_fewer_allocations_when_each_has_many_ports),
        cluster_test(picking_ports_counts_as_effort_and_ends_a_time_slice),
        cluster_test(a_spread_by_node_costs_a_step_for_each_rack_and_not_for_each_node),
        cluster_test(a_value_that_one_node_has_counts_as_much_as_one_that_many_share),
        cluster_test(a_search_for_victims_reads_only_the_nodes_that_changed),
        cluster_test(a_group_does_not_read_the_placements_of_the_others),
        cluster_test(many_unlike_groups_share_a_filter_and_each_scores_a_part_of_the_nodes),
        cluster_test(a_group_of_many_finds_the_last_room_and_the_node_that_it_prefers),
        cluster_test(a_dry_run_goes_on_from_its_view_while_the_state_changes),
        cluster_test(groups_that_fit_nowhere_hold_up_neither_the_later_ones_nor_other_jobs),
        cluster_test(room_that_appears_for_a_group_that_was_searched_already_is_used),
        cluster_test(a_job_that_is_purged_and_collected_while_it_is_reconciled_is_forgotten),
        cluster_test(many_waiting_groups_are_explained_in_slices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
