/* The answers to "why does it wait?". */
#include "model/record/record_json.h"
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "support/cluster.h"

/* Requires the verdict, and each of the words somewhere in the JSON. */
static void assert_explained(const char *name, Verdict verdict, const char *const *words)
{
    CLEANUP(scheduler_free) Scheduler scheduler = {world->state, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    Explainer *explainer =
        explainer_new(pass_new(&plan_context, job_named(name), job_named(name)->row, NULL), NULL, world->state);
    AUTO_RECORD Explanation *explanation = record_ref(explain_some(explainer));
    explainer_free(explainer);
    assert_non_null(explanation);
    AUTO_FREE char *json = record_to_json(explanation, false);
    for (; *words; words++)
        if (!strstr(json, *words))
            fail_msg("%s lacks: %s", json, *words);
    assert_int_equal(explanation->groups.items[0]->verdict, verdict);
}
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void no_node_yet_never_and_full_for_now_are_different_answers(void **state)
{
    (void)state;
    run(world_job("web", "service", 2, 100, 3000, "", "", ""));
    assert_explained("web", VERDICT_NO_NODES, WORDS("No node has joined yet", "2 allocations wait"));
    add_node(world_node(1, 1000, 1000));
    add_node(world_node(2, 1000, 2500));
    assert_explained("web", VERDICT_NEVER,
                     WORDS("No node could ever fit this", "\"Nodes\":2", "n2 (", "500 MB of memory short"));
    add_node(world_node(3, 1000, 5000));
    assert_explained("web", VERDICT_FULL,
                     WORDS("full for now", "n3 (", "Free 1000 MB of memory on node n3", "1 allocation waits"));
    world_set_nodes(world, live_alloc("web")->node_id, NODES_DOWN);
    world_settle(world);
    assert_explained("web", VERDICT_UNAVAILABLE, WORDS("Start the agent on node n3"));
}

static void every_reason_is_given_with_the_holder_of_the_port(void **state)
{
    (void)state;
    const char *port = ",'Networks':[{'ReservedPorts':[{'Label':'http','Value':80}]}]";
    add_node(node_in_rack(1, 1000, "a"));
    run(world_job("holder", "service", 1, 800, 64, "", port, ""));
    add_node(node_in_rack(2, 1000, "b"));
    add_node(node_in_rack(3, 100, "b"));
    run(world_job("web", "service", 1, 500, 64, ",'Constraints':[{'LTarget':'${meta.rack}','RTarget':'a'}]", port, ""));
    assert_explained("web", VERDICT_FULL,
                     WORDS("${meta.rack} = a is not met\",\"Nodes\":2", "port 80 is in use\",\"Nodes\":1",
                           "too little cpu is free", "even when empty", "of job \\\"holder\\\"",
                           "300 MHz of cpu short"));
}

static void the_holders_of_a_quota_are_named(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "default", "{'CPU':1000}");
    run(world_job("eater", "service", 3, 300, 64, "", "", ""));
    run(world_job("web", "service", 1, 500, 64, "", "", ""));
    assert_explained("web", VERDICT_QUOTA, WORDS("limits cpu to 1000", "\\\"eater\\\" (900)", "orch quota apply"));
    run(world_job("eater", "service", 2, 300, 64, "", "", ""));
    assert_explained("web", VERDICT_QUOTA, WORDS("\\\"eater\\\" (900)"));
    VEC_EACH (alloc, &job_named("eater")->allocs)
        if (alloc->desired != DESIRED_RUN)
            world_report(world, alloc, CLIENT_COMPLETE);
    assert_explained("web", VERDICT_QUOTA, WORDS("\\\"eater\\\" (600)"));
    run(world_job("huge", "service", 1, 1001, 64, "", "", ""));
    assert_explained("huge", VERDICT_NEVER, WORDS("even with nothing else running", "Ask for less"));
}

static void a_failed_probe_and_its_override_are_named(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 0);
    vec_push(&node->probes,
             world_parse(&probe_type, "{'Name':'memory','Error':'no MemTotal','Override':'memory_total_mb'}"));
    add_node(node);
    run(world_job("web", "service", 1, 200, 64, "", "", ""));
    assert_explained("web", VERDICT_NEVER, WORDS("the memory probe failed (no MemTotal)", "memory_total_mb"));
}

static void a_reschedule_delay_and_its_end_are_told_apart(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(world_job("flaky", "batch", 1, 200, 64, "", ",'ReschedulePolicy':{'Attempts':1,'Interval':'24h','Delay':'30s'}",
                  ""));
    assert_explained("flaky", VERDICT_STARTING, WORDS("has not been reported by its node"));
    end_one("flaky", CLIENT_FAILED);
    assert_explained("flaky", VERDICT_DELAYED, WORDS("rescheduled in 30s"));
    world_wait(world, MINUTE);
    end_one("flaky", CLIENT_FAILED);
    assert_explained("flaky", VERDICT_FAILED, WORDS("-force-reschedule flaky"));
}

static void memory_without_a_bound_is_named_under_a_quota_that_has_one(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world_set_quota(world, "team", "{'MemoryMaxMB':1000}");
    run(world_job("web", "service", 1, 100, 100, ",'Namespace':'team'", "", ",'MemoryMaxMB':-1"));
    assert_explained("team:web", VERDICT_NEVER,
                     WORDS("asks for no limit with memory_max = -1", "Give the task a limit"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(no_node_yet_never_and_full_for_now_are_different_answers),
        cluster_test(every_reason_is_given_with_the_holder_of_the_port),
        cluster_test(the_holders_of_a_quota_are_named),
        cluster_test(a_failed_probe_and_its_override_are_named),
        cluster_test(a_reschedule_delay_and_its_end_are_told_apart),
        cluster_test(memory_without_a_bound_is_named_under_a_quota_that_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
