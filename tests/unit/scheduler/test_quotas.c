/* The two bundled quota policies, alone and together. */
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
        run(world_job("work", "service", 4, 100, 100, IN_TEAM, "", cases[at].resources));
        assert_int_equal(job_named("team:work")->live, cases[at].placed);
    }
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
    assert_int_equal(state_namespace_entry(world->state, "team")->use.cpu_mhz, 600);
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
        cluster_test(a_lowered_quota_stops_nothing_and_a_raised_one_wakes_the_rest),
        cluster_test(work_waits_when_its_policy_is_missing),
        cluster_test(ten_thousand_dispatches_do_not_bury_another_teams_one),
        cluster_test(shares_follow_the_weights_within_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
