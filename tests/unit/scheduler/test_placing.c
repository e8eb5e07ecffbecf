/* Where allocations go, and what they are given. */
#include "support/cluster.h"

static void packing_fills_a_node_and_spreading_does_not(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    add_node(world_node(2, 4000, 8192));
    run(world_job("a", "service", 1, 500, 512, "", "", ""));
    run(world_job("b", "service", 1, 500, 512, "", "", ""));
    assert_true(id_equal(live_alloc("a")->node_id, live_alloc("b")->node_id));
    run(world_job("pair", "service", 2, 500, 512, "", "", ""));
    assert_int_equal(live_on("pair", "n1"), 1);
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'SchedulerAlgorithm':'spread','PreemptionConfig':{}}"));
    run(world_job("c", "service", 1, 500, 512, "", "", ""));
    assert_false(id_equal(live_alloc("a")->node_id, live_alloc("c")->node_id));
}

static void a_spread_meets_its_targets_and_gives_the_rest_to_the_others(void **state)
{
    (void)state;
    const char *const racks[] = {"a", "b", "c", "d"};
    for (int number = 0; number < 4; number++)
        add_node(node_in_rack(number, 4000, racks[number]));
    add_node(world_node(4, 4000, 8192));
    run(world_job("web", "service", 10, 10, 16,
                  ",'Spreads':[{'Attribute':'${meta.rack}','SpreadTarget':[{'Value':'a','Percent':50},{'Value':'b','"
                  "Percent':30}]}]",
                  "", ""));
    assert_int_equal(live_on("web", "n0"), 5);
    assert_int_equal(live_on("web", "n1"), 3);
    assert_int_equal(live_on("web", "n2") + live_on("web", "n3"), 2);
    run(world_job("even", "service", 8, 10, 16, ",'Spreads':[{'Attribute':'${meta.rack}'}]", "", ""));
    assert_true(live_on("even", "n0") == 2 && live_on("even", "n3") == 2 && live_on("even", "n4") == 0);
}

static void an_update_takes_over_its_own_room_and_port_on_a_full_node(void **state)
{
    (void)state;
    const char *port = ",'Networks':[{'ReservedPorts':[{'Label':'http','Value':80}]}]";
    add_node(world_node(1, 1000, 8192));
    run(world_job("web", "service", 1, 1000, 64, "", port, ""));
    Id old = live_alloc("web")->id;
    run(world_job("web", "service", 1, 1000, 64, ",'Priority':60", port, ""));
    assert_true(id_equal(live_alloc("web")->id, old));
    assert_int_equal(live_alloc("web")->job->version, 1);
    run(world_job("web", "service", 1, 1000, 128, "", port, ""));
    assert_true(id_equal(live_alloc("web")->history->previous, old));
    assert_int_equal(job_named("web")->live, 1);
}

static void an_update_that_fits_nowhere_leaves_the_old_version_running(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("web", "service", 1, 500, 64, "", "", ""));
    run(world_job("other", "service", 1, 400, 64, "", "", ""));
    run(world_job("web", "service", 1, 900, 64, "", "", ""));
    assert_int_equal(live_alloc("web")->job->version, 0);
    stop("other");
    assert_int_equal(live_alloc("web")->job->version, 1);
}

static void a_new_distinct_hosts_moves_only_what_collides(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(world_job("db", "service", 2, 100, 64, "", "", ""));
    add_node(world_node(2, 4000, 8192));
    run(world_job("db", "service", 2, 100, 64, ",'Constraints':[{'Operand':'distinct_hosts'}]", AT_ONCE, ""));
    assert_true(live_on("db", "n1") == 1 && live_on("db", "n2") == 1);
    assert_int_equal(job_named("db")->allocs.count, 3);
}

static void any_spelling_of_false_turns_distinct_hosts_off(void **state)
{
    (void)state;
    static const struct {
        const char *value;
        int placed;
    } cases[] = {{"false", 2}, {"False", 2}, {"FALSE", 2}, {"f", 2}, {"0", 2}, {"true", 1}, {"1", 1}, {"no", 1}};
    add_node(world_node(1, 4000, 8192));
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        AUTO_FREE char *rule =
            xasprintf(",'Constraints':[{'Operand':'distinct_hosts','RTarget':'%s'}]", cases[at].value);
        run(world_job(cases[at].value, "service", 2, 100, 64, rule, "", ""));
        assert_int_equal(job_named(cases[at].value)->live, cases[at].placed);
    }
}

static void a_dynamic_port_is_never_a_static_one_of_its_own_group(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 8192);
    node->max_dynamic_port = 20003;
    vec_push(&node->reserved_ports, 20002);
    add_node(node);
    run(world_job(
        "web", "service", 1, 10, 16, "",
        ",'Networks':[{'DynamicPorts':[{'Label':'a'},{'Label':'b'}],'ReservedPorts':[{'Label':'c','Value':20000}]}]",
        ""));
    AUTO_VEC Ints taken = {0};
    VEC_EACH (port, &live_alloc("web")->assignment->ports)
        ints_insert(&taken, port->value);
    assert_true(taken.count == 3 && taken.items[0] == 20000 && taken.items[1] == 20001 && taken.items[2] == 20003);
    run(world_job("more", "service", 1, 10, 16, "", ",'Networks':[{'DynamicPorts':[{'Label':'a'}]}]", ""));
    assert_int_equal(job_named("more")->live, 0);
}

static int64_t placed_with_port_on(const char *network, const char *more_ports)
{
    AUTO_FREE char *group = xasprintf(
        ",'Networks':[{'ReservedPorts':[{'Label':'p','Value':443,'HostNetwork':'%s'}%s]}]", network, more_ports);
    run(world_job(network, "service", 1, 10, 16, "", group, ""));
    return job_named(network)->live;
}

static void a_static_port_is_taken_on_one_address(void **state)
{
    (void)state;
    static const char *const addresses[][2] = {{"in", "10.0.0.1"}, {"out", "10.0.1.1"},   {"twin", "10.0.0.1"},
                                               {"any", "0.0.0.0"}, {"spare", "10.0.2.1"}, {"spare2", "10.0.2.1"}};
    Node *node = world_node(1, 4000, 8192);
    for (size_t at = 0; at < COUNT_OF(addresses); at++)
        vec_push(&node->addresses,
                 world_parse(&node_address_type, "{'Alias':'%s','Address':'%s'}", addresses[at][0], addresses[at][1]));
    add_node(node);
    assert_int_equal(placed_with_port_on("in", ""), 1);
    assert_int_equal(placed_with_port_on("out", ""), 1);
    assert_int_equal(placed_with_port_on("twin", ""), 0);
    assert_int_equal(placed_with_port_on("any", ""), 0);
    assert_int_equal(placed_with_port_on("spare", ",{'Label':'q','Value':443,'HostNetwork':'spare2'}"), 0);
}

static void every_field_of_a_job_says_what_it_bears_on(void **state)
{
    (void)state;
    const Type *const types[] = {&job_type, &group_type, &task_type};
    for (size_t at = 0; at < COUNT_OF(types); at++)
        TYPE_EACH_FIELD (field, types[at])
            if (field->wire && !field->bears)
                fail_msg("the row of %s.%s has no .bears", types[at]->name, field->json);
}

static void changed_preferences_replace_nothing(void **state)
{
    (void)state;
    add_node(node_in_rack(1, 4000, "r1"));
    for (int weight = 30; weight <= 60; weight += 30) {
        AUTO_FREE char *wishes = xasprintf(",'Affinities':[{'LTarget':'${meta.rack}','RTarget':'r1','Weight':%d}],"
                                           "'Spreads':[{'Attribute':'${meta.rack}','Weight':%d}]",
                                           weight, weight);
        run(world_job("web", "service", 1, 10, 16, wishes, wishes, ""));
    }
    assert_int_equal(job_named("web")->allocs.count, 1);
    assert_int_equal(live_alloc("web")->job->version, 1);
}

static void cores_are_whole_and_count_as_cpu(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 8192);
    vec_push(&node->reserved_cores, 0);
    add_node(node);
    run(world_job("pinned", "service", 2, 0, 64, "", "", ",'Cores':2"));
    const AssignedCores *cores = live_alloc("pinned")->assignment->cores.items[0];
    assert_true(job_named("pinned")->live == 1 && cores->ids.items[0] == 1 && cores->ids.items[1] == 2 &&
                cores->cpu_mhz == 2000);
    run(world_job("shared", "service", 3, 500, 64, "", "", ""));
    assert_int_equal(job_named("shared")->live, 2);
}

static void devices_are_matched_by_name_and_constraint_and_none_is_wasted(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 8192);
    const char *const memories[] = {"16384 MiB", "2 GiB"};
    for (int at = 0; at < 2; at++) {
        NodeDevice *device =
            world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'m%d','Count':1}", at);
        string_map_set(&device->attributes, "memory", memories[at]);
        vec_push(&node->devices, device);
    }
    add_node(node);
    run(world_job("other", "batch", 1, 10, 16, "", "", ",'Devices':[{'Name':'rival/gpu'}]"));
    run(world_job("train", "batch", 2, 10, 16, "", "",
                  ",'Devices':[{'Name':'gpu'},{'Name':'acme/"
                  "gpu','Constraints':[{'LTarget':'${device.attr.memory}','Operand':'>=','RTarget':'8 GiB'}]}]"));
    assert_true(job_named("other")->live == 0 && job_named("train")->live == 1);
    assert_string_equal(live_alloc("train")->assignment->devices.items[0]->name, "m1");
    assert_string_equal(live_alloc("train")->assignment->devices.items[1]->name, "m0");
}

static void memory_max_applies_only_once_the_operator_allows_it(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 1000));
    run(world_job("before", "service", 1, 10, 500, "", "", ",'MemoryMaxMB':900"));
    world_set_scheduler(
        world, world_parse(&scheduler_settings_type, "{'MemoryOversubscriptionEnabled':true,'PreemptionConfig':{}}"));
    run(world_job("after", "service", 1, 10, 500, "", "", ",'MemoryMaxMB':900"));
    assert_int_equal(alloc_task_memory_max_mb(live_alloc("before"), alloc_group(live_alloc("before"))->tasks.items[0]),
                     0);
    assert_int_equal(alloc_task_memory_max_mb(live_alloc("after"), alloc_group(live_alloc("after"))->tasks.items[0]),
                     900);
}

static void preemption_takes_the_least_that_will_do_from_the_lowest_priority(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("tiny", "service", 1, 100, 64, ",'Priority':10", "", ""));
    run(world_job("low", "service", 1, 500, 64, ",'Priority':20", "", ""));
    run(world_job("near", "service", 1, 400, 64, ",'Priority':41", "", ""));
    run(world_job("greedy", "system", 1, 700, 64, "", "", ""));
    assert_int_equal(job_named("greedy")->live, 0);
    run(world_job("daemon", "system", 1, 500, 64, "", "", ""));
    assert_true(job_named("daemon")->live && job_named("tiny")->live && job_named("near")->live &&
                !job_named("low")->live);
}

static void a_failure_moves_to_another_node_after_growing_delays(void **state)
{
    (void)state;
    const struct {
        const char *function;
        int seconds[6];
    } cases[] = {{"exponential", {5, 10, 20, 40, 60, 60}},
                 {"fibonacci", {5, 5, 10, 15, 25, 40}},
                 {"constant", {5, 5, 5, 5, 5, 5}}};
    add_node(world_node(1, 4000, 8192));
    add_node(world_node(2, 4000, 8192));
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        const char *name = cases[at].function;
        AUTO_FREE char *policy =
            xasprintf(",'ReschedulePolicy':{'Unlimited':true,'Delay':'5s','MaxDelay':'1m','DelayFunction':'%s'}", name);
        run(world_job(name, "service", 1, 10, 16, "", policy, ""));
        Id first_node = live_alloc(name)->node_id;
        for (int attempt = 0; attempt < 6; attempt++) {
            end_one(name, CLIENT_FAILED);
            world_wait(world, cases[at].seconds[attempt] * SECOND - 1);
            assert_int_equal(job_named(name)->live, 0);
            world_wait(world, 1);
            assert_true(!id_equal(live_alloc(name)->node_id, first_node) || attempt > 0);
        }
    }
}

static void a_sysbatch_job_runs_once_a_rack_and_not_on_later_nodes(void **state)
{
    (void)state;
    add_node(node_in_rack(1, 4000, "a"));
    add_node(node_in_rack(2, 4000, "a"));
    add_node(node_in_rack(3, 4000, "b"));
    run(world_job("patch", "sysbatch", 1, 10, 16,
                  ",'Constraints':[{'LTarget':'${meta.rack}','Operand':'distinct_property'}]", "", ""));
    end_one("patch", CLIENT_COMPLETE);
    end_one("patch", CLIENT_COMPLETE);
    add_node(node_in_rack(4, 4000, "c"));
    assert_int_equal(job_named("patch")->status, JOB_DEAD);
    assert_int_equal(job_named("patch")->allocs.count, 2);
}

static void a_sysbatch_group_that_ran_on_a_node_that_is_gone_does_not_begin_to_wait(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    Job *job = world_job("patch", "sysbatch", 1, 10, 16, "", "", "");
    /* A second group, which no node suits, keeps the job open. */
    AUTO_RECORD Job *other =
        world_job("patch", "sysbatch", 1, 10, 16, "", ",'Constraints':[{'LTarget':'${meta.rack}','RTarget':'a'}]", "");
    text_set(&other->groups.items[0]->name, "elsewhere");
    vec_push(&job->groups, record_ref(other->groups.items[0]));
    run(job);
    Id node_id = live_alloc("patch")->node_id;
    end_one("patch", CLIENT_COMPLETE);
    world_set_nodes(world, node_id, NODES_PURGED);
    world_settle(world);
    world_collect(world, true, 0);
    assert_int_equal(job_named("patch")->allocs.count, 0);
    world_new_leader(world);
    world_settle(world);
    assert_true(job_entry_queued(job_named("patch"), 0) == 0 && job_entry_queued(job_named("patch"), 1) == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(packing_fills_a_node_and_spreading_does_not),
        cluster_test(a_spread_meets_its_targets_and_gives_the_rest_to_the_others),
        cluster_test(an_update_takes_over_its_own_room_and_port_on_a_full_node),
        cluster_test(an_update_that_fits_nowhere_leaves_the_old_version_running),
        cluster_test(any_spelling_of_false_turns_distinct_hosts_off),
        cluster_test(a_new_distinct_hosts_moves_only_what_collides),
        cluster_test(a_dynamic_port_is_never_a_static_one_of_its_own_group),
        cluster_test(a_static_port_is_taken_on_one_address),
        cluster_test(every_field_of_a_job_says_what_it_bears_on),
        cluster_test(changed_preferences_replace_nothing),
        cluster_test(cores_are_whole_and_count_as_cpu),
        cluster_test(devices_are_matched_by_name_and_constraint_and_none_is_wasted),
        cluster_test(memory_max_applies_only_once_the_operator_allows_it),
        cluster_test(preemption_takes_the_least_that_will_do_from_the_lowest_priority),
        cluster_test(a_failure_moves_to_another_node_after_growing_delays),
        cluster_test(a_sysbatch_job_runs_once_a_rack_and_not_on_later_nodes),
        cluster_test(a_sysbatch_group_that_ran_on_a_node_that_is_gone_does_not_begin_to_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
