/* Pipelines, gangs, caps and turns. */
#include "broker/queue_view.h"
#include "state/batch.h"
#include "support/cluster.h"

#define GANG ",'Gang':true"
#define NO_RETRY ",'ReschedulePolicy':{'Attempts':0,'Unlimited':false}"
#define ONE_RETRY ",'ReschedulePolicy':{'Attempts':1,'Interval':'24h','Delay':'5s','DelayFunction':'constant'}"
#define SWEEP ",'ParameterizedJob':{}"

static Job *batch(const char *id, int64_t count, int64_t cpu_mhz, const char *job, const char *group)
{
    return world_job(id, "batch", count, cpu_mhz, 64, job, group, "");
}

static void add_step(Job *job, const char *name, int64_t count, const char *after)
{
    Group *group = record_copy(job->groups.items[0]);
    text_set(&group->name, name);
    record_give(group, count, count);
    strings_add(&group->after, after);
    vec_push(&job->groups, group);
}

static const char *running_step(const char *name)
{
    return alloc_group(live_alloc(name))->name;
}

static void resume(const char *id)
{
    world_must(world, &(EvaluateJob){RECORD_OF(evaluate_job_type), DEFAULT_NAMESPACE, (char *)id, true,
                                     id_from(&world->random)});
    world_settle(world);
}

static void cancel_children(const char *id, bool pending_only)
{
    world_must(world, &(StopChildren){RECORD_OF(stop_children_type), DEFAULT_NAMESPACE, (char *)id, pending_only});
}

static void dispatch(const char *id, int count)
{
    for (; count > 0; count--)
        world_dispatch(world, DEFAULT_NAMESPACE, id);
    world_settle(world);
}

/* Its stopped allocations end. */
static void let_stop(const char *name)
{
    const JobEntry *job = job_named(name);
    for (size_t at = 0; at < job->allocs.count; at++)
        if (job->allocs.items[at]->desired != DESIRED_RUN)
            world_report(world, job->allocs.items[at], CLIENT_COMPLETE);
    world_settle(world);
}

static const Alloc *any_live(void)
{
    TREE_EACH (Alloc, alloc, &world->state->tables[TABLE_ALLOCS])
        if (alloc_is_live(alloc))
            return alloc;
    return NULL;
}

static void assert_refused(Job *job, const char *words)
{
    const Error *refusal = world_register(world, job)->refusal;
    assert_non_null(refusal);
    assert_non_null(strstr(refusal->message, words));
}

static void a_failed_step_holds_back_what_follows_even_through_an_empty_step(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    Job *job = batch("etl", 1, 100, "", NO_RETRY);
    add_step(job, "skipped", 0, "g");
    add_step(job, "load", 1, "skipped");
    run(job);
    assert_int_equal(job_named("etl")->live, 1);
    end_one("etl", CLIENT_FAILED);
    assert_int_equal(job_named("etl")->status, JOB_DEAD);
    assert_int_equal(job_named("etl")->outcome, JOB_FAILED);
    resume("etl");
    assert_string_equal(running_step("etl"), "g");
    end_one("etl", CLIENT_COMPLETE);
    assert_string_equal(running_step("etl"), "load");
    end_one("etl", CLIENT_COMPLETE);
    assert_int_equal(job_named("etl")->outcome, JOB_SUCCEEDED);
}

static void a_job_is_kept_while_another_awaits_it_and_no_longer(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(batch("first", 1, 100, "", NO_RETRY));
    run(batch("second", 1, 5000, ",'After':['first']", ""));
    end_one("first", CLIENT_FAILED);
    world_collect(world, true, 0);
    resume("first");
    end_one("first", CLIENT_COMPLETE);
    world_collect(world, true, 0);
    assert_null(state_job_entry(world->state, DEFAULT_NAMESPACE, "first"));
    run(batch("second", 1, 100, ",'After':['first']", ""));
    assert_int_equal(job_named("second")->live, 1);
}

static void a_namesake_of_another_type_does_not_stand_for_a_purged_job(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(batch("first", 1, 5000, "", ""));
    run(batch("second", 1, 100, ",'After':['first']", ""));
    world_must(world, &(StopJob){RECORD_OF(stop_job_type), DEFAULT_NAMESPACE, "first", true,
                                 .eval_id = id_from(&world->random)});
    run(world_job("first", "sysbatch", 1, 100, 64, "", "", ""));
    end_one("first", CLIENT_COMPLETE);
    assert_int_equal(job_named("first")->outcome, JOB_SUCCEEDED);
    assert_int_equal(job_named("second")->live, 0);
}

static void a_job_cannot_come_after_what_is_unknown_never_ends_or_waits_for_it(void **state)
{
    (void)state;
    run(world_job("web", "service", 1, 100, 64, "", "", ""));
    run(batch("sweep", 1, 100, SWEEP, ""));
    run(batch("a", 1, 100, "", ""));
    run(batch("b", 1, 100, ",'After':['a']", ""));
    run(batch("c", 1, 100, ",'After':['b']", ""));
    assert_refused(batch("x", 1, 100, ",'After':['typo']", ""), "has no job \"typo\"");
    assert_refused(batch("x", 1, 100, ",'After':['web']", ""), "service");
    assert_refused(batch("x", 1, 100, ",'After':['sweep']", ""), "never finishes");
    assert_refused(batch("a", 1, 100, ",'After':['c']", ""), "circle");
}

static void a_gang_is_retried_whole_and_its_members_share_their_attempts(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(batch("mpi", 3, 1000, "", GANG ONE_RETRY));
    const JobEntry *job = job_named("mpi");
    for (int64_t attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(job->live, 3);
        AUTO_RECORDS Allocs members = {0};
        for (int64_t number = 0; number < 3; number++)
            VEC_EACH (alloc, &job->allocs)
                if (alloc_is_live(alloc) && alloc->number == number)
                    vec_push(&members, record_ref(alloc));
        world_report(world, members.items[2], CLIENT_COMPLETE);
        world_report(world, members.items[attempt], CLIENT_FAILED);
        world_wait(world, MINUTE);
        assert_int_equal(job->live, 0);
        let_stop("mpi");
        assert_int_equal(state_alloc(world->state, members.items[!attempt]->id)->status, CLIENT_FAILED);
    }
    assert_int_equal(job->status, JOB_DEAD);
    resume("mpi");
    assert_int_equal(job->live, 3);
}

static void a_gang_that_does_not_fit_evicts_nothing_and_one_that_is_evicted_goes_whole(void **state)
{
    (void)state;
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'BatchSchedulerEnabled':true}}"));
    add_node(world_node(1, 2000, 8192));
    run(batch("low", 2, 1000, ",'Priority':20", GANG));
    run(batch("wide", 3, 1000, ",'Priority':80", GANG));
    assert_int_equal(job_named("low")->live, 2);
    run(batch("high", 1, 1000, ",'Priority':80", ""));
    assert_int_equal(job_named("low")->live, 0);
    let_stop("low");
    end_one("high", CLIENT_COMPLETE);
    assert_int_equal(job_named("low")->live, 2);
}

static void room_is_reserved_for_a_gang_and_only_work_that_ends_in_time_backfills(void **state)
{
    (void)state;
    for (int number = 1; number <= 3; number++)
        add_node(world_node(number, 1000, 8192));
    run(batch("running", 1, 1000, "", ",'MaxRunDuration':'1h'"));
    run(batch("mpi", 3, 1000, "", GANG));
    world_wait(world, RESERVE_AFTER + MINUTE);
    assert_int_equal(broker_reservation(world->broker).node_ids.count, 3);
    run(batch("unlimited", 1, 1000, "", ""));
    run(batch("long", 1, 1000, "", ",'MaxRunDuration':'58m'"));
    run(batch("short", 1, 1000, "", ",'MaxRunDuration':'50m'"));
    assert_int_equal(job_named("unlimited")->live + job_named("long")->live, 0);
    world_wait(world, 45 * MINUTE);
    end_one("short", CLIENT_COMPLETE);
    end_one("running", CLIENT_COMPLETE);
    assert_int_equal(job_named("mpi")->live, 3);
}

static void a_group_keeps_to_its_cap_through_a_new_version(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(batch("array", 5, 100, "", ",'MaxRunning':2"));
    end_one("array", CLIENT_COMPLETE);
    assert_int_equal(job_named("array")->live, 2);
    run(batch("array", 5, 200, "", ",'MaxRunning':2"));
    assert_int_equal(job_named("array")->unended, 2);
    let_stop("array");
    assert_int_equal(job_named("array")->live, 2);
    assert_int_equal(live_alloc("array")->job->version, 1);
}

static void the_cap_of_a_running_sweep_can_be_raised_even_after_a_purge(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(batch("sweep", 1, 100, ",'ParameterizedJob':{'MaxRunning':2}", ""));
    dispatch("sweep", 10);
    assert_int_equal(job_named("sweep")->children[JOB_RUNNING], 2);
    run(batch("sweep", 1, 100, ",'ParameterizedJob':{'MaxRunning':5}", ""));
    assert_int_equal(job_named("sweep")->children[JOB_RUNNING], 5);
    world_must(world, &(StopJob){RECORD_OF(stop_job_type), DEFAULT_NAMESPACE, "sweep", true,
                                 .eval_id = id_from(&world->random)});
    world_settle(world);
    run(batch("sweep", 1, 100, ",'ParameterizedJob':{'MaxRunning':7}", ""));
    assert_int_equal(job_named("sweep")->children[JOB_RUNNING], 7);
}

static void parents_take_turns_whether_or_not_they_ask_for_the_same(void **state)
{
    for (int64_t other_mhz = 999; other_mhz <= 1000; other_mhz++) {
        assert_int_equal(cluster_free(state), 0);
        cluster_make(state);
        add_node(world_node(1, 1000, 8192));
        run(batch("a", 1, 1000, SWEEP, ""));
        run(batch("b", 1, other_mhz, SWEEP, ""));
        dispatch("a", 50);
        dispatch("b", 3);
        char order[9] = "";
        for (size_t at = 0; at < sizeof order - 1; at++) {
            world_report(world, any_live(), CLIENT_COMPLETE);
            world_settle(world);
            order[at] = any_live()->job->parent_id[0];
        }
        assert_string_equal(order, "abababaa");
    }
}

static void a_child_whose_plan_is_dropped_keeps_its_place(void **state)
{
    (void)state;
    run(batch("sweep", 1, 1000, SWEEP, ""));
    AUTO_RECORD Job *first = record_ref(world_dispatch(world, DEFAULT_NAMESPACE, "sweep"));
    dispatch("sweep", 3);
    world_add_node(world, world_node(1, 1000, 8192));
    assert_non_null(broker_next_plan(world->broker, world->now_ns));
    broker_plan_done(world->broker, NULL, world->now_ns);
    world_settle(world);
    assert_ptr_equal(any_live()->job, first);
}

static void no_child_starts_once_its_siblings_are_cancelled_not_even_from_a_plan_that_is_out(void **state)
{
    (void)state;
    add_node(world_node(1, 2000, 8192));
    run(batch("sweep", 1, 1000, SWEEP, ""));
    dispatch("sweep", 20);
    world_report(world, any_live(), CLIENT_COMPLETE);
    const Plan *plan = broker_next_plan(world->broker, world->now_ns);
    cancel_children("sweep", true);
    broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    assert_non_null(world_do(world, &(StopJob){RECORD_OF(stop_job_type), DEFAULT_NAMESPACE, "sweep", true,
                                               .eval_id = id_from(&world->random)})
                        ->refusal);
    world_settle(world);
    assert_int_equal(world->state->tables[TABLE_ALLOCS].count, 2);
    assert_int_equal(job_named("sweep")->children[JOB_DEAD], 19);

    cancel_children("sweep", false);
    dispatch("sweep", 1);
    assert_int_equal(job_named("sweep")->children[JOB_DEAD], 20);
    assert_int_equal(job_named("sweep")->children[JOB_RUNNING], 1);
}

#define IN(team) ",'Namespace':'" team "'"

static void a_guarantee_takes_back_the_least_of_what_was_borrowed_and_no_priority_takes_it(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    world_set_quota(world, "a", "{},'Guaranteed':{'CPU':500}");
    world_set_quota(world, "b", "{},'Guaranteed':{'CPU':500}");
    run(batch("dear", 2, 250, IN("a") ",'Priority':90", ""));
    run(batch("cheap", 1, 250, IN("a") ",'Priority':60", ""));
    run(batch("late", 1, 250, IN("a") ",'Priority':90", ""));
    run(batch("own", 4, 250, IN("b") ",'Priority':10", ""));
    assert_int_equal(job_named("b:own")->live, 2);
    assert_int_equal(job_named("a:dear")->live, 2);
    run(world_job("daemon", "system", 1, 250, 64, ",'Priority':100", "", ""));
    assert_int_equal(job_named("daemon")->live, 0);
}

static void what_has_reclaimed_its_room_keeps_it_when_its_quota_goes_on_to_borrow(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    world_set_quota(world, "a", "{},'Guaranteed':{'CPU':500}");
    run(batch("borrower", 1, 1000, "", ""));
    run(batch("own", 1, 500, IN("a") ",'Priority':10", ""));
    run(batch("more", 1, 500, IN("a") ",'Priority':60", ""));
    run(world_job("daemon", "system", 1, 500, 64, ",'Priority':100", "", ""));
    assert_int_equal(job_named("daemon")->live, 1);
    assert_int_equal(job_named("a:own")->live, 1);
    assert_int_equal(job_named("a:more")->live, 0);
}

/* If "more" could evict "own", the borrower would evict "more", and "own" reclaim its room, for ever. */
static void reclaim_and_borrow_above(const char *limit, int64_t more_cpu_mhz)
{
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'BatchSchedulerEnabled':true}}"));
    add_node(world_node(1, 1000, 8192));
    world_set_quota(world, "a", limit);
    run(batch("borrower", 1, 1000, ",'Priority':90", ""));
    run(batch("own", 1, 200, IN("a") ",'Priority':10", ""));
    let_stop("borrower");
    run(batch("more", 2, more_cpu_mhz, IN("a") ",'Priority':60", ""));
    assert_int_equal(job_named("a:own")->live, 1);
    assert_int_equal(job_named("a:own")->allocs.count, 1);
    assert_int_equal(job_named("a:more")->live, 1);
}

static void what_has_reclaimed_its_room_does_not_give_it_to_borrowed_work_of_its_quota(void **state)
{
    (void)state;
    reclaim_and_borrow_above("{},'Guaranteed':{'CPU':300}", 500);
}

static void what_has_reclaimed_its_room_does_not_give_its_quota_to_borrowed_work(void **state)
{
    (void)state;
    reclaim_and_borrow_above("{'CPU':800},'Guaranteed':{'CPU':300}", 400);
}

static void what_has_reclaimed_its_room_gives_it_to_a_higher_priority_within_the_guarantee(void **state)
{
    (void)state;
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'BatchSchedulerEnabled':true}}"));
    add_node(world_node(1, 1000, 8192));
    world_set_quota(world, "a", "{},'Guaranteed':{'CPU':1000}");
    run(batch("borrower", 2, 500, "", ""));
    run(batch("own", 2, 500, IN("a") ",'Priority':10", ""));
    let_stop("borrower");
    run(batch("urgent", 1, 1000, IN("a") ",'Priority':60", ""));
    assert_int_equal(job_named("a:urgent")->live, 1);
    assert_int_equal(job_named("a:own")->live, 0);
}

/* Of three nodes, two are busy, and two are guaranteed to the team "a". */
static void reserve_all_for_a_borrower(void)
{
    for (int number = 1; number <= 3; number++)
        add_node(world_node(number, 1000, 8192));
    world_set_quota(world, "a", "{},'Guaranteed':{'CPU':2000}");
    run(batch("running", 2, 1000, "", ",'MaxRunDuration':'24h'"));
    run(batch("mpi", 3, 1000, "", GANG));
    world_wait(world, RESERVE_AFTER + MINUTE);
    assert_int_equal(broker_reservation(world->broker).node_ids.count, 3);
}

static void a_borrowers_reservation_does_not_hold_back_a_guarantee(void **state)
{
    (void)state;
    reserve_all_for_a_borrower();
    run(batch("first", 1, 1000, IN("a"), ""));
    assert_int_equal(job_named("a:first")->live, 1);
    assert_int_equal(job_named("running")->live, 2);
    run(batch("more", 2, 1000, IN("a"), ""));
    assert_int_equal(job_named("a:more")->live, 1);
    assert_int_equal(job_named("running")->live, 1);
    let_stop("running");
    end_one("running", CLIENT_COMPLETE);
    assert_int_equal(job_named("a:more")->live, 1);
}

static void a_guarantee_takes_reserved_room_only_if_there_is_no_other(void **state)
{
    (void)state;
    for (int number = 1; number <= 3; number++)
        add_node(world_node(number, 1000, 8192));
    world_set_quota(world, "a", "{},'Guaranteed':{'CPU':1000}");
    run(batch("soon", 1, 1000, "", ",'MaxRunDuration':'1h'"));
    run(batch("late", 1, 1000, "", ",'MaxRunDuration':'24h'"));
    run(batch("mpi", 2, 1000, "", GANG));
    world_wait(world, RESERVE_AFTER + MINUTE);
    run(batch("own", 1, 1000, IN("a"), ""));
    assert_int_equal(job_named("a:own")->live, 1);
    assert_int_equal(job_named("late")->live, 0);
    end_one("soon", CLIENT_COMPLETE);
    assert_int_equal(job_named("mpi")->live, 2);
}

static void a_gang_takes_reserved_room_only_if_all_of_it_is_guaranteed(void **state)
{
    (void)state;
    reserve_all_for_a_borrower();
    run(batch("beyond", 3, 1000, IN("a"), GANG));
    assert_int_equal(job_named("a:beyond")->live, 0);
    assert_int_equal(job_named("running")->live, 2);
    run(batch("within", 2, 1000, IN("a"), GANG));
    assert_int_equal(job_named("a:within")->live, 2);
    assert_int_equal(job_named("running")->live, 1);
}

static void a_service_is_never_evicted_for_a_guarantee(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    world_set_quota(world, "b", "{},'Guaranteed':{'CPU':500}");
    run(world_job("web", "service", 1, 1000, 64, "", "", ""));
    run(batch("own", 1, 250, IN("b"), ""));
    assert_int_equal(job_named("web")->live, 1);
}

static void priority_preempts_within_a_full_quota_and_starts_once_its_victims_have_ended(void **state)
{
    (void)state;
    add_node(world_node(1, 8000, 8192));
    world_set_quota(world, "a", "{'CPU':1000}");
    run(batch("low", 4, 250, IN("a") ",'Priority':20", ""));
    run(batch("high", 1, 500, IN("a") ",'Priority':80", ""));
    assert_int_equal(job_named("a:high")->live, 0);
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'BatchSchedulerEnabled':true}}"));
    world_settle(world);
    assert_int_equal(job_named("a:low")->live, 2);
    assert_true(alloc_awaits_quota(live_alloc("a:high")));
    world_report(world, state_alloc(world->state, live_alloc("a:high")->history->awaited.items[0]), CLIENT_COMPLETE);
    world_settle(world);
    assert_true(alloc_awaits_quota(live_alloc("a:high")));
    let_stop("a:low");
    assert_false(alloc_awaits_quota(live_alloc("a:high")));
    assert_int_equal(job_named("a:low")->live, 2);
    end_one("a:high", CLIENT_COMPLETE);
    assert_int_equal(job_named("a:low")->live, 4);
}

static bool take_reason(void *reason, const QueueItem *item)
{
    *(WaitReason *)reason = item->reason;
    return false;
}

static void the_queue_still_names_a_full_quota_once_room_is_reserved_in_it(void **state)
{
    (void)state;
    add_node(world_node(1, 8000, 8192));
    world_set_quota(world, "a", "{'CPU':1000}");
    run(batch("many", 5, 250, IN("a"), ""));
    world_wait(world, RESERVE_AFTER + SECOND);
    BrokerStats stats = broker_stats(world->broker);
    vec_free(&stats.waiting);
    assert_int_equal(stats.reservations, 1);
    WaitReason reason = WAIT_FOR_ROOM;
    broker_visit_queue(world->broker, world->now_ns, take_reason, &reason);
    assert_int_equal(reason, WAIT_FOR_QUOTA);
}

static void what_awaits_another_namespaces_quota_counts_in_full_once_they_share_none(void **state)
{
    (void)state;
    add_node(world_node(1, 8000, 8192));
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'BatchSchedulerEnabled':true}}"));
    world_set_quota(world, "a", "{'CPU':1000}");
    AUTO_RECORD Namespace *sharing = world_parse(&namespace_type, "{'Name':'b','Quota':'a'}");
    world_must(world, &(EditRow){RECORD_OF(edit_row_type), .namespace_row = sharing});
    run(batch("low", 1, 1000, IN("a") ",'Priority':20", ""));
    run(batch("high", 1, 1000, IN("b") ",'Priority':80", ""));
    assert_true(alloc_awaits_quota(live_alloc("b:high")));
    world_set_quota(world, "b", "{'CPU':1000}");
    run(batch("next", 1, 1000, IN("b") ",'Priority':80", ""));
    assert_int_equal(job_named("b:next")->live, 0);
    let_stop("a:low");
    end_one("b:high", CLIENT_COMPLETE);
    assert_int_equal(job_named("b:next")->live, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_failed_step_holds_back_what_follows_even_through_an_empty_step),
        cluster_test(a_job_is_kept_while_another_awaits_it_and_no_longer),
        cluster_test(a_namesake_of_another_type_does_not_stand_for_a_purged_job),
        cluster_test(a_job_cannot_come_after_what_is_unknown_never_ends_or_waits_for_it),
        cluster_test(a_gang_is_retried_whole_and_its_members_share_their_attempts),
        cluster_test(a_gang_that_does_not_fit_evicts_nothing_and_one_that_is_evicted_goes_whole),
        cluster_test(room_is_reserved_for_a_gang_and_only_work_that_ends_in_time_backfills),
        cluster_test(a_group_keeps_to_its_cap_through_a_new_version),
        cluster_test(the_cap_of_a_running_sweep_can_be_raised_even_after_a_purge),
        cluster_test(parents_take_turns_whether_or_not_they_ask_for_the_same),
        cluster_test(a_child_whose_plan_is_dropped_keeps_its_place),
        cluster_test(no_child_starts_once_its_siblings_are_cancelled_not_even_from_a_plan_that_is_out),
        cluster_test(a_guarantee_takes_back_the_least_of_what_was_borrowed_and_no_priority_takes_it),
        cluster_test(what_has_reclaimed_its_room_keeps_it_when_its_quota_goes_on_to_borrow),
        cluster_test(what_has_reclaimed_its_room_does_not_give_it_to_borrowed_work_of_its_quota),
        cluster_test(what_has_reclaimed_its_room_does_not_give_its_quota_to_borrowed_work),
        cluster_test(what_has_reclaimed_its_room_gives_it_to_a_higher_priority_within_the_guarantee),
        cluster_test(a_borrowers_reservation_does_not_hold_back_a_guarantee),
        cluster_test(a_guarantee_takes_reserved_room_only_if_there_is_no_other),
        cluster_test(a_gang_takes_reserved_room_only_if_all_of_it_is_guaranteed),
        cluster_test(a_service_is_never_evicted_for_a_guarantee),
        cluster_test(priority_preempts_within_a_full_quota_and_starts_once_its_victims_have_ended),
        cluster_test(the_queue_still_names_a_full_quota_once_room_is_reserved_in_it),
        cluster_test(what_awaits_another_namespaces_quota_counts_in_full_once_they_share_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
