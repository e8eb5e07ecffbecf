/* The pace of the answers to nodes, and the bound on their reports. The linker puts stand-ins in the place of the
 * network, the log and the clock that the pace goes by. */
#include "model/record/record_wire.h"
#include "server/parts.h"
#include "server/pull_jobs.h"
#include "state/snapshot.h"
#include "support/cluster.h"

enum {
    NODES = 400,
    BURST = 256,
    CALLS = 200
};

struct RpcRequest {
    int replies, errors;
};

typedef struct {
    Committed *done;
    void *context;
    size_t rows;
} Submitted;

static Server server;
static Leader leader;
static Reports *reports;
static Pulls *pulls;
static RpcRequest pulled[NODES], reported[CALLS];
static VEC(Submitted) in_log;
static Buf report_call;
static int64_t clock_s;

void __wrap_rpc_reply(RpcRequest *request, const void *data, size_t size);
void __wrap_rpc_reply_error(RpcRequest *request, Error *error);
void __wrap_rpc_request_watch(RpcRequest *request, void (*gone)(void *context), void *context);
int64_t __wrap_rpc_request_timeout_ms(const RpcRequest *request);
Error *__wrap_node_calls_identify(const NodeCalls *calls, Id node_id, Id secret);
Error *__wrap_node_calls_check_holder(const Node *node, Id instance);
void __wrap_server_submit(Server *to, const void *action, Committed *done, void *context);
uint64_t __wrap_consensus_cluster(const Consensus *consensus);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __real_clock_gettime(clockid_t clock, struct timespec *now);

void __wrap_rpc_reply(RpcRequest *request, const void *data, size_t size)
{
    (void)data, (void)size;
    request->replies++;
}

void __wrap_rpc_reply_error(RpcRequest *request, Error *error)
{
    request->errors++;
    error_free(error);
}

void __wrap_rpc_request_watch(RpcRequest *request, void (*gone)(void *context), void *context)
{
    (void)request, (void)gone, (void)context;
}

int64_t __wrap_rpc_request_timeout_ms(const RpcRequest *request)
{
    (void)request;
    return HOUR / MILLISECOND;
}

Error *__wrap_node_calls_identify(const NodeCalls *calls, Id node_id, Id secret)
{
    (void)calls, (void)node_id, (void)secret;
    return NULL;
}

Error *__wrap_node_calls_check_holder(const Node *node, Id instance)
{
    (void)node, (void)instance;
    return NULL;
}

void __wrap_server_submit(Server *to, const void *action, Committed *done, void *context)
{
    (void)to;
    vec_push(&in_log, (Submitted){done, context, ((const ReportAllocs *)action)->reports.count});
}

uint64_t __wrap_consensus_cluster(const Consensus *consensus)
{
    (void)consensus;
    return 7;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){.tv_sec = (time_t)clock_s};
    return clock == CLOCK_MONOTONIC ? 0 : __real_clock_gettime(clock, now);
}

static int replies(const RpcRequest *requests, size_t count)
{
    int sum = 0;
    for (size_t at = 0; at < count; at++)
        sum += requests[at].replies;
    return sum;
}

static void idle(void)
{
    for (int turn = 0; turn < 20; turn++)
        loop_turn();
}

static void pull_everywhere_from(int64_t index)
{
    for (size_t at = 0; at < NODES; at++) {
        AUTO_RECORD PullRequest *asked = record_new(&pull_request_type);
        asked->node_id = world->state->node_slots.items[at]->id;
        asked->epoch = server_epoch(&server);
        asked->index = index;
        asked->wait_ns = HOUR;
        pulls_take(pulls, &pulled[at], asked);
    }
}

static void pull_everywhere(void)
{
    pull_everywhere_from(world->state->index);
}

static void report_much(void)
{
    for (size_t at = 0; at < CALLS; at++)
        reports_take(reports, &reported[at], report_call.data, report_call.size);
}

/* Returns how many rows the log had. */
static size_t commit(void)
{
    size_t rows = 0;
    VEC_EACH (each, &in_log) {
        rows += each.rows;
        each.done(each.context, &(Outcome){0});
    }
    in_log.count = 0;
    return rows;
}

static void a_large_job_is_told_at_a_pace_and_a_small_one_at_once(void **state)
{
    (void)state;
    pull_everywhere();
    run(world_job("large", "batch", NODES, 600, 100, "", "", ""));
    RUN_UNTIL(replies(pulled, NODES) >= BURST);
    idle();
    assert_in_range(replies(pulled, NODES), BURST, BURST + 1);

    size_t last = 0;
    while (pulled[last].replies)
        last++;
    AUTO_FREE char *there = xasprintf(",'Constraints':[{'LTarget':'${node.unique.name}','RTarget':'%s','Operand':'='}]",
                                      world->state->node_slots.items[last]->node->name);
    run(world_job("small", "batch", 1, 100, 100, there, "", ""));
    RUN_UNTIL(pulled[last].replies);
    assert_in_range(replies(pulled, NODES), BURST + 1, BURST + 2);

    clock_s++;
    RUN_UNTIL(replies(pulled, NODES) == NODES);
}

static void few_reports_are_in_the_log_at_a_time_and_a_backlog_holds_back_large_jobs(void **state)
{
    (void)state;
    pull_everywhere();
    report_much();
    run(world_job("large", "batch", NODES, 600, 100, "", "", ""));
    clock_s++;
    idle();
    assert_int_equal(replies(pulled, NODES) + replies(reported, CALLS), 0);
    for (size_t rows = 0; rows < (size_t)CALLS * MOST_REPORTS_PER_CALL;) {
        RUN_UNTIL(in_log.count);
        size_t together = commit();
        assert_in_range(together, 1, 2 * COMMAND_ROWS);
        rows += together;
        /* In the order in which they came, and only once they are logged. */
        assert_int_equal(replies(reported, rows / MOST_REPORTS_PER_CALL), rows / MOST_REPORTS_PER_CALL);
        assert_int_equal(replies(reported, CALLS), rows / MOST_REPORTS_PER_CALL);
    }
    RUN_UNTIL(replies(pulled, NODES) >= BURST);
    clock_s++;
    RUN_UNTIL(replies(pulled, NODES) == NODES);
}

static void a_leader_that_leaves_answers_each_call_once(void **state)
{
    (void)state;
    pull_everywhere();
    report_much();
    run(world_job("large", "batch", NODES / 2, 600, 100, "", "", ""));
    RUN_UNTIL(in_log.count);
    server.leader = NULL;
    pulls_dismiss(pulls);
    reports_dismiss(reports);
    commit();
    idle();
    for (size_t at = 0; at < NODES; at++)
        assert_true(pulled[at].errors == 1 && !pulled[at].replies);
    for (size_t at = 0; at < CALLS; at++)
        assert_int_equal(reported[at].errors + reported[at].replies, 1);
}

static void after_a_snapshot_is_read_only_nodes_that_missed_something_are_told(void **state)
{
    (void)state;
    run(world_job("known", "batch", NODES, 600, 100, "", "", ""));
    int64_t cursor = world->state->index;
    run(world_job("new", "batch", 2, 300, 100, "", "", ""));
    const Alloc *ending = NULL;
    VEC_EACH (alloc, &job_named("known")->allocs)
        ending = state_node_entry(world->state, alloc->node_id)->allocs.count == 1 ? alloc : ending;
    world_report(world, ending, CLIENT_COMPLETE);
    world_collect(world, true, 0);
    assert_int_equal(job_named("known")->allocs.count, NODES - 1);

    AUTO_BUF Buf snapshot = world_snapshot(world->state);
    world_lose_leader(world);
    assert_succeeds(state_restore(world->state, snapshot.data, snapshot.size));
    world_new_leader(world);
    pull_everywhere_from(cursor);
    RUN_UNTIL(replies(pulled, NODES) >= 3);
    idle();
    assert_int_equal(replies(pulled, NODES), 3);
    pulls_dismiss(pulls);
}

static void a_node_gets_only_the_groups_that_it_runs(void **state)
{
    (void)state;
    Job *job = world_job("wide", "batch", 1, 300, 100, "", "", "");
    for (int number = 1; number < 30; number++) {
        vec_push(&job->groups, record_clone(job->groups.items[0]));
        free(vec_last(&job->groups)->name);
        vec_last(&job->groups)->name = xasprintf("g%d", number);
    }
    run(job);
    CLEANUP(packed_jobs_free) PackedJobs packed = {0};
    CLEANUP(known_jobs_free) Hash known = {0};
    size_t seen = 0;
    VEC_EACH (node, &world->state->node_slots) {
        AUTO_RECORD PullReply *sent = record_new(&pull_reply_type), *got = NULL;
        pull_reply_fill(sent, &node->allocs, &packed);
        AUTO_BUF Buf bytes = {0};
        record_pack(&bytes, sent);
        assert_succeeds(record_unpack(&pull_reply_type, buf_text(&bytes), bytes.size, WIRE_MESSAGE, &got));
        assert_succeeds(pull_reply_link_jobs(got, &known));
        VEC_EACH (alloc, &got->allocs) {
            assert_int_equal(alloc->job->groups.count, 3);
            assert_string_equal(alloc_group(alloc)->name, alloc_group(state_alloc(world->state, alloc->id))->name);
            seen++;
        }
    }
    assert_int_equal(seen, 30);
}

static int set_up(void **state)
{
    cluster_make(state);
    for (int number = 0; number < NODES; number++)
        world_add_node(world, world_node(number, 1000, 1000));
    memset(pulled, 0, sizeof pulled);
    memset(reported, 0, sizeof reported);
    clock_s = 1000;
    server = (Server){.loop = uv_default_loop(), .state = world->state, .leader = &leader};
    reports = reports_start(&server);
    pulls = pulls_start(&server, reports);

    AUTO_RECORD ReportRequest *call = record_new(&report_request_type);
    call->node_id = call->secret = id_new();
    for (int count = 0; count < MOST_REPORTS_PER_CALL; count++)
        ((AllocReport *)records_add_new(&call->reports, &alloc_report_type))->alloc_id = call->node_id;
    record_pack(&report_call, call);
    return 0;
}

static int tear_down(void **state)
{
    pulls_stop(pulls);
    reports_stop(reports);
    loop_drain();
    vec_free(&in_log);
    buf_free(&report_call);
    return cluster_free(state);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_large_job_is_told_at_a_pace_and_a_small_one_at_once),
        TEST(few_reports_are_in_the_log_at_a_time_and_a_backlog_holds_back_large_jobs),
        TEST(a_node_gets_only_the_groups_that_it_runs),
        TEST(a_leader_that_leaves_answers_each_call_once),
        TEST(after_a_snapshot_is_read_only_nodes_that_missed_something_are_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
