/* The two bundled quota policies, alone and together. */
#include "state/snapshot.h"
#include "support/cluster.h"

#define IN_TEAM ",'Namespace':'team'"

static void each_limit_caps_its_resource_and_a_negative_one_forbids(void **state)
{
    const struct {
        const char *limit, *resources;
        int placed;
    } cases[] = {
        {"{}", "", 4},
        {"{'CPU':250}", "", 2},
        {"{'MemoryMB':300}", "", 3},
        {"{'Allocations':1}", "", 1},
        {"{'CPU':-1}", "", 0},
        {"{'Cores':-1}", "", 4},
        {"{'MemoryMaxMB':1000}", ",'MemoryMaxMB':500", 2},
        {"{'MemoryMaxMB':1000}", ",'MemoryMaxMB':-1", 0},
        {"{'MemoryMB':300}", ",'MemoryMaxMB':-1", 3},
        {"{'CPU':2500}", ",'Cores':1", 2},
        {"{'NodePools':[{'NodePool':'default','Allocations':3}]}", "", 3},
        {"{'NodePools':[{'NodePool':'other','Allocations':-1}]}", "", 4},
        {"{'Devices':[{'Name':'acme/gpu','Count':2}]}", ",'Devices':[{'Name':'gpu'}]", 2},
        {"{'Devices':[{'Name':'gpu','Count':1}]}", ",'Devices':[{'Name':'acme/gpu/x'}]", 1},
        {"{'Devices':[{'Name':'rival/gpu','Count':-1}]}", ",'Devices':[{'Name':'acme/gpu'}]", 4},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        assert_int_equal(cluster_free(state), 0);
        cluster_make(state);
        Node *node = world_node(1, 4000, 8192);
        vec_push(&node->devices, world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'x','Count':8}"));
        add_node(node);
        world_set_quota(world, "team", cases[at].limit);
        run(world_job("work", "service", 4, strstr(cases[at].resources, "Cores") ? 0 : 100, 100, IN_TEAM, "",
                      cases[at].resources));
        assert_int_equal(job_named("team:work")->live, cases[at].placed);
    }
}

static Job *with_hard_limit(const char *id, Value *limit)
{
    Job *job = world_job(id, "service", 4, 10, 10, IN_TEAM, "", "");
    value_set(job->groups.items[0]->tasks.items[0]->config, "memory_hard_limit", limit);
    return job;
}

static void hard_limits_count_against_memory_max_or_else_against_memory(void **state)
{
    const char *const limits[] = {"{'MemoryMaxMB':1000,'MemoryMB':100}", "{'MemoryMB':1000}"};
    for (size_t at = 0; at < COUNT_OF(limits); at++) {
        assert_int_equal(cluster_free(state), 0);
        cluster_make(state);
        add_node(world_node(1, 4000, 8192));
        world_set_quota(world, "team", limits[at]);
        world_set_scheduler(world, world_parse(&scheduler_settings_type,
                                               "{'MemoryOversubscriptionEnabled':true,'PreemptionConfig':{}}"));
        run(with_hard_limit("unknown", value_string("${meta.limit}")));
        run(world_job("unbounded", "service", 1, 10, 10, IN_TEAM, "", ",'MemoryMaxMB':-1"));
        run(with_hard_limit("number", value_int(400)));
        run(with_hard_limit("text", value_string("150")));
        run(world_job("max", "service", 4, 10, 10, IN_TEAM, "", ",'MemoryMaxMB':20"));
        assert_int_equal(job_named("team:unknown")->live + job_named("team:unbounded")->live, 0);
        assert_int_equal(job_named("team:number")->live, 2);
        assert_int_equal(job_named("team:text")->live, 1);
        assert_int_equal(job_named("team:max")->live, 2);
    }
}

static void a_job_for_every_pool_counts_against_each_pools_limit(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'NodePools':[{'NodePool':'default','Allocations':3}]}");
    run(world_job("anywhere", "service", 2, 100, 100, IN_TEAM ",'NodePool':'all'", "", ""));
    run(world_job("here", "service", 2, 100, 100, IN_TEAM, "", ""));
    run(world_job("late", "service", 1, 100, 100, IN_TEAM ",'NodePool':'all'", "", ""));
    assert_true(job_named("team:here")->live == 1 && job_named("team:late")->live == 0);
}

static void an_allocation_counts_until_its_tasks_have_stopped(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'Allocations':1}");
    run(world_job("old", "service", 1, 100, 100, IN_TEAM, "", ""));
    world_stop(world, "team", "old", true);
    run(world_job("new", "service", 1, 100, 100, IN_TEAM, "", ""));
    assert_int_equal(job_named("team:new")->live, 0);
    world_report(world, job_named("team:old")->allocs.items[0], CLIENT_COMPLETE);
    world_settle(world);
    assert_int_equal(job_named("team:new")->live, 1);
}

/* A replica, and batch work of a higher priority that waits for its quota. */
static Id replica_and_queue(void)
{
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'Allocations':1}");
    run(world_job("web", "service", 1, 100, 100, IN_TEAM, AT_ONCE, ""));
    add_node(world_node(2, 4000, 8192));
    run(world_job("sweep", "batch", 5, 100, 100, IN_TEAM ",'Priority':80", "", ""));
    world_report(world, live_alloc("team:web"), CLIENT_RUNNING);
    return live_alloc("team:web")->id;
}

static void assert_handed_over(Id old)
{
    world_settle(world);
    assert_false(id_equal(live_alloc("team:web")->id, old));
    assert_true(alloc_awaits_quota(live_alloc("team:web")));
    assert_int_equal(job_named("team:web")->use.allocations, 1);

    AUTO_BUF Buf bytes = world_snapshot(world->state);
    AUTO_STATE State *restored = state_new();
    assert_succeeds(snapshot_read(bytes.data, bytes.size, restored));
    assert_int_equal(state_job_entry(restored, "team", "web")->use.allocations, 1);

    world_report(world, state_alloc(world->state, old), CLIENT_COMPLETE);
    world_settle(world);
    assert_false(alloc_awaits_quota(live_alloc("team:web")));
    assert_int_equal(job_named("team:web")->use.allocations, 1);
    assert_int_equal(job_named("team:sweep")->live, 0);
}

static void a_replica_that_is_stopped_drained_or_updated_hands_its_quota_to_its_replacement(void **state)
{
    (void)state;
    Id old = replica_and_queue();
    world_must(world, &(StopAlloc){RECORD_OF(stop_alloc_type), old, .eval_id = id_from(&world->random)});
    assert_handed_over(old);

    old = live_alloc("team:web")->id;
    world_drain(world, live_alloc("team:web")->node_id, -1, false);
    assert_handed_over(old);

    old = live_alloc("team:web")->id;
    world_register(world, world_job("web", "service", 1, 200, 100, IN_TEAM, AT_ONCE, ""));
    assert_handed_over(old);
}

static void a_replica_that_fails_or_is_lost_keeps_its_place_while_it_is_wanted(void **state)
{
    (void)state;
    replica_and_queue();
    world_set_nodes(world, live_alloc("team:web")->node_id, NODES_DOWN);
    world_settle(world);
    assert_false(alloc_awaits_quota(live_alloc("team:web")));
    end_one("team:web", CLIENT_FAILED);
    world_wait(world, MINUTE);
    assert_true(job_named("team:web")->live == 1 && job_named("team:sweep")->live == 0);

    end_one("team:web", CLIENT_FAILED);
    world_stop(world, "team", "web", false);
    world_settle(world);
    assert_int_equal(job_named("team:sweep")->live, 1);
}

static void a_lowered_quota_stops_nothing_and_a_raised_one_wakes_the_rest(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'Allocations':2}");
    run(world_job("web", "service", 3, 100, 100, IN_TEAM, "", ""));
    assert_string_equal(job_entry_blocked_eval(job_named("team:web"))->quota_reached, "team");
    world_set_quota(world, "team", "{'Allocations':1}");
    world_settle(world);
    assert_int_equal(job_named("team:web")->live, 2);
    world_set_quota(world, "team", "{'Allocations':3}");
    world_settle(world);
    assert_int_equal(job_named("team:web")->live, 3);
    run(world_job("web", "service", 3, 200, 100, IN_TEAM, AT_ONCE, ""));
    assert_int_equal(job_named("team:web")->use.cpu_mhz, 600);
}

static void work_waits_when_its_policy_is_missing(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'CPU':4000}");
    policies_free(&world->policies);
    world->policies = policies_of(NULL);
    run(world_job("capped", "service", 1, 100, 100, IN_TEAM, "", ""));
    run(world_job("free", "service", 1, 100, 100, "", "", ""));
    assert_true(job_named("team:capped")->live == 0 && job_named("free")->live == 1);
    const Eval *blocked = job_entry_blocked_eval(job_named("team:capped"));
    assert_non_null(strstr(blocked->failures.items[0]->quota_exhausted.items[0], "no quota plugin"));
}

static void ten_thousand_dispatches_do_not_bury_another_teams_one(void **state)
{
    (void)state;
    for (int fair = 0; fair <= 1; fair++) {
        world_free(world);
        world = world_new(1, fair ? "{}" : NULL);
        add_node(world_node(1, 2000, 8192));
        world_set_quota(world, "team", "{}");
        run(world_job("flood", "batch", 1, 1000, 64, ",'ParameterizedJob':{}", "", ""));
        for (int count = 0; count < 10000; count++)
            world_dispatch(world, "default", "flood");
        world_settle(world);
        run(world_job("one", "batch", 1, 1000, 64, IN_TEAM, "", ""));
        world_report(world, world->state->node_slots.items[0]->allocs.items[0], CLIENT_COMPLETE);
        world_settle(world);
        assert_int_equal(job_named("team:one")->live, fair);
    }
}

static void shares_follow_the_weights_within_the_limits(void **state)
{
    (void)state;
    world_free(world);
    world = world_new(1, "{\"weights\": {\"team\": 3}}");
    world_set_quota(world, "team", "{}");
    world_set_quota(world, "capped", "{'Allocations':4}");
    run(world_job("work", "batch", 100, 100, 16, "", "", ""));
    run(world_job("work", "batch", 100, 100, 16, IN_TEAM, "", ""));
    run(world_job("work", "batch", 100, 100, 16, ",'Namespace':'capped'", "", ""));
    add_node(world_node(1, 4400, 8192));
    assert_true(job_named("work")->live == 10 && job_named("team:work")->live == 30 &&
                job_named("capped:work")->live == 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(each_limit_caps_its_resource_and_a_negative_one_forbids),
        cluster_test(hard_limits_count_against_memory_max_or_else_against_memory),
        cluster_test(a_job_for_every_pool_counts_against_each_pools_limit),
        cluster_test(an_allocation_counts_until_its_tasks_have_stopped),
        cluster_test(a_replica_that_is_stopped_drained_or_updated_hands_its_quota_to_its_replacement),
        cluster_test(a_replica_that_fails_or_is_lost_keeps_its_place_while_it_is_wanted),
        cluster_test(a_lowered_quota_stops_nothing_and_a_raised_one_wakes_the_rest),
        cluster_test(work_waits_when_its_policy_is_missing),
        cluster_test(ten_thousand_dispatches_do_not_bury_another_teams_one),
        cluster_test(shares_follow_the_weights_within_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
