/* Work that waits starts when it can, unprompted, whatever made it wait. */
#include "support/cluster.h"

#define IN_TEAM ",'Namespace':'team'"

static void dispatches_start_when_room_frees_whatever_the_quota_says(void **state)
{
    const char *const limits[] = {"{}", "{'CPU':99999999}", "{'CPU':1000}"};
    for (size_t at = 0; at < COUNT_OF(limits); at++) {
        assert_int_equal(cluster_free(state), 0);
        cluster_make(state);
        add_node(world_node(1, 1000, 8192));
        world_set_quota(world, "team", limits[at]);
        run(world_job("eater", "service", 1, 950, 64, IN_TEAM, "", ""));
        run(world_job("work", "batch", 1, 600, 64, IN_TEAM ",'ParameterizedJob':{}", "", ""));
        AUTO_STRINGS Strings children = {0};
        for (int count = 0; count < 5; count++)
            vec_push(&children, xasprintf("team:%s", world_dispatch(world, "team", "work")->id));
        world_settle(world);
        assert_int_equal(job_named("team:work")->children[JOB_PENDING], 5);
        stop("team:eater");
        VEC_EACH (child, &children)
            end_one(child, CLIENT_COMPLETE);
        assert_int_equal(job_named("team:work")->children[JOB_DEAD], 5);
    }
}

static void a_system_job_gets_onto_a_node_that_frees_room(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("eater", "service", 1, 950, 64, "", "", ""));
    add_node(world_node(2, 500, 8192));
    run(world_job("daemon", "system", 1, 100, 64, "", "", ""));
    assert_int_equal(job_named("daemon")->live, 1);
    assert_int_equal(job_entry_queued(job_named("daemon"), 0), 1);
    stop("eater");
    assert_int_equal(job_named("daemon")->live, 2);
    assert_int_equal(job_named("daemon")->blocked_evals, 0);
}

static void room_that_is_freed_while_a_plan_is_out_is_not_missed(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("first", "batch", 1, 1000, 64, "", "", ""));
    world_register(world, world_job("second", "batch", 1, 1000, 64, "", "", ""));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    world_report(world, live_alloc("first"), CLIENT_COMPLETE);
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    assert_int_equal(job_named("second")->blocked_evals, 1);
    world_settle(world);
    assert_int_equal(job_named("second")->live, 1);
}

static void a_second_wait_does_not_forget_the_first(void **state)
{
    (void)state;
    add_node(node_in_rack(1, 1000, "a"));
    add_node(node_in_rack(2, 1000, "b"));
    run(world_job("on-a", "service", 1, 1000, 64, ",'Constraints':[{'LTarget':'${meta.rack}','RTarget':'a'}]", "", ""));
    run(world_job("on-b", "service", 1, 1000, 64, "", "", ""));
    run(world_job("late", "batch", 2, 1000, 64, "", "", ""));
    stop("on-a");
    run(world_job("late", "batch", 2, 1000, 64, "", "", ""));
    assert_int_equal(job_named("late")->blocked_evals, 1);
    stop("on-b");
    assert_int_equal(job_named("late")->live, 2);
}

static void a_preempted_batch_job_is_placed_again(void **state)
{
    (void)state;
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'ServiceSchedulerEnabled':true}}"));
    add_node(world_node(1, 1000, 8192));
    run(world_job("low", "batch", 1, 1000, 64, ",'Priority':20", "", ""));
    Id victim = live_alloc("low")->id;
    run(world_job("high", "service", 1, 1000, 64, ",'Priority':80", "", ""));
    world_report(world, state_alloc(world->state, victim), CLIENT_COMPLETE);
    world_collect(world, true, 0);
    assert_int_equal(job_named("low")->status, JOB_PENDING);
    stop("high");
    assert_int_equal(job_named("low")->live, 1);
}

static void a_job_that_lowers_its_priority_does_not_hold_back_those_behind_it(void **state)
{
    (void)state;
    run(world_job("first", "service", 1, 1000, 64, ",'Priority':50", "", ""));
    run(world_job("second", "service", 1, 1000, 64, ",'Priority':50", "", ""));
    run(world_job("lesser", "service", 1, 1000, 64, ",'Priority':30", "", ""));
    world_register(world, world_job("first", "service", 1, 1000, 64, ",'Priority':20", "", ""));
    add_node(world_node(1, 1000, 8192));
    assert_int_equal(job_named("second")->live, 1);
}

static void a_volume_or_disk_that_appears_wakes_the_work(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("volume", "batch", 1, 10, 64, "", ",'Volumes':{'v':{'Type':'host','Source':'data'}}", ""));
    run(world_job("disk", "batch", 1, 10, 64, "", ",'EphemeralDisk':{'SizeMB':600000}", ""));
    assert_int_equal(world->state->jobs_by_status[JOB_PENDING], 2);
    Node *node = world_node(1, 1000, 8192);
    node->total.disk_mb = 700000;
    vec_push(&node->host_volumes, world_parse(&host_volume_type, "{'Name':'data','Path':'/data'}"));
    add_node(node);
    assert_int_equal(world->state->jobs_by_status[JOB_RUNNING], 2);
}

static void waiting_and_collection_do_not_reset_the_reschedule_count(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("flaky", "batch", 1, 1000, 64, "",
                  ",'ReschedulePolicy':{'Attempts':2,'Interval':'24h','Delay':'5s','DelayFunction':'constant'}", ""));
    for (int attempt = 0; attempt < 2; attempt++) {
        end_one("flaky", CLIENT_FAILED);
        run(world_job("eater", "service", 1, 1000, 64, "", "", ""));
        world_wait(world, HOUR);
        world_collect(world, true, 0);
        assert_int_equal(job_named("flaky")->status, JOB_PENDING);
        stop("eater");
    }
    end_one("flaky", CLIENT_FAILED);
    world_wait(world, HOUR);
    assert_int_equal(job_named("flaky")->status, JOB_DEAD);
    assert_int_equal(job_named("flaky")->tallies[0].by_status[CLIENT_FAILED], 3);
}

static void a_stop_that_overtakes_a_reschedule_uses_up_no_attempt(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("web", "service", 1, 500, 64, "",
                  ",'ReschedulePolicy':{'Unlimited':false,'Attempts':1,'Interval':'24h','Delay':'5s',"
                  "'DelayFunction':'constant'}" AT_ONCE,
                  ""));
    Id failed = live_alloc("web")->id;
    world_report(world, live_alloc("web"), CLIENT_FAILED);
    world_settle(world);
    world->now_ns += 10 * SECOND;
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    assert_int_equal(plan->parts.items[0]->placements.count, 1);
    world_must(world, &(StopAlloc){RECORD_OF(stop_alloc_type), .alloc_id = failed, .eval_id = id_new()});
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    world_settle(world);
    assert_int_equal(alloc_history(live_alloc("web"))->reschedules.count, 0);

    world_report(world, live_alloc("web"), CLIENT_FAILED);
    world_wait(world, MINUTE);
    assert_int_equal(job_named("web")->live, 1);
}

static void finished_work_does_not_run_again_after_it_is_collected(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("work", "batch", 3, 500, 64, "", "", ""));
    end_one("work", CLIENT_COMPLETE);
    world_collect(world, true, HOUR);
    assert_int_equal(job_named("work")->allocs.count, 3);
    world_collect(world, false, 0);
    assert_int_equal(job_named("work")->allocs.count, 2);
    world_new_leader(world);
    end_one("work", CLIENT_COMPLETE);
    end_one("work", CLIENT_COMPLETE);
    assert_int_equal(job_named("work")->status, JOB_DEAD);
    assert_int_equal(job_named("work")->tallies[0].by_status[CLIENT_COMPLETE], 3);
}

static void a_hold_lapses_so_that_small_work_is_not_stranded_behind_a_task_that_never_ends(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("endless", "batch", 1, 500, 64, "", "", ""));
    run(world_job("large", "batch", 1, 900, 64, "", "", ""));
    world_wait(world, RESERVE_AFTER);
    run(world_job("small", "batch", 1, 100, 64, "", "", ""));
    run(world_job("urgent", "batch", 1, 100, 64, ",'Priority':51", "", ""));
    assert_int_equal(job_named("small")->live, 0);
    assert_int_equal(job_named("urgent")->live, 1);
    world_wait(world, 5 * MINUTE);
    assert_int_equal(job_named("small")->live, 1);
}

static void nothing_is_held_where_only_services_are_in_the_way(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("web", "service", 1, 500, 64, "", "", ""));
    run(world_job("large", "batch", 1, 900, 64, "", "", ""));
    world_wait(world, RESERVE_AFTER + SECOND);
    run(world_job("small", "batch", 1, 100, 64, "", "", ""));
    assert_int_equal(job_named("small")->live, 1);
}

static void a_huge_job_spans_plans_and_lets_a_small_one_in(void **state)
{
    (void)state;
    add_node(world_node(1, 1000000, 1000000));
    world_register(world, world_job("huge", "batch", 3000, 1, 10, "", ",'EphemeralDisk':{'SizeMB':110}", ""));
    world_register(world, world_job("small", "batch", 1, 1, 10, "", "", ""));
    broker_plan_done(world->broker, world_must(world, broker_next_plan(world->broker, world->now_ns)), world->now_ns);
    assert_int_equal(job_named("small")->live, 1);
    assert_in_range(job_named("huge")->live, 1, COMMAND_ROWS);
    assert_int_equal(job_named("huge")->pending_evals, 1);
    world_settle(world);
    assert_int_equal(job_named("huge")->live, 3000);
    assert_int_equal(job_named("huge")->evals.count, 1);
}

static void a_large_job_rests_between_plans_only_while_small_jobs_are_about(void **state)
{
    (void)state;
    const char *disk = ",'EphemeralDisk':{'SizeMB':110}";
    for (int number = 1; number <= 4; number++)
        add_node(world_node(number, 1000000, 1000000));
    run(world_job("large", "batch", 7000, 1, 10, "", disk, ""));
    assert_int_equal(job_named("large")->live, 7000);

    run(world_job("small", "batch", 1, 1, 10, "", "", ""));
    world_register(world, world_job("large", "batch", 10000, 1, 10, "", disk, ""));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    world->now_ns += 30 * MILLISECOND;
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    world_settle(world);
    assert_int_equal(broker_next_time(world->broker), world->now_ns + 30 * MILLISECOND);
    add_node(world_node(5, 1000000, 1000000));
    assert_int_equal(broker_next_time(world->broker), world->now_ns + 100 * MILLISECOND);
    int64_t live = job_named("large")->live;
    assert_true(job_named("large")->pending_evals);
    run(world_job("equal", "batch", 1, 1, 10, "", "", ""));
    run(world_job("lower", "batch", 1, 1, 10, ",'Priority':10", "", ""));
    assert_int_equal(job_named("large")->live, live);
    assert_int_equal(job_named("equal")->live, 1);
    assert_int_equal(job_named("lower")->live, 0);

    /* The clock is set back, and the leader asks for a plan at its next tick. */
    world->now_ns -= HOUR;
    assert_null(broker_next_plan(world->broker, world->now_ns));
    world_wait(world, SECOND);
    assert_int_equal(job_named("large")->live, 10000);
    assert_int_equal(job_named("lower")->live, 1);
}

static void a_placement_that_does_not_fit_is_rejected_and_its_node_rested(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    world_register(world, world_job("web", "service", 1, 600, 64, "", "", ""));
    Plan *plan = (Plan *)broker_next_plan(world->broker, world->now_ns);
    PlanPart *part = plan->parts.items[0];
    vec_push(&part->placements, record_clone(part->placements.items[0]));
    part->placements.items[1]->id = id_new();
    assert_int_equal(world_must(world, plan)->rejected_nodes.count, 1);
    broker_plan_done(world->broker, &world->outcome, world->now_ns);
    world_settle(world);
    assert_int_equal(job_named("web")->live, 0);
    world_wait(world, MINUTE);
    assert_int_equal(job_named("web")->live, 1);
    assert_int_equal(world_faults(world), 1);
    world->faults--;
}

static Job *job_with_port_on(const char *network)
{
    AUTO_FREE char *group =
        xasprintf(",'Networks':[{'ReservedPorts':[{'Label':'p','Value':443,'HostNetwork':'%s'}]}]", network);
    return world_job(network, "service", 1, 10, 16, "", group, "");
}

static void one_port_on_two_addresses_is_rejected_while_older_servers_would_reject_it(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 8192);
    vec_push(&node->addresses, world_parse(&node_address_type, "{'Alias':'in','Address':'10.0.0.1'}"));
    vec_push(&node->addresses, world_parse(&node_address_type, "{'Alias':'out','Address':'10.0.1.1'}"));
    add_node(node);
    run(job_with_port_on("in"));
    world_register(world, job_with_port_on("out"));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    set_cluster_version(FIRST_CLUSTER_VERSION);
    assert_int_equal(world_must(world, plan)->rejected_nodes.count, 1);
    broker_plan_done(world->broker, &world->outcome, world->now_ns);
    world_wait(world, MINUTE);
    assert_int_equal(job_named("out")->live, 0);
    assert_int_equal(world_faults(world), 1);
    world->faults--;
}

static void a_new_leader_places_new_work_before_it_has_looked_at_all_that_runs(void **state)
{
    (void)state;
    add_node(world_node(1, 32000, 65536));
    for (int number = 0; number < 1000; number++) {
        AUTO_FREE char *id = xasprintf("old%d", number);
        run(world_job(id, "batch", 1, 10, 16, "", "", ""));
    }
    world_lose_leader(world);
    world_register(world, world_job("earlier", "batch", 1, 10, 16, "", "", ""));
    world_new_leader(world);
    world_register(world, world_job("later", "batch", 1, 10, 16, "", "", ""));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    assert_int_equal(plan->parts.count, 2);
    assert_string_equal(plan->parts.items[0]->job_id, "earlier");
    assert_string_equal(plan->parts.items[1]->job_id, "later");
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
}

static void the_audit_does_and_counts_what_the_index_missed(void **state)
{
    (void)state;
    run(world_job("web", "service", 1, 600, 64, "", "", ""));
    Observation broker = world->state->observers.items[0];
    state_forget_observer(world->state, world->broker);
    add_node(world_node(1, 1000, 8192));
    state_observe(world->state, broker.observer, broker.context);
    assert_int_equal(job_named("web")->live, 0);
    assert_int_equal(world_faults(world), 1);
    assert_int_equal(job_named("web")->live, 1);
    world->faults--;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(dispatches_start_when_room_frees_whatever_the_quota_says),
        cluster_test(a_system_job_gets_onto_a_node_that_frees_room),
        cluster_test(room_that_is_freed_while_a_plan_is_out_is_not_missed),
        cluster_test(a_second_wait_does_not_forget_the_first),
        cluster_test(a_preempted_batch_job_is_placed_again),
        cluster_test(a_job_that_lowers_its_priority_does_not_hold_back_those_behind_it),
        cluster_test(a_volume_or_disk_that_appears_wakes_the_work),
        cluster_test(waiting_and_collection_do_not_reset_the_reschedule_count),
        cluster_test(a_stop_that_overtakes_a_reschedule_uses_up_no_attempt),
        cluster_test(finished_work_does_not_run_again_after_it_is_collected),
        cluster_test(a_hold_lapses_so_that_small_work_is_not_stranded_behind_a_task_that_never_ends),
        cluster_test(nothing_is_held_where_only_services_are_in_the_way),
        cluster_test(a_huge_job_spans_plans_and_lets_a_small_one_in),
        cluster_test(a_large_job_rests_between_plans_only_while_small_jobs_are_about),
        cluster_test(a_placement_that_does_not_fit_is_rejected_and_its_node_rested),
        cluster_test(one_port_on_two_addresses_is_rejected_while_older_servers_would_reject_it),
        cluster_test(a_new_leader_places_new_work_before_it_has_looked_at_all_that_runs),
        cluster_test(the_audit_does_and_counts_what_the_index_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
