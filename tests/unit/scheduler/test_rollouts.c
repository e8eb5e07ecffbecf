/* Deployments and drains, one event at a time. */
#include "web_job.h"

static void an_update_replaces_only_as_many_as_have_become_healthy(void **state)
{
    (void)state;
    start("service", 5, "");
    release("service", 5, 200, ",'Update':{'MaxParallel':2}");
    assert_true(live_of(0) == 3 && live_of(1) == 2);
    world_judge(world, live_alloc("web"), HEALTH_GOOD);
    world_settle(world);
    assert_true(live_of(0) == 2 && live_of(1) == 3);
    assert_true(steer(STEER_PAUSE));
    judge_all("web", HEALTH_GOOD);
    world_wait(world, HOUR);
    assert_true(live_of(0) == 2 && status() == DEPLOYMENT_PAUSED);
    assert_true(steer(STEER_RESUME));
    judge_all("web", HEALTH_GOOD);
    assert_true(live_of(1) == 5 && status() == DEPLOYMENT_SUCCESSFUL);
    assert_int_equal(job_row_stable_version(job_named("web")->row)->job->version, 1);
    assert_false(steer(STEER_FAIL));
}

static void what_was_never_healthy_is_replaced_before_what_only_has_to_prove_it_again(void **state)
{
    for (int judged = 0; judged <= 1; judged++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        add_node(world_node(1, 4000, 8192));
        release("service", 1, 100, judged ? "" : AT_ONCE);
        world_report(world, live_alloc("web"), CLIENT_RUNNING);
        if (judged)
            judge_all("web", HEALTH_GOOD);
        Id proven = live_alloc("web")->id;
        release("service", 2, 100, "");
        world_report(world, job_named("web")->allocs.items[1], CLIENT_RUNNING);
        assert_int_equal(state_alloc(world->state, proven)->health, HEALTH_UNDECIDED);
        release("service", 2, 200, "");
        assert_true(live_of(1) == 1 && live_of(2) == 1);
        assert_true(alloc_is_live(state_alloc(world->state, proven)));
    }
}

static void canaries_are_promoted_by_themselves_once_all_are_healthy(void **state)
{
    (void)state;
    start("service", 4, "");
    release("service", 4, 200, ",'Update':{'Canary':2,'AutoPromote':true,'MaxParallel':4}");
    assert_true(live_of(0) == 4 && live_of(1) == 2);
    for (int healthy = 0; healthy < 2; healthy++) {
        assert_int_equal(live_of(0), 4);
        const Alloc *unjudged = NULL;
        VEC_EACH (alloc, &job_named("web")->allocs)
            unjudged = alloc->health == HEALTH_UNDECIDED ? alloc : unjudged;
        world_judge(world, unjudged, HEALTH_GOOD);
        world_settle(world);
    }
    assert_true(live_of(0) == 0 && live_of(1) == 4);
    judge_all("web", HEALTH_GOOD);
    assert_int_equal(status(), DEPLOYMENT_SUCCESSFUL);
}

static void work_that_never_had_room_does_not_keep_an_update_from_going_on(void **state)
{
    (void)state;
    add_node(world_node(1, 250, 8192));
    release("service", 4, 100, "");
    judge_all("web", HEALTH_GOOD);
    release("service", 4, 50, "");
    for (int plan_context = 0; plan_context < 4; plan_context++)
        judge_all("web", HEALTH_GOOD);
    assert_true(live_of(1) == 4 && status() == DEPLOYMENT_SUCCESSFUL);
}

static void the_stable_version_outlasts_the_history_and_is_reverted_to(void **state)
{
    (void)state;
    start("service", 2, "");
    for (int64_t cpu_mhz = 101; cpu_mhz < 107; cpu_mhz++)
        release("service", 2, cpu_mhz, ",'Update':{'AutoRevert':true}");
    world_wait(world, 10 * MINUTE - SECOND);
    assert_int_equal(job_entry_job(job_named("web"))->version, 6);
    world_wait(world, SECOND);
    judge_all("web", HEALTH_GOOD);
    judge_all("web", HEALTH_GOOD);
    assert_true(live_of(7) == 2 && status() == DEPLOYMENT_SUCCESSFUL);
    assert_int_equal(alloc_group(live_alloc("web"))->tasks.items[0]->resources->cpu_mhz, 100);
}

static void an_automatic_revert_has_no_canaries(void **state)
{
    (void)state;
    const char *update = ",'Update':{'AutoRevert':true,'Canary':1}";
    start("service", 2, update);
    release("service", 2, 200, update);
    judge_all("web", HEALTH_GOOD);
    assert_true(steer(STEER_PROMOTE));
    assert_true(steer(STEER_FAIL));
    for (int step = 0; step < 3; step++)
        judge_all("web", HEALTH_GOOD);
    assert_true(live_of(2) == 2 && status() == DEPLOYMENT_SUCCESSFUL);
}

static void two_jobs_that_revert_at_once_get_revisions_of_their_own(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    for (int64_t cpu_mhz = 100; cpu_mhz <= 101; cpu_mhz++) {
        run(world_job("a", "service", 1, cpu_mhz, 64, "", ",'Update':{'AutoRevert':true}", ""));
        run(world_job("b", "service", 1, cpu_mhz, 64, "", ",'Update':{'AutoRevert':true}", ""));
        judge_all("a", cpu_mhz == 100 ? HEALTH_GOOD : HEALTH_BAD);
        judge_all("b", cpu_mhz == 100 ? HEALTH_GOOD : HEALTH_BAD);
    }
    world_wait(world, 10 * MINUTE);
    const Job *a = job_entry_job(job_named("a")), *b = job_entry_job(job_named("b"));
    assert_true(a->version == 2 && b->version == 2 && a->revision != b->revision);
}

static void what_is_lost_while_a_canary_waits_comes_back_as_the_old_version(void **state)
{
    (void)state;
    start("service", 2, "");
    add_node(world_node(2, 4000, 8192));
    set_node(1, NODES_INELIGIBLE);
    release("service", 2, 200, ",'Update':{'Canary':1}");
    assert_false(steer(STEER_PROMOTE));
    judge_all("web", HEALTH_GOOD);
    world_wait(world, HOUR);
    set_node(1, NODES_DOWN);
    assert_true(live_of(0) == 2 && live_of(1) == 1 && live_on("web", "n2") == 3);

    end_one("web", CLIENT_FAILED);
    assert_int_equal(live_of(0), 1);
    world_wait(world, 30 * SECOND);
    assert_true(live_of(0) == 2 && status() == DEPLOYMENT_RUNNING);
    assert_true(steer(STEER_PROMOTE));
    judge_all("web", HEALTH_GOOD);
    assert_true(live_of(1) == 2 && live_of(0) == 0 && status() == DEPLOYMENT_SUCCESSFUL);
}

static void a_failed_deployment_fills_new_slots_with_the_old_version_once_that_is_back(void **state)
{
    (void)state;
    start("service", 2, "");
    /* One stops as it is told to and the other is lost, so only that one's slot remembers the old version. */
    release("service", 0, 100, "");
    world_report(world, job_named("web")->allocs.items[1], CLIENT_COMPLETE);
    set_node(1, NODES_DOWN);
    release("service", 2, 9000, "");
    assert_true(steer(STEER_FAIL));
    add_node(world_node(2, 4000, 8192));
    assert_int_equal(live_of(0), 2);
}

static void garbage_that_goes_while_a_deployment_begins_is_not_waited_for(void **state)
{
    (void)state;
    start("service", 2, "");
    end_one("web", CLIENT_FAILED);
    world_register(world,
                   world_job("web", "service", 2, 100, 64, "",
                             ",'Update':{'Canary':1},'Constraints':[{'LTarget':'${meta.rack}','RTarget':'a'}]", ""));
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    world_collect(world, true, 0);
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    assert_int_equal(int_map_get(&job_entry_blocked_eval(job_named("web"))->queued, "g"), 2);
    world_settle(world);
    assert_int_equal(int_map_get(&job_entry_blocked_eval(job_named("web"))->queued, "g"), 1);
}

static void garbage_of_a_job_that_will_have_no_deployment_causes_no_look(void **state)
{
    for (int stopped = 0; stopped <= 1; stopped++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        start("service", 1, stopped ? "" : AT_ONCE);
        if (stopped)
            stop("web");
        else
            release("service", 0, 100, AT_ONCE);
        judge_all("web", HEALTH_GOOD);
        Id garbage = job_named("web")->allocs.items[0]->id;
        world_must(world, &(Collect){RECORD_OF(collect_type), .allocs = {&garbage, 1, 1}});
        assert_int_equal(job_named("web")->allocs.count, 0);
        assert_false(broker_has_work(world->broker));
    }
}

static void a_system_jobs_canaries_replace_a_percentage_of_it(void **state)
{
    (void)state;
    for (int number = 2; number <= 5; number++)
        add_node(world_node(number, 4000, 8192));
    start("system", 1, "");
    release("system", 1, 200, ",'Update':{'Canary':30,'MaxParallel':5}");
    judge_all("web", HEALTH_GOOD);
    assert_true(live_of(0) == 3 && live_of(1) == 2);
    assert_true(steer(STEER_PROMOTE));
    judge_all("web", HEALTH_GOOD);
    assert_true(live_of(1) == 5 && status() == DEPLOYMENT_SUCCESSFUL);
}

static void a_deployment_succeeds_when_the_last_that_it_waited_for_is_lost(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    add_node(world_node(2, 4000, 8192));
    release("system", 1, 100, ",'Update':{'MaxParallel':1}");
    const JobEntry *job = job_named("web");
    world_set_nodes(world, job->allocs.items[0]->node_id, NODES_DOWN);
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    world_judge(world, job->allocs.items[1], HEALTH_GOOD);
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    world_settle(world);
    assert_int_equal(status(), DEPLOYMENT_SUCCESSFUL);
}

static void a_deployment_does_not_wait_for_a_retry_on_a_node_that_takes_no_work(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    add_node(world_node(2, 4000, 8192));
    release("system", 1, 100, ",'Update':{'MaxParallel':1}");
    const JobEntry *job = job_named("web");
    world_judge(world, job->allocs.items[0], HEALTH_GOOD);
    world_set_nodes(world, job->allocs.items[0]->node_id, NODES_INELIGIBLE);
    world_report(world, job->allocs.items[0], CLIENT_FAILED);
    judge_all("web", HEALTH_GOOD);
    assert_int_equal(status(), DEPLOYMENT_SUCCESSFUL);
}

static void a_drain_with_nowhere_to_go_stops_one_and_waits_for_its_deadline(void **state)
{
    (void)state;
    start("service", 3, "");
    run(world_job("logs", "system", 1, 100, 64, "", "", ""));
    run(world_job("sums", "batch", 1, 100, 64, "", "", ""));
    world_drain(world, node_id(1), HOUR, false);
    world_wait(world, HOUR - SECOND);
    assert_true(live_of(0) == 2 && job_named("sums")->live == 1);
    world_wait(world, SECOND);
    assert_true(live_of(0) == 0 && job_named("sums")->live == 0 && job_named("logs")->live == 1);
    judge_all("web", HEALTH_GOOD);
    judge_all("sums", HEALTH_GOOD);
    assert_int_equal(job_named("sums")->allocs.items[0]->status, CLIENT_FAILED);
    assert_true(job_named("logs")->live == 0 && state_node(world->state, node_id(1))->drain);
    judge_all("logs", HEALTH_GOOD);
    assert_int_equal(state_node(world->state, node_id(1))->last_drain->status, DRAIN_COMPLETE);

    add_node(world_node(2, 4000, 8192));
    assert_true(live_of(0) == 3 && job_named("sums")->live == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(an_update_replaces_only_as_many_as_have_become_healthy),
        cluster_test(what_was_never_healthy_is_replaced_before_what_only_has_to_prove_it_again),
        cluster_test(canaries_are_promoted_by_themselves_once_all_are_healthy),
        cluster_test(work_that_never_had_room_does_not_keep_an_update_from_going_on),
        cluster_test(the_stable_version_outlasts_the_history_and_is_reverted_to),
        cluster_test(an_automatic_revert_has_no_canaries),
        cluster_test(two_jobs_that_revert_at_once_get_revisions_of_their_own),
        cluster_test(what_is_lost_while_a_canary_waits_comes_back_as_the_old_version),
        cluster_test(a_failed_deployment_fills_new_slots_with_the_old_version_once_that_is_back),
        cluster_test(garbage_that_goes_while_a_deployment_begins_is_not_waited_for),
        cluster_test(garbage_of_a_job_that_will_have_no_deployment_causes_no_look),
        cluster_test(a_system_jobs_canaries_replace_a_percentage_of_it),
        cluster_test(a_deployment_succeeds_when_the_last_that_it_waited_for_is_lost),
        cluster_test(a_deployment_does_not_wait_for_a_retry_on_a_node_that_takes_no_work),
        cluster_test(a_drain_with_nowhere_to_go_stops_one_and_waits_for_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
