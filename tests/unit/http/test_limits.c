/* The fixed limits of a listener and of a link between agents. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/net.h"
#include "net/http/listener.h"
#include "net/http/mux.h"
#include "net/http/transport.h"
#include "support/loop.h"

#define GET "GET / HTTP/1.1\r\nHost: localhost\r\n"

static HttpListener *listener;
static VEC(Exchange *) held;
static VEC(int) sockets;
static atomic_int skipped_s;

/* It takes the place of libc's for libmicrohttpd and libuv too, so that minutes can pass at once. */
int clock_gettime(clockid_t clock,
                  struct timespec *now) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real(clock, now);
    now->tv_sec += skipped_s;
    return status;
}

static void skip_time(int seconds)
{
    skipped_s += seconds;
    for (int turn = 0; turn < 10; turn++)
        loop_turn();
}

static void hold(void *context, Exchange *exchange)
{
    (void)context;
    vec_push(&held, exchange);
}

static void send_all(int fd, const char *data, size_t size)
{
    while (size) {
        ssize_t sent = send(fd, data, size, MSG_DONTWAIT);
        assert_true(sent > 0 || errno == EAGAIN);
        data += MAX(sent, 0);
        size -= (size_t)MAX(sent, 0);
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    }
}

static int ask(const char *from, const char *text)
{
    SocketAddress source, target;
    assert_succeeds(address_resolve(from, 0, &source));
    assert_succeeds(address_resolve("127.0.0.1", http_listener_port(listener), &target));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, &source.any, sizeof source.v4) | connect(fd, &target.any, sizeof target.v4), 0);
    vec_push(&sockets, fd);
    send_all(fd, text, strlen(text));
    return fd;
}

static void expect_refusal(int fd, const char *words)
{
    char answer[1024] = "";
    RUN_UNTIL(recv(fd, answer, sizeof answer - 1, MSG_PEEK | MSG_DONTWAIT) > 0 && strstr(answer, words));
    assert_non_null(text_after(answer, "HTTP/1.1 429"));
}

static void an_agent_takes_only_so_many_connections_from_all_addresses(void **state)
{
    (void)state;
    http_listener_limit(listener, 2, 0, 60000);
    int first = ask("127.0.0.2", GET "\r\n");
    ask("127.0.0.3", GET "\r\n");
    RUN_UNTIL(held.count == 2);
    expect_refusal(ask("127.0.0.4", GET "\r\n"), "takes 2 in all");

    shutdown(first, SHUT_RDWR);
    for (int attempt = 0; held.count == 2; attempt++) {
        assert_in_range(attempt, 0, 100);
        char byte;
        int fd = ask("127.0.0.4", GET "\r\n");
        RUN_UNTIL(held.count == 3 || recv(fd, &byte, 1, MSG_DONTWAIT) > 0);
    }
}

static void the_body_of_a_request_that_waits_still_counts(void **state)
{
    (void)state;
    AUTO_FREE char *head = xasprintf(GET "Content-Length: %d\r\n\r\n", EXCHANGE_MAX_BODY_BYTES);
    AUTO_FREE char *body = xcalloc(EXCHANGE_MAX_BODY_BYTES, 1);
    for (size_t count = 1; count <= 8; count++) {
        send_all(ask("127.0.0.2", head), body, EXCHANGE_MAX_BODY_BYTES);
        RUN_UNTIL(held.count == count);
        /* The listener does not know of this, and the test stays small. */
        buf_free(&vec_last(&held)->body);
    }
    int late = ask("127.0.0.2", head);
    send_all(late, body, EXCHANGE_MAX_BODY_BYTES);
    expect_refusal(late, "too many large requests");
}

static void flood(void *exchange)
{
    static const char block[64 << 10];
    while (!exchange_congested(exchange))
        exchange_write(exchange, block, sizeof block);
}

static void a_reader_that_takes_nothing_for_five_minutes_is_cut_off_and_one_that_we_keep_waiting_is_not(void **state)
{
    (void)state;
    static const ExchangeWatcher watcher = {.writable = flood};
    for (size_t count = 1; count <= 2; count++) {
        ask("127.0.0.2", GET "\r\n");
        RUN_UNTIL(held.count == count);
    }
    Exchange *waiting = held.items[0], *stream = held.items[1];
    exchange_watch(stream, &watcher, stream);
    exchange_begin(stream, 200, NULL);
    flood(stream);
    skip_time(0);
    skip_time(200);
    assert_false(exchange_is_gone(stream));
    /* The kernel may yet take a last piece, which begins the five minutes anew. */
    for (int waited_s = 200; !exchange_is_gone(stream); waited_s += 50) {
        assert_in_range(waited_s, 0, 900);
        skip_time(50);
    }
    assert_false(exchange_is_gone(waiting));
}

static void ignore(void *context)
{
    (void)context;
}

static void carry(Mux *from, Mux *to)
{
    AUTO_BUF Buf frames = {0};
    mux_fill(from, &frames, SIZE_MAX);
    assert_succeeds(mux_receive(to, frames.data, frames.size));
}

static void one_agent_may_pass_on_only_so_many_requests(void **state)
{
    (void)state;
    Mux *near = mux_new(true, hold, NULL, ignore, NULL), *far = mux_new(false, hold, NULL, ignore, NULL);
    AUTO_VEC VEC(Exchange *) sent = {0};
    while (sent.count <= HTTP_MAX_CONNECTIONS) {
        Exchange *exchange = exchange_new(ignore, NULL);
        exchange->method = xstrdup("GET");
        exchange->target = xstrdup("/");
        vec_push(&sent, exchange);
        mux_send(near, exchange);
    }
    carry(near, far);
    carry(far, near);
    assert_int_equal(held.count, 20000);
    assert_int_equal(sent.items[0]->status, 0);
    assert_int_equal(vec_last(&sent)->status, 429);
    mux_free(near, "the end");
    mux_free(far, "the end");
    VEC_EACH (exchange, &sent)
        exchange_detach(exchange);
}

static int set_up(void **state)
{
    (void)state;
    assert_succeeds(http_listener_start(uv_default_loop(), "127.0.0.1", 0, hold, NULL, &listener));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    http_listener_stop(listener);
    VEC_EACH (exchange, &held)
        exchange_abort(exchange);
    VEC_EACH (fd, &sockets)
        close(fd);
    vec_free(&held);
    vec_free(&sockets);
    loop_drain();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(an_agent_takes_only_so_many_connections_from_all_addresses),
        TEST(the_body_of_a_request_that_waits_still_counts),
        TEST(a_reader_that_takes_nothing_for_five_minutes_is_cut_off_and_one_that_we_keep_waiting_is_not),
        TEST(one_agent_may_pass_on_only_so_many_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
