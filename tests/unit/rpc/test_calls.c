/* Calls over real connections: answers, errors, deadlines, losses and limits. */
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/net.h"
#include "net/rpc/rpc.h"
#include "support/loop.h"

/* An address that no outgoing connection takes its port from, so a server can come back on the same one. */
#define HOST "127.0.0.46"

enum {
    REPEAT = 1,
    REFUSE,
    PARK,
    ABSENT,
    PATIENT_MS = 60000
};

static RpcServer *server;
static RpcClient *client;
static int port, gone;
static VEC(RpcRequest *) parked;

typedef struct {
    bool done;
    Error *error;
    char *text;
} Answer;

static void echo(void *context, RpcRequest *request, const void *data, size_t size)
{
    (void)context;
    assert_int_equal(rpc_request_version(request), RPC_VERSION_NEWEST);
    assert_non_null(text_after(rpc_request_peer(request), "127."));
    rpc_reply(request, data, size);
}

static void refuse(void *context, RpcRequest *request, const void *data, size_t size)
{
    (void)context;
    rpc_reply_error(request, error_new(ERROR_DENIED, "no %.*s", (int)size, (const char *)data));
}

static void count_gone(void *context)
{
    (void)context;
    gone++;
}

static void park(void *context, RpcRequest *request, const void *data, size_t size)
{
    (void)context;
    (void)data;
    (void)size;
    rpc_request_watch(request, count_gone, NULL);
    vec_push(&parked, request);
}

static void start_server(void)
{
    server = rpc_server_new(uv_default_loop());
    assert_succeeds(rpc_server_listen(server, HOST, port));
    port = rpc_server_port(server);
    rpc_server_handle(server, REPEAT, echo, NULL);
    rpc_server_handle(server, REFUSE, refuse, NULL);
    rpc_server_handle(server, PARK, park, NULL);
}

static void answered(void *context, Error *error, const void *data, size_t size)
{
    Answer *answer = context;
    assert_false(answer->done);
    *answer = (Answer){.done = true, .error = error, .text = error ? NULL : xmemdup(data, size)};
}

static RpcCall *call(int method, const char *text, int64_t timeout_ms, Answer *answer)
{
    *answer = (Answer){0};
    RpcCall *started = rpc_call(client, method, text, strlen(text), timeout_ms, answered, answer);
    assert_false(answer->done);
    return started;
}

static void expect_text(Answer *answer, const char *text)
{
    RUN_UNTIL(answer->done);
    assert_succeeds(answer->error);
    assert_string_equal(answer->text, text);
    free(answer->text);
}

static void expect_error(Answer *answer, ErrorCode code, const char *words)
{
    RUN_UNTIL(answer->done);
    assert_int_equal(answer->error ? answer->error->code : 0, code);
    assert_fails_with(answer->error, words);
}

static void answers_and_errors_come_back(void **state)
{
    (void)state;
    Answer answers[4];
    call(REPEAT, "hello", PATIENT_MS, &answers[0]);
    call(REPEAT, "", PATIENT_MS, &answers[1]);
    call(REFUSE, "way", PATIENT_MS, &answers[2]);
    call(ABSENT, "", PATIENT_MS, &answers[3]);
    expect_text(&answers[0], "hello");
    expect_text(&answers[1], "");
    expect_error(&answers[2], ERROR_DENIED, "no way");
    expect_error(&answers[3], ERROR_UNSUPPORTED, "no method 4");
}

static void many_calls_wait_at_once_and_hold_up_no_other(void **state)
{
    (void)state;
    static Answer answers[500];
    for (size_t at = 0; at < COUNT_OF(answers); at++)
        call(PARK, "", PATIENT_MS, &answers[at]);
    RUN_UNTIL(parked.count == COUNT_OF(answers));
    assert_int_equal(rpc_request_timeout_ms(parked.items[0]), PATIENT_MS);
    Answer quick;
    call(REPEAT, "quick", PATIENT_MS, &quick);
    expect_text(&quick, "quick");
    while (parked.count)
        rpc_reply(vec_pop(&parked), "late", 4);
    for (size_t at = 0; at < COUNT_OF(answers); at++)
        expect_text(&answers[at], "late");
}

static void a_connection_with_too_many_open_requests_is_closed(void **state)
{
    (void)state;
    static Answer answers[RPC_MAX_OPEN_REQUESTS + 1];
    for (size_t at = 0; at < RPC_MAX_OPEN_REQUESTS; at++)
        call(PARK, "", 10 * PATIENT_MS, &answers[at]);
    RUN_UNTIL(parked.count == RPC_MAX_OPEN_REQUESTS);
    assert_int_equal(gone, 0);
    call(PARK, "", PATIENT_MS, &answers[RPC_MAX_OPEN_REQUESTS]);
    for (size_t at = 0; at < COUNT_OF(answers); at++)
        expect_error(&answers[at], ERROR_UNAVAILABLE, "");
    RUN_UNTIL(gone == RPC_MAX_OPEN_REQUESTS);
    assert_int_equal(parked.count, 10000);
    call(REPEAT, "again", PATIENT_MS, answers);
    expect_text(answers, "again");
}

static void a_deadline_or_a_cancellation_ends_only_that_call(void **state)
{
    (void)state;
    Answer answer, dropped;
    for (int round = 0; round < 200; round++) {
        RpcCall *doomed = call(REPEAT, "dropped", PATIENT_MS, &dropped);
        if (round % 2)
            uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        if (dropped.done)
            free(dropped.text);
        else
            rpc_cancel(doomed);
        dropped.done = true; /* A late callback would now fail the test. */
        call(REPEAT, "kept", PATIENT_MS, &answer);
        expect_text(&answer, "kept");
    }
    call(PARK, "", 20, &answer);
    expect_error(&answer, ERROR_TIMEOUT, "within 20 ms");
    RUN_UNTIL(parked.count == 1);
}

static void each_end_learns_that_the_other_has_gone(void **state)
{
    (void)state;
    Answer answer;
    call(PARK, "", PATIENT_MS, &answer);
    RUN_UNTIL(parked.count == 1);
    rpc_client_dial(client, rpc_client_address(client));
    expect_error(&answer, ERROR_UNAVAILABLE, "was lost");
    RUN_UNTIL(gone == 1);

    call(PARK, "", PATIENT_MS, &answer);
    RUN_UNTIL(parked.count == 2);
    rpc_server_stop(server);
    assert_int_equal(gone, 2);
    expect_error(&answer, ERROR_UNAVAILABLE, "was lost");
    call(REPEAT, "", PATIENT_MS, &answer);
    expect_error(&answer, ERROR_UNAVAILABLE, "no server answers at " HOST);

    call(REPEAT, "back", PATIENT_MS, &answer);
    start_server();
    expect_text(&answer, "back");
    assert_int_equal(parked.count, 2);
}

static void a_message_may_reach_the_limit_and_not_pass_it(void **state)
{
    (void)state;
    AUTO_FREE char *huge = xcalloc(RPC_MAX_MESSAGE_BYTES + 2, 1);
    memset(huge, 'x', RPC_MAX_MESSAGE_BYTES + 1);
    Answer answer;
    call(REPEAT, huge, PATIENT_MS, &answer);
    expect_error(&answer, ERROR_INVALID, "the request has 67108865 bytes");
    call(REPEAT, huge + 1, PATIENT_MS, &answer);
    expect_text(&answer, huge + 1);
    call(PARK, "", PATIENT_MS, &answer);
    RUN_UNTIL(parked.count);
    rpc_reply(vec_pop(&parked), huge, RPC_MAX_MESSAGE_BYTES + 1);
    expect_error(&answer, ERROR_INVALID, "the reply has");
}

static void a_connection_may_close_in_the_middle_of_a_message(void **state)
{
    (void)state;
    static char text[2000];
    memset(text, 'x', sizeof text - 1);
    static Answer answers[200];
    for (size_t round = 0; round < 300; round++) {
        for (size_t at = 0; at < COUNT_OF(answers); at++)
            call(REPEAT, text, PATIENT_MS, &answers[at]);
        RUN_UNTIL(answers[round % 50].done);
        rpc_client_dial(client, rpc_client_address(client));
        for (Answer *answer = answers; answer < answers + COUNT_OF(answers); answer++) {
            RUN_UNTIL(answer->done);
            assert_true(answer->error ? answer->error->code == ERROR_UNAVAILABLE : text_equal(answer->text, text));
            free(answer->text);
            error_free(answer->error);
        }
    }
}

static void a_caller_that_leaves_before_the_handshake_does_not_end_the_listening(void **state)
{
    (void)state;
    SocketAddress address;
    assert_succeeds(address_resolve(HOST, port, &address));
    for (int round = 0; round < 8; round++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(connect(fd, &address.any, sizeof address.v4), 0);
        /* An end and then a reset, which makes the server's first write fail with EPIPE. */
        shutdown(fd, SHUT_WR);
        (void)connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
        close(fd);
    }
    Answer answer;
    call(REPEAT, "still there", PATIENT_MS, &answer);
    expect_text(&answer, "still there");
}

static void expect_raw_refusal(nng_socket socket, const char *request, size_t size, const char *words)
{
    char reply[256] = "";
    size_t room = sizeof reply - 1;
    assert_int_equal(nng_send(socket, (void *)request, size, 0), 0);
    RUN_UNTIL(!nng_recv(socket, reply, &room, NNG_FLAG_NONBLOCK));
    assert_true(reply[0]);
    assert_non_null(strstr(reply + 1, words));
}

static void a_caller_needs_a_hello_with_a_common_version(void **state)
{
    (void)state;
    nng_socket socket;
    AUTO_FREE char *url = xasprintf("tcp://%s", rpc_client_address(client));
    assert_int_equal(nng_req0_open(&socket), 0);
    assert_int_equal(nng_dial(socket, url, NULL, 0), 0);
    expect_raw_refusal(socket, "\0", 1, "cut short");
    expect_raw_refusal(socket, "\0\0\0\0\0\0\0\x50\0\x60", 10, "versions 80 to 96");
    expect_raw_refusal(socket, "\0\1\0\0\0\0", 6, "not said hello");
    nng_close(socket);
}

static void note_finished(void *finished)
{
    atomic_store((atomic_bool *)finished, true);
}

static void *finish_late(void *aio)
{
    usleep(50000); /* It only makes the fault likely to show. */
    nng_aio_finish(aio, 0);
    return NULL;
}

/* As when a call is cancelled just as its answer comes. The operation is freed next. */
static void stopping_an_operation_waits_for_the_thread_that_is_finishing_it(void **state)
{
    (void)state;
    atomic_bool finished = false;
    nng_aio *aio;
    pthread_t thread;
    assert_int_equal(nng_aio_alloc(&aio, note_finished, &finished), 0);
    assert_true(nng_aio_begin(aio));
    assert_int_equal(pthread_create(&thread, NULL, finish_late, aio), 0);
    nng_aio_stop(aio);
    bool had_finished = atomic_load(&finished);
    pthread_join(thread, NULL);
    nng_aio_free(aio);
    assert_true(had_finished);
}

static int set_up(void **state)
{
    (void)state;
    port = gone = 0;
    start_server();
    client = rpc_client_new(uv_default_loop());
    AUTO_FREE char *address = address_join(HOST, port);
    rpc_client_dial(client, address);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rpc_client_free(client);
    rpc_server_stop(server);
    VEC_EACH (request, &parked)
        rpc_reply(request, NULL, 0);
    vec_free(&parked);
    loop_drain();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(answers_and_errors_come_back),
        TEST(many_calls_wait_at_once_and_hold_up_no_other),
        TEST(a_connection_with_too_many_open_requests_is_closed),
        TEST(a_deadline_or_a_cancellation_ends_only_that_call),
        TEST(each_end_learns_that_the_other_has_gone),
        TEST(a_message_may_reach_the_limit_and_not_pass_it),
        TEST(a_connection_may_close_in_the_middle_of_a_message),
        TEST(a_caller_that_leaves_before_the_handshake_does_not_end_the_listening),
        TEST(a_caller_needs_a_hello_with_a_common_version),
        TEST(stopping_an_operation_waits_for_the_thread_that_is_finishing_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
