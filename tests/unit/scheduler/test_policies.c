/* Policies that read the job, past use and the time. */
#include "state/history.h"
#include "support/cluster.h"

#define IN_TEAM ",'Namespace':'team'"
#define ONE_GPU ",'Devices':[{'Name':'gpu'}]"

static void add_policy(const OrchQuota *table, void *self)
{
    world_lose_leader(world);
    policies_add(&world->policies, "tested", table, self);
    world_new_leader(world);
}

static void add_gpus(int count)
{
    Node *node = world_node(1, 64000, 65536);
    vec_push(&node->devices,
             world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'x','Count':%d}", count));
    add_node(node);
}

/* Under the example gpu_hours, which is linked in. Returns the time until next Monday. */
static int64_t spend_gpu_hours(void)
{
    static const OrchValue device = {sizeof device, ORCH_STRING, "device", .string = "gpu"};
    static const OrchValue hours = {sizeof hours, ORCH_FLOAT, "hours", &device, .number = 100};
    static const OrchValue settings = {sizeof settings, ORCH_MAP, .first = &hours};
    add_policy(orch_plugin.interface(ORCH_QUOTA), (void *)&settings);
    world_set_quota(world, "team", "{}");
    add_gpus(8);
    const int64_t a_monday_ns = 4 * DAY;
    world_wait(world, 7 * DAY - (world->now_ns - a_monday_ns) % (7 * DAY));
    run(world_job("first", "batch", 2, 100, 64, IN_TEAM, "", ONE_GPU));
    world_wait(world, 49 * HOUR);
    end_one("team:first", CLIENT_COMPLETE);
    run(world_job("in-time", "batch", 1, 100, 64, IN_TEAM, "", ONE_GPU));
    assert_int_equal(job_named("team:in-time")->live, 1);
    world_wait(world, HOUR);
    run(world_job("late", "batch", 2, 100, 64, IN_TEAM, ",'Gang':true", ONE_GPU));
    run(world_job("no-gpu", "batch", 1, 100, 64, IN_TEAM, "", ""));
    run(world_job("other", "batch", 1, 100, 64, "", "", ONE_GPU));
    assert_true(job_named("team:no-gpu")->live && job_named("other")->live && !job_named("team:late")->live);
    return 7 * DAY - 50 * HOUR;
}

static void work_past_its_gpu_hours_starts_on_monday_under_a_new_leader_too(void **state)
{
    for (int fails_over = 0; fails_over <= 1; fails_over++) {
        assert_int_equal(cluster_free(state), 0);
        cluster_make(state);
        int64_t left_ns = spend_gpu_hours();
        if (fails_over)
            world_new_leader(world);
        world_wait(world, left_ns - SECOND);
        assert_int_equal(job_named("team:late")->live, 0);
        world_wait(world, SECOND);
        assert_int_equal(job_named("team:late")->live, 2);
    }
}

static void a_policy_is_asked_again_when_the_wall_clock_is_stepped(void **state)
{
    (void)state;
    int64_t left_ns = spend_gpu_hours();
    /* To Monday noon, by a command that changes nothing else. */
    world->clock_offset_ns = left_ns + 12 * HOUR;
    world_must(world, &(Collect){RECORD_OF(collect_type)});
    world_settle(world);
    assert_int_equal(job_named("team:late")->live, 2);
}

static const char *const *project_key(void *self)
{
    (void)self;
    static const char *const keys[] = {"project", NULL};
    return keys;
}

static void refuse_some(void *questions, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    (void)each;
    const OrchQuotaJob *job = space->job;
    ++*(int *)questions;
    if (text_equal(job->parent, "banned") || (job->meta && text_equal(job->meta[0], "closed")) || job->priority == 13)
        verdict->allowed = 0;
}

static void jobs_that_differ_in_what_a_policy_reads_do_not_wait_behind_each_other(void **state)
{
    (void)state;
    static int questions;
    add_policy(&(OrchQuota){.admit = refuse_some, .reads_parent = true, .meta_keys = project_key}, &questions);
    const char *const parents[] = {"banned", "welcome"};
    for (size_t at = 0; at < COUNT_OF(parents); at++) {
        run(world_job(parents[at], "batch", 1, 100, 64, ",'ParameterizedJob':{}", "", ""));
        world_dispatch(world, "default", parents[at]);
    }
    run(world_job("closed", "batch", 1, 100, 64, ",'Meta':{'project':'closed'}", "", ""));
    run(world_job("open", "batch", 1, 100, 64, ",'Meta':{'project':'open'}", "", ""));
    run(world_job("unlucky", "batch", 1, 100, 64, ",'Priority':13", "", ""));
    add_node(world_node(1, 4000, 8192));
    assert_true(job_named("welcome")->children[JOB_RUNNING] && job_named("open")->live);
    assert_false(job_named("banned")->children[JOB_RUNNING] || job_named("closed")->live || job_named("unlucky")->live);
}

static void jobs_that_differ_only_in_other_meta_share_one_verdict(void **state)
{
    (void)state;
    static int questions;
    add_policy(&(OrchQuota){.admit = refuse_some, .meta_keys = project_key}, &questions);
    for (int number = 0; number < 200; number++) {
        AUTO_FREE char *id = xasprintf("j%d", number), *meta = xasprintf(",'Meta':{'project':'closed','n':'%s'}", id);
        run(world_job(id, "batch", 1, 100, 64, meta, "", ""));
    }
    questions = 0;
    add_node(world_node(1, 4000, 8192));
    assert_in_range(questions, 1, 3);
}

/* One namespace holds all 8 GPUs for this long. Then each is freed in turn, while both have work waiting. */
static int64_t gpus_of_the_newcomer(const char *settings, int64_t held_ns, int64_t idle_ns)
{
    world_free(world);
    world = world_new(1, settings);
    world_set_quota(world, "team", "{}");
    add_gpus(8);
    run(world_job("before", "batch", 8, 10, 16, "", "", ONE_GPU));
    world_wait(world, held_ns);
    stop("before");
    world_wait(world, idle_ns);
    run(world_job("holder", "batch", 8, 10, 16, "", "", ONE_GPU));
    /* By CPU and memory alone, the newcomer has far more already. */
    run(world_job("cpu", "service", 1, 2000, 2048, IN_TEAM, "", ""));
    run(world_job("more", "batch", 20, 10, 16, "", "", ONE_GPU));
    run(world_job("new", "batch", 20, 10, 16, IN_TEAM, "", ",'Devices':[{'Name':'acme/gpu'}]"));
    for (int freed = 0; freed < 8; freed++)
        end_one("holder", CLIENT_COMPLETE);
    assert_int_equal(job_named("more")->live + job_named("team:new")->live, 8);
    return job_named("team:new")->live;
}

static void fair_shares_count_devices_and_past_use_that_fades(void **state)
{
    (void)state;
    assert_int_equal(gpus_of_the_newcomer("{}", 0, 0), 4);
    assert_int_equal(gpus_of_the_newcomer("{}", 40 * DAY, 0), 6);
    assert_int_equal(gpus_of_the_newcomer("{}", 40 * DAY, 7 * DAY), 5);
    assert_int_equal(gpus_of_the_newcomer("{}", 40 * DAY, 50 * DAY), 4);
    assert_int_equal(gpus_of_the_newcomer("{\"half_life\": \"0s\"}", 40 * DAY, 0), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(work_past_its_gpu_hours_starts_on_monday_under_a_new_leader_too),
        cluster_test(a_policy_is_asked_again_when_the_wall_clock_is_stepped),
        cluster_test(jobs_that_differ_in_what_a_policy_reads_do_not_wait_behind_each_other),
        cluster_test(jobs_that_differ_only_in_other_meta_share_one_verdict),
        cluster_test(fair_shares_count_devices_and_past_use_that_fades),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
