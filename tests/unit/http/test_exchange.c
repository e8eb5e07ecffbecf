/* A handler and its caller see the same whether the exchange comes straight from the listener, or first travels from a
 * client to its server and back. Every test runs both ways. */
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/net.h"
#include "net/http/client.h"
#include "net/http/listener.h"
#include "net/http/transport.h"
#include "net/tunnel/relay.h"
#include "net/tunnel/tunnel.h"
#include "support/loop.h"

enum {
    FLOOD_BYTES = 48 << 20,
    MESSAGES = 300,
    MESSAGE_BYTES = 30000,
};

static bool relayed, through_curl;
static HttpListener *listener;
static RpcServer *rpc;
static Relay *relay;
static Tunnel *tunnel;
static const char *secret;

/* The handler's side. */
static Exchange *held;
static size_t written, messages;
static bool left;

/* The caller's side, on a thread. */
static struct {
    uv_thread_t thread;
    HttpRequest request;
    HttpResponse response;
    Error *error;
    atomic_bool done, stalled, leave;
    atomic_size_t received;
} caller;

static void hold(void *context, Exchange *exchange)
{
    (void)context;
    assert_int_equal(exchange_hops(exchange), relayed ? 2 : 0);
    held = exchange;
}

static void at_server(void *context, Exchange *exchange)
{
    (void)context;
    relay_send(relay, "node", secret, exchange);
}

static void at_listener(void *context, Exchange *exchange)
{
    if (relayed)
        tunnel_forward(tunnel, exchange);
    else
        hold(context, exchange);
}

static void fetch(void *context)
{
    (void)context;
    HttpClient *client = http_client_new();
    caller.error = http_send(client, &caller.request, &caller.response);
    http_client_free(client);
    caller.done = true;
}

static void call(const char *target, uv_thread_cb how)
{
    caller.request.to_agent = !through_curl;
    caller.request.url = xasprintf("http://127.0.0.1:%d%s", http_listener_port(listener), target);
    assert_int_equal(uv_thread_create(&caller.thread, how, NULL), 0);
    RUN_UNTIL(held || caller.done);
}

static void expect_answer(int status, const char *body)
{
    RUN_UNTIL(caller.done);
    assert_succeeds(caller.error);
    assert_int_equal(caller.response.status, status);
    assert_non_null(strstr(buf_text(&caller.response.body), body));
}

static void the_request_is_decoded_and_a_late_answer_arrives(void **state)
{
    (void)state;
    caller.request = (HttpRequest){.method = "PUT", .body = "a\0b", .body_size = 3};
    string_map_set(&caller.request.headers, "X-Token", "t");
    call("/v1/a%2Fb+c?x=1+%26&bare&&x=2", fetch);
    assert_string_equal(exchange_method(held), "PUT");
    assert_string_equal(exchange_path(held), "/v1/a/b+c");
    assert_string_equal(exchange_query(held, "x"), "1 &");
    assert_string_equal(exchange_query_nth(held, "x", 1), "2");
    assert_string_equal(exchange_query(held, "bare"), "");
    assert_null(exchange_query(held, "absent"));
    assert_string_equal(exchange_header(held, "x-token"), "t");
    assert_string_equal(exchange_peer(held), "127.0.0.1");
    size_t size;
    assert_memory_equal(exchange_body(held, &size), "a\0b", 4);
    assert_int_equal(size, 3);

    exchange_set_header(held, "X-Next", "one\r\nX-Forged: two");
    exchange_fail(held, 409, "late %d", 1);
    expect_answer(409, "late 1");
    assert_string_equal(string_map_get(&caller.response.headers, "x-next"), "one  X-Forged: two");
}

static void a_malformed_target_never_reaches_the_handler(void **state)
{
    (void)state;
    call("/v1/job/a%00b", fetch);
    expect_answer(400, "NUL");
}

static void a_body_past_the_limit_is_refused(void **state)
{
    (void)state;
    AUTO_FREE char *body = xcalloc(EXCHANGE_MAX_BODY_BYTES + 1, 1);
    caller.request = (HttpRequest){.method = "PUT", .body = body, .body_size = EXCHANGE_MAX_BODY_BYTES + 1};
    call("/", fetch);
    expect_answer(413, "at most 33554432 bytes");
}

static void a_large_whole_answer_arrives_whole(void **state)
{
    (void)state;
    call("/", fetch);
    AUTO_BUF Buf body = {0};
    for (int line = 0; line < 500000; line++)
        buf_printf(&body, "%d\n", line);
    exchange_reply(held, 200, "text/plain", body.data, body.size);
    expect_answer(200, "499999");
    assert_string_equal(caller.response.body.data, body.data);
}

static Error *count_bytes(void *context, const void *data, size_t size)
{
    (void)context;
    while (caller.stalled)
        usleep(1000);
    for (size_t at = 0, start = caller.received; at < size; at++)
        if (((const uint8_t *)data)[at] != (start + at) % 251)
            return error_new(ERROR_INVALID, "a byte is out of place");
    caller.received += size;
    return caller.leave ? error_new(ERROR_CANCELED, "left") : NULL;
}

static void write_block(size_t size)
{
    uint8_t block[MESSAGE_BYTES];
    for (size_t at = 0; at < size; at++)
        block[at] = (uint8_t)(written++ % 251);
    exchange_write(held, block, size);
}

static void flood(void *context)
{
    (void)context;
    while (written < FLOOD_BYTES && !exchange_congested(held))
        write_block(4096);
    if (written == FLOOD_BYTES)
        exchange_finish(TAKE(held));
}

static void note_leaving(void *context)
{
    (void)context;
    left = true;
    exchange_abort(TAKE(held));
}

static void a_slow_reader_holds_the_writer_back(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.writable = flood};
    caller.request.sink = count_bytes;
    caller.stalled = true;
    call("/", fetch);
    exchange_watch(held, &watcher, NULL);
    exchange_begin(held, 200, "application/octet-stream");
    flood(NULL);
    for (size_t before = 0, quiet = 0; quiet < 50; before = written) {
        loop_turn();
        quiet = written == before ? quiet + 1 : 0;
    }
    assert_in_range(written, 1, FLOOD_BYTES / 2);
    caller.stalled = false;
    expect_answer(200, "");
    assert_int_equal(caller.received, FLOOD_BYTES);
}

static void a_caller_that_leaves_an_idle_stream_is_noticed(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.gone = note_leaving};
    caller.request.sink = count_bytes;
    caller.leave = true;
    call("/", fetch);
    exchange_watch(held, &watcher, NULL);
    exchange_begin(held, 200, NULL);
    write_block(1);
    RUN_UNTIL(left && caller.done);
    assert_fails_with(TAKE(caller.error), "left");
}

static void a_stream_that_is_broken_off_does_not_look_whole(void **state)
{
    (void)state;
    call("/", fetch);
    exchange_begin(held, 200, NULL);
    write_block(10);
    exchange_abort(held);
    RUN_UNTIL(caller.done);
    assert_fails_with(TAKE(caller.error), "before the answer was complete");
}

static void stopping_tells_a_waiting_handler(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.gone = note_leaving};
    call("/", fetch);
    exchange_watch(held, &watcher, NULL);
    http_listener_stop(TAKE(listener));
    RUN_UNTIL(left && caller.done);
    assert_fails_with(TAKE(caller.error), "closed");
}

static void converse(void *context)
{
    (void)context;
    HttpClient *client = http_client_new();
    WebSocketClient *websocket = NULL;
    caller.error = websocket_client_open(client, &caller.request, &websocket);
    static const char message[MESSAGE_BYTES];
    for (int count = 0; websocket && count < MESSAGES; count++)
        websocket_client_send(websocket, message, sizeof message);
    for (bool open = true; !caller.error && open;) {
        short events = POLLIN | (websocket_client_has_queue(websocket) ? POLLOUT : 0);
        poll(&(struct pollfd){.fd = websocket_client_fd(websocket), .events = events}, 1, -1);
        caller.error = websocket_client_pump(websocket, &open);
    }
    websocket_client_free(websocket);
    http_client_free(client);
    caller.done = true;
}

static Error *count_message(void *context, const void *data, size_t size)
{
    (void)context;
    caller.received += size == 2 && !memcmp(data, "ok", 2);
    return NULL;
}

static void acknowledge(void *context, const void *data, size_t size)
{
    (void)context;
    (void)data;
    assert_int_equal(size, MESSAGE_BYTES);
    exchange_write(held, "ok", 2);
    if (++messages == MESSAGES)
        exchange_finish(TAKE(held));
}

static void a_channel_keeps_messages_apart_and_can_be_paused(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.message = acknowledge};
    caller.request.sink = count_message;
    call("/", converse);
    assert_true(exchange_wants_upgrade(held));
    exchange_watch(held, &watcher, NULL);
    exchange_upgrade(held);
    exchange_pause(held, true);
    for (int turn = 0; turn < 100; turn++)
        loop_turn();
    assert_in_range(messages, 0, MESSAGES / 2);
    exchange_pause(held, false);
    RUN_UNTIL(caller.done);
    assert_succeeds(caller.error);
    assert_int_equal(caller.received, MESSAGES);
}

static void a_page_from_elsewhere_gets_no_websocket(void **state)
{
    (void)state;
    string_map_set(&caller.request.headers, "Origin", "http://elsewhere.example");
    call("/", converse);
    assert_fails_with(TAKE(caller.error), "another origin");
}

static void a_node_with_the_wrong_secret_gets_nothing(void **state)
{
    (void)state;
    secret = "other";
    call("/", fetch);
    expect_answer(502, "node node is not connected");
}

static void start_server(int port)
{
    rpc = rpc_server_new(uv_default_loop());
    assert_succeeds(rpc_server_listen(rpc, "127.0.0.45", port));
    relay = relay_start(uv_default_loop(), rpc, at_server, NULL);
}

static void end_call(void)
{
    uv_thread_join(&caller.thread);
    free((char *)caller.request.url);
    string_map_free(&caller.request.headers);
    http_response_free(&caller.response);
    memset(&caller, 0, sizeof caller);
}

static void a_lost_server_fails_what_it_carried_and_is_dialled_again(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.gone = note_leaving};
    call("/", fetch);
    exchange_watch(held, &watcher, NULL);
    int port = rpc_server_port(rpc);
    relay_stop(relay);
    rpc_server_stop(rpc);
    expect_answer(502, "server");
    assert_true(left);
    end_call();

    start_server(port);
    call("/", fetch);
    exchange_fail(held, 200, "back");
    expect_answer(200, "back");
}

static void a_former_server_is_hung_up_on_only_after_a_while(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.gone = note_leaving};
    call("/", fetch);
    exchange_watch(held, &watcher, NULL);
    tunnel_set_server(tunnel, NULL);
    assert_false(left);
    RUN_UNTIL(left);
}

static int set_up(void **state)
{
    (void)state;
    held = NULL;
    written = messages = left = 0;
    secret = "secret";
    assert_succeeds(http_listener_start(uv_default_loop(), "127.0.0.1", 0, at_listener, NULL, &listener));
    start_server(0);
    tunnel = tunnel_start(uv_default_loop(), "node", secret, hold, NULL);
    AUTO_FREE char *address = address_join("127.0.0.45", rpc_server_port(rpc));
    tunnel_set_server(tunnel, address);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    http_listener_stop(listener);
    end_call();
    tunnel_stop(tunnel);
    relay_stop(relay);
    rpc_server_stop(rpc);
    loop_drain();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest both_ways[] = {
        TEST(the_request_is_decoded_and_a_late_answer_arrives),
        TEST(a_malformed_target_never_reaches_the_handler),
        TEST(a_body_past_the_limit_is_refused),
        TEST(a_large_whole_answer_arrives_whole),
        TEST(a_slow_reader_holds_the_writer_back),
        TEST(a_caller_that_leaves_an_idle_stream_is_noticed),
        TEST(a_stream_that_is_broken_off_does_not_look_whole),
        TEST(stopping_tells_a_waiting_handler),
        TEST(a_channel_keeps_messages_apart_and_can_be_paused),
        TEST(a_page_from_elsewhere_gets_no_websocket),
    };
    const struct CMUnitTest between_agents[] = {
        TEST(a_node_with_the_wrong_secret_gets_nothing),
        TEST(a_lost_server_fails_what_it_carried_and_is_dialled_again),
        TEST(a_former_server_is_hung_up_on_only_after_a_while),
    };
    int failures = cmocka_run_group_tests_name("direct", both_ways, NULL, NULL);
    through_curl = true;
    failures += cmocka_run_group_tests_name("through libcurl", both_ways, NULL, NULL);
    through_curl = false;
    relayed = true;
    failures += cmocka_run_group_tests_name("relayed", both_ways, NULL, NULL);
    return failures + cmocka_run_group_tests(between_agents, NULL, NULL);
}
